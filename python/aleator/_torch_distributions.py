"""Lets a Graph draw from any torch.distributions object."""

import contextlib
import copy
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import torch
from torch.distributions import (
    ComposeTransform,
    Dirichlet,
    Distribution,
    Independent,
    Transform,
    TransformedDistribution,
)

from aleator import _C, _torch_internals

_HOLDERS = (Distribution, Transform, torch.nn.Module, torch.distributions.constraints.Constraint)


def _walk(value: object, seen: dict[int, object]) -> Iterator[object]:
    """The value and everything that it holds, each once."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    yield value
    parts: Iterable[object] = ()
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, _C.distributions.Distribution | _C.distributions.Transform):
        parts = value._parameters()
    elif isinstance(value, _HOLDERS):
        parts = _torch_internals.held_by(value)
    for part in parts:
        yield from _walk(part, seen)


def tensors_in(holder: object) -> list[torch.Tensor]:
    """Every tensor that it holds, at any depth: `arg_constraints` may name only some."""
    return [part for part in _walk(holder, {}) if isinstance(part, torch.Tensor)]


def _parts(distribution: Distribution) -> list[Distribution]:
    return [part for part in _walk(distribution, {}) if isinstance(part, Distribution)]


def _support(distribution: Distribution) -> Any:
    try:
        return distribution.support
    except NotImplementedError:
        return None


def _is_discrete(distribution: Distribution) -> bool:
    """torch takes the support of a transformed distribution from its last transform."""
    if isinstance(distribution, TransformedDistribution | Independent) and _is_discrete(
        distribution.base_dist
    ):
        return True
    return bool(getattr(_support(distribution), "is_discrete", False))


def has_rsample(distribution: Distribution) -> bool:
    # A discrete `rsample` is a straight-through one, whose gradient is biased.
    return bool(distribution.has_rsample and not _is_discrete(distribution))


def has_enumerate_support(distribution: Distribution) -> bool:
    return bool(distribution.has_enumerate_support)


def enumerate_support(distribution: Distribution) -> torch.Tensor:
    return distribution.enumerate_support()


def compound_sampler() -> tuple[Distribution, Callable[[], torch.Tensor] | None] | None:
    """The `sample` or `rsample` that is calling an operator, if it should be a draw."""
    found = _torch_internals.calling_sampler(sys._getframe().f_back)
    parameters = tensors_in(found[0]) if found else []
    return found if any(t.requires_grad or _C.depends_on_draw(t) for t in parameters) else None


def _is_real(constraint: object) -> bool:
    while isinstance(constraint, torch.distributions.constraints.independent):
        constraint = constraint.base_constraint
    return constraint is torch.distributions.constraints.real


def _is_learned(holder: object) -> bool:
    return any(tensor.requires_grad for tensor in tensors_in(holder))


def _states_its_support(distribution: Distribution) -> bool:
    """False if it is taken from the last transform. Gumbel and its kind state theirs."""
    inherited: object = TransformedDistribution.support
    return type(distribution).support is not inherited


def _keeps_the_line(part: Distribution | Transform) -> bool:
    """Whether it covers all of the real line. torch says so of anything after an affine map."""
    if isinstance(part, TransformedDistribution) and not _states_its_support(part):
        return _keeps_the_line(part.base_dist) and all(map(_keeps_the_line, part.transforms))
    if isinstance(part, Independent):
        return _keeps_the_line(part.base_dist)
    if isinstance(part, torch.distributions.VonMises):
        return False
    if isinstance(part, ComposeTransform):
        return all(map(_keeps_the_line, part.parts))
    return _is_real(part.codomain if isinstance(part, Transform) else _support(part))


def _moves_an_end(distribution: Distribution) -> bool:
    if _states_its_support(distribution):
        return _is_learned(_support(distribution))
    transformed = cast(TransformedDistribution, distribution)
    real = _keeps_the_line(transformed.base_dist)
    steps = list(transformed.transforms)
    while steps:
        step = steps.pop(0)
        if isinstance(step, ComposeTransform):
            steps[:0] = step.parts
            continue
        real &= _keeps_the_line(step)
        if not real and _is_learned(step):
            return True
    return False


def has_moving_support(distribution: Distribution) -> bool:
    return torch.is_grad_enabled() and any(map(_moves_an_end, _parts(distribution)))


def has_kink(distribution: Distribution) -> bool:
    kinked = (torch.distributions.Laplace, _C.distributions.Laplace)
    return any(isinstance(part, kinked) for part in _parts(distribution))


def support_kind(distribution: Distribution) -> str:
    if distribution.has_enumerate_support or _is_discrete(distribution):
        return "discrete"
    return "real" if _keeps_the_line(distribution) else "bounded"


def _for_each_sample(
    distribution: Distribution, action: Callable[..., torch.Tensor], *values: torch.Tensor
) -> torch.Tensor:
    """Runs `action` on a plain copy of the distribution for each index of its plates."""
    tensors = [*tensors_in(distribution), *values]
    plates = list(dict.fromkeys(plate for tensor in tensors for plate in _C.plates(tensor)))
    stacked = {id(tensor): _C.peek(tensor, plates) for tensor in tensors}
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
        # Aleator's own words. Its other refusals must stand: the loop on plain copies evades them.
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
        _C.peek(value).register_hook(_refuse_second_derivatives)
    return value


def draw_together(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor | None:
    return _unless_it_branches(lambda: _draw(distribution, method, shape))


def draw_one_by_one(distribution: Distribution, method: str, shape: list[int]) -> torch.Tensor:
    return _for_each_sample(distribution, lambda one: _draw(one, method, shape))


def _widened(distribution: Distribution, value: torch.Tensor) -> tuple[Distribution, torch.Tensor]:
    """In at least float32, since a score in half precision is biased."""
    halves = (torch.bfloat16, torch.float16)
    tensors = tensors_in(distribution)
    if not any(t.dtype in halves for t in tensors):
        return distribution, value
    # deepcopy takes what it finds in its memo in place of a copy.
    wide: dict[int, Any] = {id(t): t.float() if t.dtype in halves else t for t in tensors}
    return copy.deepcopy(distribution, wide), value.float() if value.dtype in halves else value


def _log_mass(
    distribution: "TransformedDistribution | Independent[Any]", value: torch.Tensor
) -> torch.Tensor:
    """torch would take a discrete base for a density, at a value that rounding has moved."""
    dims = value.dim() - len(distribution.event_shape)
    if isinstance(distribution, TransformedDistribution):
        value = ComposeTransform(distribution.transforms).inv(value.view_as(value)).detach()
        if not isinstance(distribution.base_dist, TransformedDistribution | Independent):
            value = value.round().where((value - value.round()).abs() < 1e-2, value)
    terms = log_prob(distribution.base_dist, value)
    return terms.flatten(dims).sum(-1) if terms.dim() > dims else terms


def _log_prob_together(distribution: Distribution, value: torch.Tensor) -> torch.Tensor | None:
    # A caching transform would know its own output, and skip the inverse that has the gradient.
    return _unless_it_branches(lambda: distribution.log_prob(value.view_as(value)))


def log_prob(distribution: Distribution, value: torch.Tensor) -> torch.Tensor:
    if type(distribution) in (TransformedDistribution, Independent) and _is_discrete(distribution):
        return _log_mass(cast("Independent[Any]", distribution), value)
    distribution, value = _widened(distribution, value)
    together = _log_prob_together(distribution, value)
    if together is not None:
        return together
    return _for_each_sample(distribution, lambda one, sample: one.log_prob(sample), value)


def _flow_of(distribution: Distribution) -> list[Any]:
    """Those of its transforms that may have no inverse but their cache."""
    transforms = (
        distribution.transforms if isinstance(distribution, TransformedDistribution) else []
    )
    return list(filter(_torch_internals.may_need_its_cache, _walk(transforms, {})))


def cached_log_prob(distribution: Distribution, drawn: torch.Tensor) -> torch.Tensor | None:
    """Of a flow's newest draw, while its transforms remember their inputs; or None."""
    is_flow = bool(_flow_of(distribution))
    return _unless_it_branches(lambda: distribution.log_prob(drawn)) if is_flow else None


