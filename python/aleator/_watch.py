"""The Python state that a recording of a step rests on."""

import contextlib
import functools
import itertools
import numbers
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from aleator import _C, _torch_internals

_PLAIN = (numbers.Number, str, bytes, type(None), torch.dtype, torch.device)
_BY_IDENTITY = (torch.Tensor, torch.nn.Module)
_MISSING = object()
_MOST_ITEMS = 64
# Methods that torch or Python calls, so that no code of the model names them.
_IMPLIED = ("forward", "backward", "setup_context", "__call__", "__getitem__", "log_prob")
_numbers = itertools.count()


def is_same(a: Any, b: Any) -> bool:
    """Numbers and text by type and value, sequences by their items, the rest by identity."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(is_same, a, b))
    is_value = isinstance(a, (*_PLAIN, _torch_internals.TreeSpec)) or type(a).__module__ == "numpy"
    return is_value and getattr(a, "ndim", 0) == 0 and bool(a == b)


def _is_a_librarys(definition: Any) -> bool:
    package = (definition.__module__ or "").partition(".")[0]
    return package in ("aleator", "numpy", "torch") or package in sys.stdlib_module_names - {
        "types",
        "argparse",
    }


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)


def _parts_of(holder: Any) -> Sequence[Any]:
    """What it wraps or lists. Those are looked into, but one that is replaced goes unseen."""
    if isinstance(holder, functools.partial):
        return holder.func, *holder.args, *holder.keywords.values()
    if isinstance(holder, types.MethodType):
        return holder.__self__, holder.__func__
    if isinstance(holder, staticmethod | classmethod):
        return (holder.__func__,)
    if isinstance(holder, property):
        return (holder.fget,)
    return holder if isinstance(holder, tuple | list) and len(holder) <= _MOST_ITEMS else ()


def _random_states() -> list[Any]:
    numpy = sys.modules.get("numpy")
    state = numpy.random.get_state() if numpy else None
    return [random.getstate(), state and (state[1].tobytes(), *state[2:])]


class Watch:
    """The variables that a model names, and the attributes of the modules that it calls."""

    def __init__(self, model: Any, form: Any) -> None:
        self.number, self.graph_break, self.doubt = next(_numbers), "", ""
        self._form = form
        self._seen: dict[int, Any] = {}
        # For each variable: its name, how to read it, and its value.
        self._variables: list[tuple[str, Callable[[], Any], Any]] = []
        # The names that its code uses; and for other names, what to watch once some code does.
        self._names = set(_IMPLIED)
        self._unnamed: dict[str, list[Callable[[], Any]]] = {}
        self._add(model)
        for argument in form[1] if form else ():
            self._add(argument)

    def holds(self, form: Any) -> bool:
        for _, read, value in self._variables:
            if read() is not value and not is_same(read(), value):
                return False
        return is_same(form, self._form)

    def observe(self, step: Callable[[], None]) -> None:
        """Runs a step that is being recorded."""
        thread, before = threading.get_ident(), _random_states()

        def note(module: torch.nn.Module, _: object) -> None:
            if threading.get_ident() == thread:
                self._add(module)

        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(note))
            stack.enter_context(_torch_internals.without_torch_compile)
            step()
        if _random_states() != before:
            self.graph_break = "it draws from Python's or NumPy's generator; use torch's samplers"
        if "zero_grad" in self._names:
            self.graph_break = (
                "its code names zero_grad, which a replay would skip; call that outside"
            )
        for name, read, value in self._variables:
            if not is_same(read(), value):
                self.doubt = f"it changes '{name}', which a replay would not; do that outside it"

    def _add_variable(self, name: str, read: Callable[[], Any]) -> None:
        value = read()
        if isinstance(value, types.ModuleType) or value is _MISSING:
            return
        self._variables.append((name, read, value))
        self._add(value)
        if isinstance(value, type):
            self._add(vars(value).get("__init__"))

    def _add_once_named(self, name: str, read: Callable[[], Any]) -> None:
        """An object may hold much that the model never uses, such as a logger or a data loader."""
        if name in self._names:
            self._add_variable(name, read)
        else:
            self._unnamed.setdefault(name, []).append(read)

    def _add_entries(self, entries: dict[Any, Any], is_used: Callable[[Any], bool]) -> None:
        self._variables.append(("the number of entries", entries.__len__, len(entries)))
        for name, value in list(entries.items()):
            read = functools.partial(entries.get, name, _MISSING)
            if isinstance(value, _PLAIN + _BY_IDENTITY) or is_used(name):
                self._add_variable(name, read)
            else:
                self._add_once_named(name, read)

    def _add(self, holder: Any) -> None:
        if id(holder) in self._seen or isinstance(holder, (*_PLAIN, torch.Tensor)):
            return
        self._seen[id(holder)] = holder
        if isinstance(holder, types.FunctionType):
            self._add_function(holder)
        elif isinstance(holder, type):
            self._add_class(holder)
        elif isinstance(holder, dict):
            if len(holder) <= _MOST_ITEMS:
                self._add_entries(holder, lambda _: True)
        elif isinstance(holder, _C.Estimator) and _is_a_librarys(type(holder)):
            read = functools.partial(vars(holder).get, "_arguments")
            self._variables.append(("an estimator's option", read, read()))
        elif isinstance(holder, torch.nn.Module) and not isinstance(
            holder, _C.Estimator | _C.Baseline
        ):
            self._add_module(holder)
        elif not _is_a_librarys(type(holder)):
            self._add_object(holder)
        for part in _parts_of(holder):
            self._add(part)

    def _add_module(self, module: torch.nn.Module) -> None:
        self._add_entries(vars(module), lambda name: not name.startswith("_"))
        for entries in _torch_internals.contents_of(module):
            self._add_entries(entries, lambda _: True)
        if "training" not in vars(module):
            self._add_variable("training", lambda: module.training)
        for part in (type(module), *module.children()):
            self._add(part)

    def _add_object(self, holder: Any) -> None:
        if hasattr(holder, "__dict__"):
            self._add_entries(vars(holder), lambda _: False)
        for owner in type(holder).__mro__:
            for name, member in vars(owner).items():
                if isinstance(member, types.MemberDescriptorType) and not name.startswith("__"):
                    self._add_once_named(name, functools.partial(getattr, holder, name, _MISSING))
        self._add(type(holder))

    def _add_class(self, cls: type) -> None:
        for owner in cls.__mro__:
            for name in [] if _is_a_librarys(owner) else list(vars(owner)):
                self._add_once_named(name, functools.partial(vars(owner).get, name, _MISSING))

    def _add_function(self, function: types.FunctionType) -> None:
        if _is_a_librarys(function):
            return
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._add_variable(name, functools.partial(_cell_contents, cell))
        for name in dict.fromkeys(_global_names(function.__code__)):
            self._add_variable(name, functools.partial(function.__globals__.get, name, _MISSING))
            self._names.add(name)
            for read in self._unnamed.pop(name, ()):
                self._add_variable(name, read)
