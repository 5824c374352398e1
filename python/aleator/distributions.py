"""Aleator's own distributions, with the class names and keywords of torch.distributions."""

from aleator._C import (
    Bernoulli,
    Categorical,
    Distribution,
    Normal,
    NoValidation,
    OneHotCategorical,
    kl_divergence,
)

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "NoValidation",
    "Normal",
    "OneHotCategorical",
    "kl_divergence",
]
