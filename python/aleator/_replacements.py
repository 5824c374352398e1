"""Aleator's own distributions in place of torch's, which clamp probabilities and draws."""

from typing import Any

import torch

from aleator import _twins, distributions

# Those that some estimators must recognise.
_KNOWN = (
    "Normal",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Geometric",
    "Multinomial",
    "NegativeBinomial",
    "OneHotCategorical",
    "Poisson",
)
# The families that torch scores wrongly at their extremes.
_CLAMPED = {
    getattr(torch.distributions, name)
    for name in (
        *_KNOWN[1:],
        "Beta",
        "Chi2",
        "Dirichlet",
        "FisherSnedecor",
        "Gamma",
        "InverseGamma",
        "Kumaraswamy",
        "RelaxedBernoulli",
        "RelaxedOneHotCategorical",
        "Weibull",
    )
}

_FAMILIES = _CLAMPED | {
    getattr(torch.distributions, name)
    for name in (
        "Cauchy",
        "Exponential",
        "Gumbel",
        "HalfCauchy",
        "HalfNormal",
        "Laplace",
        "LogNormal",
        "MultivariateNormal",
        "Normal",
        "Pareto",
        "StudentT",
        "Uniform",
    )
}


def _build(name: str, original: Any, masked: bool = False) -> distributions.Distribution:
    arguments, family = _twins.arguments_of(original, name), getattr(distributions, name)
    if masked and arguments.get("validate_args") is False:
        # The check of the parameters is what replaces the invalid ones that a mask hides.
        arguments |= _twins.arguments_of(family(**arguments | {"validate_args": True}), name)
    made: distributions.Distribution = family(**arguments)
    return made


def replacement(original: Any, masked: bool) -> distributions.Distribution | None:
    """What to draw from in its place. A subclass has none, as it may draw in its own way."""
    if type(original) is torch.distributions.Independent:
        base = replacement(original.base_dist, masked)
        dims = original.reinterpreted_batch_ndims
        return None if base is None else distributions.Independent(base, dims)
    if isinstance(original, distributions.Distribution):
        return original
    # Only Aleator's own can draw from parameters that are invalid where a mask hides them.
    replaced = _FAMILIES if masked else _CLAMPED
    return _build(type(original).__name__, original, masked) if type(original) in replaced else None


def equivalent(original: Any) -> Any:
    """A plainer distribution that gives a whole draw the same probability, or None."""

    def is_a(name: str) -> bool:
        family = getattr(torch.distributions, name)
        return isinstance(original, family) and type(original).log_prob is family.log_prob

    if is_a("Independent"):
        return original.base_dist
    return next((_build(name, original) for name in _KNOWN if is_a(name)), None)