def log_prob_of_flow(
    distribution: Distribution, drawn: torch.Tensor, cached: torch.Tensor
) -> torch.Tensor:
    """Only the inverse gives a score, or a gradient by the value itself, so it comes first."""
    is_enough = cached.requires_grad or not (torch.is_grad_enabled() and _is_learned(distribution))
    # An inverse that branches runs on a copy for each sample, and a cache with a history has none.
    may_loop = not is_enough and not any(
        map(_torch_internals.caches_history, _flow_of(distribution))
    )
    # Pyro's flows that have no inverse raise KeyError.
    with contextlib.suppress(NotImplementedError, KeyError):
        exact = (
            log_prob(distribution, drawn) if may_loop else _log_prob_together(distribution, drawn)
        )
        if exact is not None:
            return exact
    if is_enough:
        return cached
    raise NotImplementedError(
        "log_prob: this flow has no inverse that works for all samples at once, which a score "
        "needs; draw it with Pathwise, and leave detach_parameters out"
    )


def bijection(distribution: Distribution) -> Transform | None:
    """A map from all real tensors of some shape onto the support."""
    if type(distribution) is TransformedDistribution and not _keeps_the_line(distribution):
        first = bijection(distribution.base_dist)
        return first and ComposeTransform([first, *distribution.transforms])
    if isinstance(distribution, Independent):
        return bijection(distribution.base_dist)
    support = distribution.support
    if isinstance(distribution, torch.distributions.VonMises):
        # torch calls it real, but over the whole line its mass is infinite.
        support = torch.distributions.constraints.interval(-math.pi, math.pi)
    try:
        return cast(Transform, torch.distributions.biject_to(support))
    except NotImplementedError:
        return None
