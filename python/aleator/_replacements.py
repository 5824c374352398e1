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


def _build(name: str, original: Any) -> distributions.Distribution:
    arguments = _twins.arguments_of(original, name)
    made: distributions.Distribution = getattr(distributions, name)(**arguments)
    return made


def replacement(original: Any) -> distributions.Distribution | None:
    """What to draw from in its place. A subclass has none, as it may draw in its own way."""
    if type(original) is torch.distributions.Independent:
        base = replacement(original.base_dist)
        dims = original.reinterpreted_batch_ndims
        return None if base is None else distributions.Independent(base, dims)
    if isinstance(original, distributions.Distribution):
        return original
    return _build(type(original).__name__, original) if type(original) in _CLAMPED else None


def equivalent(original: Any) -> Any:
    """A plainer distribution that gives a whole draw the same probability, or None."""

    def is_a(name: str) -> bool:
        family = getattr(torch.distributions, name)
        return isinstance(original, family) and type(original).log_prob is family.log_prob

    if is_a("Independent"):
        return original.base_dist
    return next((_build(name, original) for name in _KNOWN if is_a(name)), None)
