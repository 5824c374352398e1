"""Lets Aleator's distributions and transforms stand in for torch's: constraints, expand, pickle."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch.distributions import constraints

from aleator import _twins
from aleator._C import distributions as ours

theirs = torch.distributions
_PICKLE_VERSION = 1
_COMPOSITES = ("Independent", "MixtureSameFamily", "TransformedDistribution")


def restore_distribution(version: int, name: str, arguments: dict[str, Any]) -> Any:
    """Rebuilds a pickled distribution or transform. Only a pickle calls it.

    Args:
        version: The version of the pickle's format.
        name: The name of its class in `aleator.distributions`.
        arguments: Its constructor's arguments, by name.

    Raises:
        RuntimeError: If `version` is newer than this Aleator reads.
        TypeError: If `name` is not that of such a class.
    """
    if version > _PICKLE_VERSION:
        raise RuntimeError(
            f"restore_distribution: the pickle has format version {version}, and this Aleator "
            f"reads up to {_PICKLE_VERSION}; upgrade Aleator"
        )
    kind = getattr(ours, name, None)
    if not (isinstance(kind, type) and issubclass(kind, _twins.OURS)):
        raise TypeError(f"restore_distribution: {name!r} is no distribution or transform")
    return kind(**arguments)


restore_distribution.__module__ = "aleator"


def _reduce(self: Any) -> Any:
    name = type(self).__name__
    arguments = _twins.arguments_of(self, name)
    own = {key: value for key, value in vars(self).items() if key != "_inverse_object"}
    return restore_distribution, (_PICKLE_VERSION, name, arguments), own or None


def _expanded_parts(d: Any, shape: torch.Size) -> dict[str, Any]:
    if isinstance(d, ours.Independent):
        base: Any = d.base_dist
        return {"base_distribution": base.expand(shape + base.batch_shape[len(d.batch_shape) :])}
    if isinstance(d, ours.MixtureSameFamily):
        parts: Any = d.component_distribution
        return {
            "mixture_distribution": expand(d.mixture_distribution, shape),
            "component_distribution": parts.expand(shape + parts.batch_shape[-1:]),
        }
    whole = ours.ComposeTransform(d.transforms).inverse_shape(shape + d.event_shape)
    batch = whole[: len(whole) - len(d.base_dist.event_shape)]
    return {"base_distribution": d.base_dist.expand(batch)}


def expand(self: Any, batch_shape: Sequence[int], _instance: None = None) -> Any:
    """The same distribution over a larger batch, with views of its parameters."""
    name, shape = type(self).__name__, torch.Size(batch_shape)
    own = (1,) * (len(shape) - len(self.batch_shape)) + self.batch_shape
    if len(own) != len(shape) or any(
        a not in (1, b) or b < 0 for a, b in zip(own, shape, strict=True)
    ):
        raise RuntimeError(
            f"{name}.expand: the batch shape {list(self.batch_shape)} does not expand to "
            f"{list(shape)}; only sizes of 1 can grow, and new dimensions go in front"
        )
    arguments = _twins.arguments_of(self, name)
    if name in _COMPOSITES:
        arguments |= _expanded_parts(self, shape)
    for key, constraint in self.arg_constraints.items():
        if isinstance(value := arguments.get(key), torch.Tensor):
            event = value.shape[min(len(self.batch_shape), value.dim() - constraint.event_dim) :]
            arguments[key] = value.expand(shape + event)
    with ours.NoValidation():
        return type(self)(**arguments)


def _transformed_support(d: Any) -> Any:
    support = d.transforms[-1].codomain if d.transforms else d.base_dist.support
    return _over(support, len(d.event_shape))


def _over(constraint: Any, event_dim: int) -> Any:
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more > 0 else constraint


class _Vectors(constraints.Constraint):
    is_discrete, event_dim = True, 1

    def __init__(self, holds: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.check = holds  # type: ignore[method-assign]


def _rankings(d: Any) -> Any:
    items = constraints.integer_interval(0, d.logits.shape[-1] - 1)
    return _Vectors(lambda v: items.check(v).all(-1) & (v.sort().values.diff() > 0).all(-1))


def _subsets(d: Any) -> Any:
    return _Vectors(lambda v: constraints.boolean.check(v).all(-1) & (v.sum(-1) == d.k))


class _TopK:
    """What torch's class would declare, if it had one."""

    arg_constraints: ClassVar = {"logits": constraints.real_vector}
    has_rsample, has_enumerate_support = False, True


_STAND_INS = {"KSubset": _TopK, "Logistic": theirs.Normal, "PlackettLuce": _TopK}

# Where torch's own would need more of the object than its parameters, or torch has none.
_SUPPORTS: dict[str, Callable[[Any], Any]] = {
    "Categorical": lambda d: constraints.integer_interval(0, d.logits.shape[-1] - 1),
    "Independent": lambda d: _over(d.base_dist.support, len(d.event_shape)),
    "KSubset": _subsets,
    "PlackettLuce": _rankings,
    "MixtureSameFamily": lambda d: constraints.MixtureSameFamilyConstraint(
        d.component_distribution.support
    ),
    "TransformedDistribution": _transformed_support,
}


