"""Python's way of passing tensors to and from functions, and C++'s."""

from collections.abc import Sequence
from typing import cast

import torch

Tensors = torch.Tensor | Sequence[torch.Tensor]


def as_list(given: object, operation: str, role: str) -> list[torch.Tensor]:
    tensors = list(given) if isinstance(given, tuple | list) else [given]
    for tensor in tensors:
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(
                f"{operation}: {role} must be a tensor, or a tuple or list of them, but there is a "
                f"{type(tensor).__name__}; convert it with torch.as_tensor"
            )
    return cast(list[torch.Tensor], tensors)


def as_result(tensors: list[torch.Tensor]) -> Tensors:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)
