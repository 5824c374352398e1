"""Aleator's own distributions, with the class names and keywords of torch.distributions."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.distributions import biject_to, constraints, transform_to

from aleator import _distribution_objects, _twins  # noqa: F401
from aleator._C import distributions as _native
from aleator._C.distributions import (
    AbsTransform,
    AffineTransform,
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    CatTransform,
    Cauchy,
    Chi2,
    ComposeTransform,
    ContinuousBernoulli,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    Dirichlet,
    Distribution,
    Exponential,
    ExpTransform,
    FisherSnedecor,
    Gamma,
    GeneralizedPareto,
    Geometric,
    Gumbel,
    HalfCauchy,
    HalfNormal,
    Independent,
    IndependentTransform,
    InverseGamma,
    InverseTransform,
    KSubset,
    Kumaraswamy,
    Laplace,
    LKJCholesky,
    Logistic,
    LogisticNormal,
    LogNormal,
    LowerCholeskyTransform,
    LowRankMultivariateNormal,
    MixtureSameFamily,
    Multinomial,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    NoValidation,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
    Pareto,
    PlackettLuce,
    Poisson,
    PositiveDefiniteTransform,
    PowerTransform,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    StudentT,
    TanhTransform,
    Transform,
    TransformedDistribution,
    Uniform,
    VonMises,
    Weibull,
    Wishart,
    gumbel_noise_like,
    uniform_noise_like,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "InverseTransform",
    "KSubset",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "Logistic",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "NoValidation",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "PlackettLuce",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "constraints",
    "gumbel_noise_like",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
    "uniform_noise_like",
]


identity_transform = ComposeTransform([])
_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], torch.Tensor])


def kl_divergence(
    p: torch.distributions.Distribution, q: torch.distributions.Distribution
) -> torch.Tensor:
    """KL(p || q), in closed form. Two of torch's distributions go to torch's own formulas."""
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


def register_kl(
    type_p: type[Distribution], type_q: type[Distribution]
) -> Callable[[_Formula], _Formula]:
    """A decorator that makes a function the formula for KL(p || q), for exactly these classes."""

    def register(formula: _Formula) -> _Formula:
        _native.register_kl(type_p, type_q, formula)
        return formula

    return register


torch.distributions.register_kl(Distribution, Distribution)(kl_divergence)
for _pair in itertools.permutations((Distribution, torch.distributions.Distribution)):
    torch.distributions.register_kl(*_pair)(_kl_across_libraries)
