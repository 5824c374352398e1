"""All that the Python package takes from torch's private behaviour.

tests/python/test_torch_internals.py checks each assumption against torch itself.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree

type TensorMap = Callable[[torch.Tensor], torch.Tensor]

# torch has no public walk over the containers that are registered with it.
tree_leaves = _pytree.tree_leaves
tree_map = _pytree.tree_map
tree_map_only = _pytree.tree_map_only

# With this as its `__torch_function__`, a subclass's operators go straight to the dispatcher.
NO_TORCH_FUNCTION: Any = torch._C._disabled_torch_function_impl

# The code that reads `__torch_function__` when autograd's two entry points are called.
AUTOGRAD_OVERRIDE_READERS = (
    torch.autograd.grad.__code__,
    torch.autograd.backward.__code__,
    torch.overrides.handle_torch_function.__code__,
    torch.overrides._get_overloaded_args.__code__,
)

# Argument checks in torch's Python code that test a tensor's truth, and whether each asks that all
# elements hold or that any fails.
ARGUMENT_CHECKS: dict[tuple[str, str], TensorMap] = {
    ("torch.distributions.constraints", "_PositiveDefinite.check"): torch.all,
    ("torch.distributions.constraints", "_PositiveSemidefinite.check"): torch.all,
    ("torch.distributions.continuous_bernoulli", "ContinuousBernoulli.__init__"): torch.all,
    ("torch.distributions.geometric", "Geometric.__init__"): torch.all,
    ("torch.distributions.kl", "_kl_binomial_binomial"): torch.any,
    ("torch.distributions.wishart", "Wishart.__init__"): torch.any,
    ("torch.distributions.wishart", "_mvdigamma"): torch.all,
    ("torch.nn.functional", "gaussian_nll_loss"): torch.any,
}


def calling_argument_check() -> TensorMap | None:
    """Call it directly from `__bool__`: the reduction, if one of the checks above is asking."""
    asker = sys._getframe(1).f_back
    if asker is None:
        return None
    return ARGUMENT_CHECKS.get((asker.f_globals.get("__name__", ""), asker.f_code.co_qualname))


def in_reentrant_checkpoint() -> bool:
    """Whether the autograd engine is running such a checkpoint's backward on this thread."""
    node = torch._C._current_autograd_node()
    return node is not None and node.name() == "CheckpointFunctionBackward"


def take_storage_from(subclass: Any, plain: TensorMap) -> None:
    """Makes `share_memory_`, `is_shared` and DataLoader's workers use `plain(tensor)`'s storage."""
    subclass._typed_storage = lambda tensor: plain(tensor)._typed_storage()


def given_chances(distribution: Any) -> dict[str, torch.Tensor]:
    """Whichever of `probs` and `logits` it was made from, by name."""
    holder = getattr(distribution, "base_dist", distribution)
    held = vars(getattr(holder, "_categorical", holder))
    # The other form, if it is there, was computed from this one and so stands later.
    given = next(key for key in held if key in ("probs", "logits"))
    return {given: held[given]}


def validates_arguments(distribution: torch.distributions.Distribution) -> bool:
    return distribution._validate_args


def held_by(holder: object) -> list[object]:
    """The direct contents of a distribution, transform, constraint or module."""
    # A transform's last input and output belong to an earlier draw.
    return [part for name, part in vars(holder).items() if name != "_cached_x_y"]


def place_parameter(
    module: torch.nn.Module, path: str, tensor: torch.Tensor
) -> tuple[torch.nn.Module, str]:
    """Makes this very tensor a parameter, past torch's checks on names. Returns where it is."""
    *folders, leaf = path.split(".")
    for folder in folders:
        module = module._modules.setdefault(folder, torch.nn.Module())  # type: ignore[assignment]
    tensor.__class__ = torch.nn.Parameter
    module._parameters[leaf] = tensor  # type: ignore[assignment]
    return module, leaf


def own_parameter(module: torch.nn.Module, name: str) -> torch.Tensor | None:
    """Unlike `get_parameter`, finds one that an attribute of the same name hides."""
    return module._parameters.get(name)


def replace_conversions(subclass: Any, action: Callable[[Any, TensorMap], None]) -> None:
    """Makes `to`, `double` and their kind run `action(module, convert)` and change nothing."""

    def apply(module: torch.nn.Module, fn: TensorMap, recurse: bool = True) -> torch.nn.Module:
        action(module, fn)
        return module

    subclass._apply = apply
