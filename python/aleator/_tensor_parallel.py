"""Lets the layers that `parallelize_module` shards take tracked tensors.

A DTensor cannot hold one. So such a layer is a black box, and gets plain samples. They are folded
into the dimension before the features, so that each sharded dimension keeps its number:

    plates [4], logical [2, 5, 8]  ->  [2, 5 * 4, 8]
"""

import gc
import math
import sys
from typing import Any

import torch
from torch import Tensor, nn

from aleator import _C
from aleator._tensor import TrackedTensor


def _is_sharded(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, getattr(module, "DTensor", ()))


def _fold_plates(layer: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
    if not (arguments and isinstance(arguments[0], TrackedTensor) and _is_sharded(layer.weight)):
        return None
    given, box = arguments[0], _C.BlackBox()
    box.see(given)
    plain = box.reveal(given)
    plates = plain.shape[: plain.dim() - given.dim()]
    features = 0 if isinstance(layer, nn.Embedding) else 1
    place, samples = max(given.dim() - features, 0), math.prod(plates)
    rows = plain.reshape(samples, *given.shape).movedim(0, place)

    def unfold(_: nn.Module, inputs: object, result: Any) -> Any:
        handle.remove()
        if _is_sharded(result):
            raise RuntimeError(
                f"{type(layer).__name__}: a DTensor cannot keep the plates and tags of a tracked "
                "input; parallelize the layer with use_local_output=True"
            )
        if result is None:
            return None
        result = result.unflatten(-2, (-1, samples)) if place > 0 else result
        return box.hide(result.movedim(-2, 0).reshape(*plates, *result.shape[:-2], result.size(-1)))

    # Added now, it comes after the hook that makes the result local.
    handle = layer.register_forward_hook(unfold, always_call=True)
    return (rows.flatten(place - 1, place) if place > 0 else rows, *arguments[1:])


def _watch_layer(layer: nn.Module, name: str, parameter: Tensor | None) -> None:
    if name == "weight" and isinstance(layer, nn.Linear | nn.Embedding) and _is_sharded(parameter):
        if not getattr(layer, "_folds_plates", False):
            layer.register_forward_pre_hook(_fold_plates, prepend=True)
        vars(layer)["_folds_plates"] = True


def _watch_layers() -> None:
    """It waits for a tracked tensor, so that importing Aleator adds no hook to torch's modules."""
    torch.nn.modules.module.register_module_parameter_registration_hook(_watch_layer)
    if "torch.distributed.tensor" in sys.modules:
        # torch keeps no list of the layers that are sharded already.
        for layer in gc.get_objects():
            if issubclass(type(layer), nn.Linear | nn.Embedding):
                _watch_layer(layer, "weight", vars(layer).get("_parameters", {}).get("weight"))


_C.on_first_tracked_tensor(_watch_layers)
