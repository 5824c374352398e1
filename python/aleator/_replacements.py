"""Aleator's own distributions in place of torch's, which clamp probabilities and draws."""

from typing import Any

import torch

from aleator import _torch_internals, distributions

_CHANCES = "probs or logits"
# The families that torch scores wrongly at their extremes, and the parameters of each.
_CLAMPED = {
    "Bernoulli": (_CHANCES,),
    "Beta": ("concentration1", "concentration0"),
    "Binomial": ("total_count", _CHANCES),
    "Categorical": (_CHANCES,),
    "Chi2": ("df",),
    "Dirichlet": ("concentration",),
    "FisherSnedecor": ("df1", "df2"),
    "Gamma": ("concentration", "rate"),
    "Geometric": (_CHANCES,),
    "InverseGamma": ("concentration", "rate"),
    "Kumaraswamy": ("concentration1", "concentration0"),
    "Multinomial": ("total_count", _CHANCES),
    "NegativeBinomial": ("total_count", _CHANCES),
    "OneHotCategorical": (_CHANCES,),
    "Poisson": ("rate",),
    "RelaxedBernoulli": ("temperature", _CHANCES),
    "RelaxedOneHotCategorical": ("temperature", _CHANCES),
    "Weibull": ("scale", "concentration"),
}
_NAMES = {getattr(torch.distributions, name): name for name in _CLAMPED}
# Those that some estimators must recognise.
_KNOWN = {
    "Normal": ("loc", "scale"),
    **{
        name: _CLAMPED[name]
        for name in ("Bernoulli", "Binomial", "Categorical", "OneHotCategorical", "Poisson")
    },
}


def _build(name: str, keywords: tuple[str, ...], original: Any) -> distributions.Distribution:
    arguments = {key: getattr(original, key) for key in keywords if key != _CHANCES}
    if _CHANCES in keywords:
        arguments |= _torch_internals.given_chances(original)
    made: distributions.Distribution = getattr(distributions, name)(
        **arguments, validate_args=_torch_internals.validates_arguments(original)
    )
    return made


def replacement(original: Any) -> distributions.Distribution | None:
    """What to draw from in its place. A subclass has none, as it may draw in its own way."""
    if type(original) is torch.distributions.Independent:
        base = replacement(original.base_dist)
        dims = original.reinterpreted_batch_ndims
        return None if base is None else distributions.Independent(base, dims)
    name = _NAMES.get(type(original))
    return None if name is None else _build(name, _CLAMPED[name], original)


def equivalent(original: Any) -> Any:
    """A plainer distribution that gives a whole draw the same probability, or None."""

    def is_a(name: str) -> bool:
        family = getattr(torch.distributions, name)
        return isinstance(original, family) and type(original).log_prob is family.log_prob

    if is_a("Independent"):
        return original.base_dist
    return next((_build(name, _KNOWN[name], original) for name in _KNOWN if is_a(name)), None)
