"""Aleator's own distributions, with the class names and keywords of torch.distributions."""

from collections.abc import Callable
from typing import Any

import torch

from aleator._C import distributions as _native
from aleator._C.distributions import (
    AffineTransform,
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Cauchy,
    Chi2,
    ComposeTransform,
    ContinuousBernoulli,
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
    InverseGamma,
    Kumaraswamy,
    Laplace,
    LKJCholesky,
    Logistic,
    LogisticNormal,
    LogNormal,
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
    Poisson,
    PowerTransform,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
    SigmoidTransform,
    SoftplusTransform,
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
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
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
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "Logistic",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "NoValidation",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "SoftplusTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "gumbel_noise_like",
    "kl_divergence",
    "register_kl",
    "uniform_noise_like",
]


def kl_divergence[D: (Distribution, torch.distributions.Distribution)](p: D, q: D) -> torch.Tensor:
    """KL(p || q), in closed form. Two of torch's distributions go to torch's own formulas."""
    if isinstance(p, Distribution) and isinstance(q, Distribution):
        return _native.kl_divergence(p, q)
    theirs = torch.distributions.Distribution
    if isinstance(p, theirs) and isinstance(q, theirs):
        return torch.distributions.kl_divergence(p, q)
    raise TypeError(
        "kl_divergence: p and q must both come from aleator.distributions, or both from "
        f"torch.distributions, but are a {type(p)} and a {type(q)}"
    )


def register_kl[F: Callable[[Any, Any], torch.Tensor]](
    type_p: type[Distribution], type_q: type[Distribution]
) -> Callable[[F], F]:
    """A decorator that makes a function the formula for KL(p || q), for exactly these classes."""

    def register(formula: F) -> F:
        _native.register_kl(type_p, type_q, formula)
        return formula

    return register