def _declared(kind: type, name: str) -> Any:
    """A class's attribute as it was written, even if it is a property."""
    return next(vars(base)[name] for base in kind.__mro__ if name in vars(base))


class _AlsoOfClass:
    """A flag that torch's classes have as well as their objects."""

    def __init__(self, of_object: Any, of_class: bool) -> None:
        self.of_object, self.of_class = of_object, of_class

    def __get__(self, instance: Any, owner: type) -> bool:
        return self.of_class if instance is None else bool(self.of_object.__get__(instance))


def _taking_theirs(kind: Any) -> None:
    original = kind.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        named = {key: _twins.as_ours(value) for key, value in kwargs.items()}
        original(self, *_twins.as_ours(args), **named)

    init.__wrapped__ = original  # type: ignore[attr-defined]
    kind.__init__ = init


def _complete_family(kind: Any) -> None:
    name = kind.__name__
    twin = _STAND_INS.get(name) or getattr(theirs, name)
    kind.arg_constraints = _declared(twin, "arg_constraints")
    kind.support = (
        constraints.dependent_property(_SUPPORTS[name])
        if name in _SUPPORTS
        else _declared(twin, "support")
    )
    for flag in ("has_rsample", "has_enumerate_support"):
        if name not in _COMPOSITES:
            value = getattr(twin, flag) or (name, flag) == ("LKJCholesky", "has_rsample")
            setattr(kind, flag, _AlsoOfClass(vars(ours.Distribution)[flag], bool(value)))
    if hasattr(twin, "param_shape"):
        kind.param_shape = property(lambda d: d.logits.shape)
    if name in _COMPOSITES:
        _taking_theirs(kind)


def _as_torchs(t: Any) -> Any:
    """torch's transform of the same name, on the same parts."""
    if isinstance(t, ours.InverseTransform):
        return _as_torchs(t.inv).inv
    return getattr(theirs, type(t).__name__)(**t._arguments())


def _inv(self: Any) -> Any:
    """The inverse transform, which can be called like `inverse`."""
    if isinstance(self, ours.InverseTransform):
        return self.base_transform
    inverse = vars(self).get("_inverse_object", lambda: None)()
    if inverse is None:
        inverse = ours.InverseTransform(self)
        # So that the inverse of either is always the other, with no cycle.
        vars(inverse)["_inverse_object"] = self
        vars(self)["_inverse_object"] = weakref.ref(inverse)
    return inverse


def _complete_transform(kind: Any) -> None:
    keywords = _twins.keywords_of(kind.__name__)
    for keyword in set(keywords) - {"event_dim"}:
        read = property(lambda t, keyword=keyword: t._arguments()[keyword])  # type: ignore[misc]
        setattr(kind, _twins.ATTRIBUTES.get(keyword, keyword), read)
    if {"tseq", "parts", "distribution", "base_transform"} & set(keywords):
        _taking_theirs(kind)


def _subclasses(base: type) -> list[Any]:
    return [kind for child in base.__subclasses__() for kind in (child, *_subclasses(child))]


def _complete_classes() -> None:
    distribution: Any = ours.Distribution
    transform: Any = ours.Transform
    # pybind11 cannot derive from a Python class.
    distribution.__bases__ += (theirs.Distribution,)
    transform.__bases__ += (theirs.Transform,)
    distribution.expand = expand
    for name in ("domain", "codomain", "bijective", "sign"):
        setattr(transform, name, property(lambda t, name=name: getattr(_as_torchs(t), name)))  # type: ignore[misc]
    transform.inv = property(_inv)
    transform.with_cache = lambda self, cache_size=1: self
    transform.__eq__ = lambda t, other: isinstance(other, transform) and t._equals(other)
    transform.__hash__ = lambda t: hash(type(t))
    transform.__repr__ = lambda t: f"{type(t).__name__}()"
    transform._cache_size, transform._call, transform._inverse = (
        0,
        transform.__call__,
        transform.inverse,
    )
    distribution._batch_shape, distribution._event_shape = (
        distribution.batch_shape,
        distribution.event_shape,
    )
    cat: Any = ours.CatTransform
    cat.length = property(lambda t: sum(t.lengths))
    inverse: Any = ours.InverseTransform
    inverse.parts = property(lambda t: [part.inv for part in reversed(t.base_transform.parts)])
    inverse.__repr__ = lambda t: f"{t.base_transform!r}.inv"
    inverse.__call__ = lambda self, x: self.base_transform.inverse(x)
    for base, complete in ((distribution, _complete_family), (transform, _complete_transform)):
        for kind in _subclasses(base):
            complete(kind)
            kind.__reduce__ = _reduce


_complete_classes()
