"""Each of Aleator's distributions and transforms beside torch's class of the same name."""

from types import ModuleType
from typing import Any

import torch

from aleator import _C, _torch_internals
from aleator._C import distributions as ours

theirs = torch.distributions
OURS = (ours.Distribution, ours.Transform)
CHANCES = "probs or logits"

# The keywords that make an object again. Any other family has those of its binding, and any other
# transform has none.
_KEYWORDS = {
    "MultivariateNormal": ("loc", "scale_tril"),
    "Wishart": ("df", "scale_tril"),
    "AffineTransform": ("loc", "scale", "event_dim"),
    "CatTransform": ("tseq", "dim", "lengths"),
    "ComposeTransform": ("parts",),
    "CumulativeDistributionTransform": ("distribution",),
    "IndependentTransform": ("base_transform", "reinterpreted_batch_ndims"),
    "InverseTransform": ("base_transform",),
    "PowerTransform": ("exponent",),
    "ReshapeTransform": ("in_shape", "out_shape"),
    "StackTransform": ("tseq", "dim"),
}
# Where a keyword is read back under another name.
ATTRIBUTES = {"base_distribution": "base_dist", "tseq": "transforms"}


def keywords_of(name: str) -> tuple[str, ...]:
    if name not in _KEYWORDS:
        names: tuple[str, ...] = getattr(getattr(ours, name), "_keywords", ())
        # A family that takes probs or logits takes them last.
        _KEYWORDS[name] = (*names[:-2], CHANCES) if "probs" in names else names
    return _KEYWORDS[name]


def arguments_of(original: Any, name: str) -> dict[str, Any]:
    """The keyword arguments that make it again as the class `name`, of either library."""
    arguments = {}
    for keyword in keywords_of(name):
        if keyword != CHANCES:
            arguments[keyword] = getattr(original, ATTRIBUTES.get(keyword, keyword))
        elif isinstance(original, OURS):
            form = "logits" if original._is_from_logits else "probs"  # type: ignore[union-attr]
            arguments[form] = getattr(original, form)
        else:
            arguments |= _torch_internals.given_chances(original, _C.peek)
    if isinstance(original, theirs.Distribution):
        arguments["validate_args"] = _torch_internals.validates_arguments(original)
    return arguments


class NoTwin(TypeError):
    pass


def _converted(value: Any, library: ModuleType) -> Any:
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        return [_converted(part, library) for part in value]
    is_part = isinstance(value, theirs.Distribution | theirs.Transform)
    if not is_part or isinstance(value, OURS) == (library is ours):
        return value
    if isinstance(value, ours.InverseTransform) or _torch_internals.is_inverse(value):
        return _converted(value.inv, library).inv
    name = type(value).__name__
    # A subclass may draw or score in its own way.
    if not all(hasattr(one, name) for one in (ours, theirs)) or (
        library is ours and type(value) is not getattr(theirs, name)
    ):
        raise NoTwin(
            f"{name} has no counterpart in {'aleator' if library is ours else 'torch'}"
            ".distributions; build the whole from torch.distributions, which takes Aleator's parts"
        )
    arguments = arguments_of(value, name)
    return getattr(library, name)(**{key: _converted(v, library) for key, v in arguments.items()})


def as_ours(value: Any) -> Any:
    """`value`, with any of torch's distributions and transforms in it made Aleator's."""
    return _converted(value, ours)


def as_theirs(value: Any) -> Any:
    return _converted(value, theirs)
