"""Lets a Graph draw from any torch.distributions object."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.distributions import Distribution, Transform

from aleator import _C

_HOLDERS = (Distribution, Transform, torch.nn.Module, torch.distributions.constraints.Constraint)


def _walk(value: object, seen: set[int]) -> Iterator[torch.Tensor]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _walk(part, seen)
    elif isinstance(value, (dict, *_HOLDERS)):
        for name, part in (value if isinstance(value, dict) else vars(value)).items():
            # A transform's last input and output belong to an earlier draw.
            if name != "_cached_x_y":
                yield from _walk(part, seen)


def tensors_in(distribution: Distribution) -> list[torch.Tensor]:
    """Every tensor that it holds, at any depth: `arg_constraints` may name only some."""
    return list(_walk(distribution, set()))


def _for_each_sample(
    distribution: Distribution, action: Callable[..., torch.Tensor], *values: torch.Tensor
) -> torch.Tensor:
    """Runs `action` on a plain copy of the distribution for each index of its plates."""
    tensors = [*tensors_in(distribution), *values]
    plates = list(dict.fromkeys(plate for tensor in tensors for plate in _C.plates(tensor)))
    stacked = {id(tensor): _C.unwrap(tensor, plates) for tensor in tensors}
    results = []
    for index in itertools.product(*(range(plate.size) for plate in plates)):
        # deepcopy takes what it finds in its memo in place of a copy.
        samples: dict[int, Any] = {key: tensor[index] for key, tensor in stacked.items()}
        results.append(action(*copy.deepcopy((distribution, *values), samples)))
    shape = (*(plate.size for plate in plates), *results[0].shape)
    return _C.wrap_depending(torch.stack(results).view(shape), plates, tensors)


def _unless_it_branches(action: Callable[[], torch.Tensor]) -> torch.Tensor | None:
    """None if `action` needs a single value where there are plates, as a rejection sampler does."""
    try:
        return action()
    except RuntimeError as error:
        if "for each sample" in str(error) or "between samples" in str(error):
            return None
        raise


def draw_together(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor | None:
    return _unless_it_branches(lambda: getattr(distribution, method)(torch.Size(shape)))


def draw_one_by_one(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor:
    return _for_each_sample(distribution, lambda one: getattr(one, method)(torch.Size(shape)))


def log_prob(distribution: Distribution, value: torch.Tensor) -> torch.Tensor:
    together = _unless_it_branches(lambda: distribution.log_prob(value))
    if together is not None:
        return together
    return _for_each_sample(distribution, lambda one, sample: one.log_prob(sample), value)
