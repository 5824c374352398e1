"""Lets a Graph draw from any torch.distributions object."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from torch.distributions import Dirichlet, Distribution, Transform

from aleator import _C, distributions

_HOLDERS = (Distribution, Transform, torch.nn.Module, torch.distributions.constraints.Constraint)


def _walk(value: object, seen: set[int]) -> Iterator[object]:
    """The value and everything that it holds, each once."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    if isinstance(value, list | tuple):
        for part in value:
            yield from _walk(part, seen)
    elif isinstance(value, (dict, *_HOLDERS)):
        for name, part in (value if isinstance(value, dict) else vars(value)).items():
            # A transform's last input and output belong to an earlier draw.
            if name != "_cached_x_y":
                yield from _walk(part, seen)


def tensors_in(holder: object) -> list[torch.Tensor]:
    """Every tensor that it holds, at any depth: `arg_constraints` may name only some."""
    return [part for part in _walk(holder, set()) if isinstance(part, torch.Tensor)]


def _parts(distribution: Distribution) -> list[Distribution]:
    return [part for part in _walk(distribution, set()) if isinstance(part, Distribution)]


def _support(distribution: Distribution) -> Any:
    try:
        return distribution.support
    except NotImplementedError:
        return None


def has_rsample(distribution: Distribution) -> bool:
    # A discrete `rsample` is a straight-through one, whose gradient is biased.
    return distribution.has_rsample and not getattr(_support(distribution), "is_discrete", False)


def has_moving_support(distribution: Distribution) -> bool:
    supports = [_support(part) for part in _parts(distribution)]
    return torch.is_grad_enabled() and any(end.requires_grad for end in tensors_in(supports))


def support_kind(distribution: Distribution) -> str:
    support = _support(distribution)
    if distribution.has_enumerate_support or getattr(support, "is_discrete", False):
        return "discrete"
    while isinstance(support, torch.distributions.constraints.independent):
        support = support.base_constraint
    return "real" if support is torch.distributions.constraints.real else "bounded"


def equivalent(distribution: Any) -> Distribution | distributions.Distribution | None:
    """Aleator's twin of it, which is exact where torch clamps a probability of 0; or its base."""

    def is_a(name: str) -> bool:
        family = getattr(torch.distributions, name)
        return isinstance(distribution, family) and type(distribution).log_prob is family.log_prob

    if is_a("Independent"):
        return cast(Distribution, distribution.base_dist)
    if is_a("Normal"):
        return distributions.Normal(distribution.loc, distribution.scale, validate_args=False)
    if is_a("Poisson"):
        return distributions.Poisson(distribution.rate, validate_args=False)
    for name in filter(is_a, ("Bernoulli", "Categorical", "OneHotCategorical")):
        given = vars(getattr(distribution, "_categorical", distribution))
        form = "probs" if given["_param"] is given.get("probs") else "logits"
        twin = getattr(distributions, name)(**{form: given[form]})
        return cast(distributions.Distribution, twin)
    return None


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


def _refuse_second_derivatives(_: torch.Tensor) -> None:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "torch's Beta and Dirichlet draws have no second derivative; use ScoreFunction"
        )


def _draw(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor:
    value: torch.Tensor = getattr(distribution, method)(torch.Size(shape))
    # torch would leave the missing terms out without a word.
    if value.requires_grad and any(isinstance(part, Dirichlet) for part in _parts(distribution)):
        _C.unwrap(value).register_hook(_refuse_second_derivatives)  # type: ignore[no-untyped-call]
    return value


def draw_together(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor | None:
    return _unless_it_branches(lambda: _draw(distribution, method, shape))


def draw_one_by_one(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor:
    return _for_each_sample(distribution, lambda one: _draw(one, method, shape))


def log_prob(distribution: Distribution, value: torch.Tensor) -> torch.Tensor:
    # A caching transform would know its own output, and skip the inverse that has the gradient.
    value = value.view_as(value)
    together = _unless_it_branches(lambda: distribution.log_prob(value))
    if together is not None:
        return together
    return _for_each_sample(distribution, lambda one, sample: one.log_prob(sample), value)
