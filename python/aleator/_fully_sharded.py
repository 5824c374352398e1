"""Lets a module that FSDP2 shards make draws and add costs in its `forward`."""

import torch
from torch import Tensor

from aleator import _C, _torch_internals


def anchor(value: Tensor | None) -> Tensor | None:
    """See `anchor_for_site` in stochastic/internal/record/autograd_graph.h."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return None
    around = _torch_internals.sharded_modules_on_the_stack()
    if not around:
        return None
    # Autograd keeps its order only among the nodes of one device.
    zero = torch.zeros((), device=around[0].device, requires_grad=True).clone()
    hooked = [zero]
    # An estimator may differentiate a cost by itself.
    if value is not None and _C.peek(value).grad_fn is not None:
        hooked.append(_C.peek(value))
    for tensor in hooked:
        for module in around:
            tensor.register_hook(module.before_backward)
    return zero
