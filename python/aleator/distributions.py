"""Aleator's own distributions, with the class names and keywords of `torch.distributions`.

`import aleator.distributions as D` stands in for torch's module. It has every concrete class of
torch's, and also `Logistic`, `PlackettLuce` and `KSubset`. `Distribution` and `Transform` describe
what the classes share. `constraints`, `biject_to` and `transform_to` are torch's own.
"""

import contextlib
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch.distributions import biject_to as biject_to
from torch.distributions import constraints as constraints
from torch.distributions import transform_to as transform_to

from aleator import _distribution_objects, _twins  # noqa: F401
from aleator._C import distributions as _native
from aleator._C.distributions import *  # noqa: F403
from aleator._C.distributions import ComposeTransform, Distribution

if not TYPE_CHECKING:
    __all__ = sorted(
        [name for name in vars(_native) if not name.startswith("_")]
        + ["biject_to", "constraints", "identity_transform", "transform_to"]
    )

identity_transform = ComposeTransform([])
"""The transform that changes nothing."""

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], torch.Tensor])


def kl_divergence(  # type: ignore[no-redef]
    p: torch.distributions.Distribution, q: torch.distributions.Distribution
) -> torch.Tensor:
    """Returns the Kullback-Leibler divergence `KL(p || q)`, in closed form.

    There is a formula for every pair of families that torch has one for, and for `Weibull` to
    `Weibull`. `register_kl` adds others. Either distribution may be torch's; if both are, torch's
    own formula is used.

    Args:
        p: The distribution that the expectation is taken under.
        q: The distribution that it is compared with. It must have the event shape of `p`, and a
            batch shape that broadcasts against that of `p`.

    Returns:
        The divergence in nats, for each member of the broadcast batch.

    Raises:
        NotImplementedError: If no formula is known for the pair. Estimate the divergence instead,
            as `p.log_prob(z) - q.log_prob(z)` with `z` drawn from `p`.
        RuntimeError: If the shapes do not fit together.
        TypeError: If `p` or `q` is not a distribution.

    Example:
        >>> D.kl_divergence(D.Normal(torch.tensor([0.0, 1.0, 2.0]), 1.0), D.Normal(0.0, 1.0))
        tensor([0.0000, 0.5000, 2.0000])
    """
    if isinstance(p, Distribution) and isinstance(q, Distribution):
        return _native.kl_divergence(p, q)
    if not all(isinstance(one, torch.distributions.Distribution) for one in (p, q)):
        raise TypeError(
            "kl_divergence: p and q must come from aleator.distributions or torch.distributions, "
            f"but are a {type(p)} and a {type(q)}"
        )
    return torch.distributions.kl_divergence(p, q)


def _kl_across_libraries(p: Any, q: Any) -> torch.Tensor:
    with contextlib.suppress(_twins.NoTwin, NotImplementedError):
        return _native.kl_divergence(*_twins.as_ours((p, q)))
    with contextlib.suppress(_twins.NoTwin, NotImplementedError):
        return torch.distributions.kl_divergence(*_twins.as_theirs((p, q)))
    raise NotImplementedError(
        f"kl_divergence: no closed form is known from {type(p).__name__} to {type(q).__name__}; "
        "add one with torch.distributions.register_kl, or estimate it as p.log_prob(z) - "
        "q.log_prob(z), with z drawn from p"
    )


def register_kl(  # type: ignore[no-redef]
    type_p: type[Distribution], type_q: type[Distribution]
) -> Callable[[_Formula], _Formula]:
    """Returns a decorator that makes a function the formula for `KL(p || q)`.

    The function takes `p` and `q`, and returns a tensor that expands to their broadcast batch
    shape. It serves exactly these two classes, for the whole process, and replaces any earlier
    formula for them.

    Args:
        type_p: The class of `p`, from `aleator.distributions`.
        type_q: The class of `q`, from `aleator.distributions`.

    Raises:
        TypeError: When the decorator is applied, if a class is not one of Aleator's. For torch's
            classes and your own, use `torch.distributions.register_kl`.

    Example:
        >>> @D.register_kl(D.HalfNormal, D.Exponential)
        ... def half_normal_to_exponential(p, q):
        ...     return q.rate * p.mean - q.rate.log() - p.entropy()
        >>> D.kl_divergence(D.HalfNormal(1.0), D.Exponential(1.0))
        tensor(0.0721)
    """

    def register(formula: _Formula) -> _Formula:
        _native.register_kl(type_p, type_q, formula)
        return formula

    return register


torch.distributions.register_kl(Distribution, Distribution)(kl_divergence)
for _pair in itertools.permutations((Distribution, torch.distributions.Distribution)):
    torch.distributions.register_kl(*_pair)(_kl_across_libraries)
