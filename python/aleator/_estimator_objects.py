"""Makes estimators and baselines behave like torch's objects: repr, copy, pickle and nn.Module."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from aleator import _C, _torch_internals

_PICKLE_VERSION = 1
_NOT_COPIED = _torch_internals.MODULE_FIELDS | {"_arguments", "_kept", "_origin", "_input"}


def restore_estimator(version: int, kind: Any, base: Any, args: Any, kwargs: Any) -> Any:
    """Rebuilds a pickled estimator, baseline or `EstimatorState`. Only a pickle calls it.

    Args:
        version: The version of the pickle's format.
        kind: The object's class.
        base: The library's class whose constructor took the arguments.
        args: That constructor's positional arguments.
        kwargs: Its keyword arguments.

    Raises:
        RuntimeError: If `version` is newer than this Aleator reads.
        TypeError: If `kind` is not such a class.
    """
    if version > _PICKLE_VERSION:
        raise RuntimeError(
            f"restore_estimator: the pickle has format version {version}, and this Aleator reads "
            f"up to {_PICKLE_VERSION}; upgrade Aleator"
        )
    if not (issubclass(kind, base) and issubclass(base, _Learning | _C.EstimatorState)):
        raise TypeError(f"restore_estimator: {kind!r} is no estimator or baseline")
    made = kind.__new__(kind)
    # Not a subclass's own, whose arguments are unknown.
    base.__init__(made, *args, **kwargs)
    return made


restore_estimator.__module__ = "aleator"


def _for_parent(own: Callable[..., Any]) -> Callable[..., Any]:
    """A parent module calls `state_dict` with arguments that an estimator's own does not take."""

    @functools.wraps(own)
    def state_dict(self: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("destination") is None:
            return own(self, *args, **kwargs)
        return torch.nn.Module.state_dict(self, *args, **kwargs)

    return state_dict


class _Learning(_torch_internals.LazyModule):
    _estimator_state: _C.EstimatorState
    # The library's class whose constructor ran, and its arguments.
    _arguments: tuple[Any, tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "state_dict" in vars(cls):
            cls.state_dict = _for_parent(vars(cls)["state_dict"])  # type: ignore[method-assign]

    @_for_parent
    def state_dict(self) -> dict[str, torch.Tensor]:
        """Returns a copy of what has been learned, for a checkpoint."""
        return self._estimator_state.state_dict()

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:  # type: ignore[override]
        """Replaces what has been learned. If it raises, nothing has changed.

        Args:
            state: What `state_dict` returned.

        Raises:
            RuntimeError: If `state` is malformed, of another kind, or of a newer format.
        """
        self._estimator_state.load_state_dict(state)

    def _entries(self) -> dict[str, torch.Tensor]:
        if not self._estimator_state.kind:
            return {}
        device = vars(self).get("_device", "cpu")
        return {key: t.to(device) for key, t in self._estimator_state.state_dict().items()}

    def _take_entries(self, entries: dict[str, torch.Tensor]) -> None:
        # A checkpoint from before estimators were modules has none.
        if entries:
            wide = {key: t if key == "version" else t.double() for key, t in entries.items()}
            self._estimator_state.load_state_dict(wide)

    def _convert(self, convert: _torch_internals.TensorMap) -> None:
        # The state stays in float64, since half precision would bias what is learned.
        vars(self)["_device"] = convert(torch.empty(0, device=vars(self).get("_device"))).device
        for part in self._named_arguments().values():
            if isinstance(part, torch.nn.Module):
                _torch_internals.convert_module(part, convert)

    def _named_arguments(self) -> dict[str, Any]:
        base, args, kwargs = self._arguments
        return dict(zip(_C.parameter_names(base.__init__.__wrapped__), args, strict=False)) | kwargs

    def __repr__(self) -> str:
        # One that the checker made has none.
        is_known = "_arguments" in vars(self) and type(self) is self._arguments[0]
        shown = self._named_arguments() if is_known else {}
        arguments = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        return f"{type(self).__name__}({arguments})" + (".given(...)" * ("_input" in vars(self)))

    def __getstate__(self) -> Any:
        own = {name: value for name, value in vars(self).items() if name not in _NOT_COPIED}
        return own, self._estimator_state.state_dict()

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state[0])
        self._estimator_state.load_state_dict(state[1])


def _reduce(self: Any) -> Any:
    if "_input" in vars(self):
        return _C.Learned.given, (self._origin, self._input)
    return restore_estimator, (_PICKLE_VERSION, type(self), *self._arguments), self.__getstate__()


def _option(kind: Any, name: str, default: Any) -> property:
    """An argument of the constructor, as an attribute. A subclass may have its own of that name."""

    def read(self: Any) -> Any:
        if type(self) is not kind and name in vars(self):
            return vars(self)[name]
        if "_arguments" not in vars(self):
            raise AttributeError(name)
        return self._named_arguments().get(name, default)

    def write(self: Any, value: Any) -> None:
        if type(self) is not kind:
            vars(self)[name] = value
            return
        if isinstance(self, _C.Baseline) or "_arguments" not in vars(self):
            raise AttributeError(
                f"{kind.__name__}: {name} cannot change, since estimators hold copies of this; "
                "make a new one, and carry over what it has learned with load_state_dict"
            )
        # A change would make compiled steps record again.
        if isinstance(value, int | float) and repr(value) == repr(read(self)):
            return
        other = kind(**self._named_arguments() | {name: value})
        # What a baseline learns stays with that baseline.
        if self._estimator_state.kind and "baseline" not in self._named_arguments():
            other.load_state_dict(self.state_dict())
        self._become(other)
        vars(self).setdefault("_kept", []).extend(vars(other).get("_kept", ()))
        self._arguments = other._arguments

    return property(read, write)


def _remember_arguments(kind: Any) -> None:
    original = kind.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        _C.keeping(self, original, args, kwargs)
        self._arguments = (kind, args, kwargs)

    init.__wrapped__ = original  # type: ignore[attr-defined]
    kind.__init__, kind.__reduce__ = init, _reduce
    if kind not in (_C.Estimator, _C.Baseline):
        for name, default in _C.parameter_defaults(original).items():
            setattr(kind, name, _option(kind, name, default))


def given(self: Any, input: torch.Tensor) -> Any:
    made = _given(self, input)
    vars(made).update(_arguments=self._arguments, _origin=self, _input=input)
    return made


def _reduce_state(self: _C.EstimatorState) -> Any:
    kind = _C.EstimatorState
    return restore_estimator, (_PICKLE_VERSION, kind, kind, (self.kind,), {}), self.state_dict()


def _complete_classes() -> None:
    classes: Any = _C
    for base in (classes.Estimator, classes.Baseline):
        # pybind11 cannot derive from a Python class.
        base.__bases__ += (_Learning,)
        for kind in (base, *base.__subclasses__()):
            _remember_arguments(kind)
    classes.Learned.given = given
    classes.EstimatorState.__reduce__ = _reduce_state
    classes.EstimatorState.__setstate__ = classes.EstimatorState.load_state_dict


_given = given.__wrapped__ = _C.Learned.given  # type: ignore[attr-defined]
_complete_classes()
