"""The Python state that a recording of a step rests on."""

import contextlib
import functools
import itertools
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from aleator import _C, _torch_internals

_PLAIN = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device)
_BY_IDENTITY = (torch.Tensor, torch.nn.Module)
_MISSING = object()
_numbers = itertools.count()


def is_same(a: Any, b: Any) -> bool:
    """Numbers and text by type and value, sequences of them by their items, the rest by identity."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(is_same, a, b))
    is_value = isinstance(a, _PLAIN + (_torch_internals.TreeSpec,)) or type(a).__module__ == "numpy"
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


def _random_states() -> list[Any]:
    numpy = sys.modules.get("numpy")
    state = numpy.random.get_state() if numpy else None
    return [random.getstate(), state and (state[1].tobytes(), *state[2:])]


class Watch:
    """The variables that a model names, and the attributes of the modules that it calls."""

    def __init__(self, model: Any, form: Any) -> None:
        self.number, self.obstacle, self.doubt = next(_numbers), "", ""
        self._form = form
        self._seen: dict[int, Any] = {}
        # For each variable: its name, how to read it, and its value.
        self._variables: list[tuple[str, Callable[[], Any], Any]] = []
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
            self.obstacle = "it draws from Python's or NumPy's generator; use torch's samplers"
        for place, (name, read, value) in enumerate(self._variables):
            if not is_same(read(), value):
                self.doubt = f"it changes '{name}', which a replay would not; do that outside it"
                self._variables[place] = (name, read, read())

    def _add_variable(self, name: str, read: Callable[[], Any]) -> None:
        value = read()
        if isinstance(value, types.ModuleType | type) or value is _MISSING:
            return
        self._variables.append((name, read, value))
        self._add(value)

    def _add_entries(self, entries: dict[Any, Any]) -> None:
        for name, value in entries.items():
            if isinstance(value, _PLAIN + _BY_IDENTITY):
                self._add_variable(name, functools.partial(entries.get, name, _MISSING))

    def _add(self, holder: Any) -> None:
        if id(holder) in self._seen or isinstance(holder, (*_PLAIN, torch.Tensor)):
            return
        self._seen[id(holder)] = holder
        if isinstance(holder, functools.partial):
            for part in (holder.func, *holder.args, *holder.keywords.values()):
                self._add(part)
        elif isinstance(holder, types.MethodType):
            self._add(holder.__self__)
            self._add(holder.__func__)
        elif isinstance(holder, types.FunctionType):
            self._add_function(holder)
        elif isinstance(holder, dict):
            self._add_entries(holder if len(holder) <= 64 else {})
        elif isinstance(holder, torch.nn.Module) and not isinstance(
            holder, _C.Estimator | _C.Baseline
        ):
            for entries in (vars(holder), *_torch_internals.contents_of(holder)):
                self._add_entries(entries)
            self._add(getattr(type(holder), "forward", None))
        elif hasattr(holder, "__dict__") and not _is_a_librarys(type(holder)):
            self._add_entries(vars(holder))
            self._add(vars(type(holder)).get("__call__"))

    def _add_function(self, function: types.FunctionType) -> None:
        if _is_a_librarys(function):
            return
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._add_variable(name, functools.partial(_cell_contents, cell))
        for name in dict.fromkeys(_global_names(function.__code__)):
            self._add_variable(name, functools.partial(function.__globals__.get, name, _MISSING))
