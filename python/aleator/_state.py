"""All the Python state that some code could have read, as a snapshot to compare later.

It starts from the code that ran. A path such as `self.settings.beta` is followed from each object
that its variable was seen to hold. Where the code hands an object on, or takes it from a container,
the object *escapes*: its items count, and so does each attribute that any of the code takes from an
object of unknown origin. So a trainer's log counts only if the step could name it.
"""

import collections
import contextvars
import functools
import gc
import importlib.util
import io
import numbers
import operator
import sys
import threading
import types
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch

from aleator import _C, _torch_internals
from aleator._reads import Extent, reads_of

# For each variable: the addresses of the objects that it held, and their types.
Variables = dict[str, tuple[set[int], set[type]]]
Ran = tuple[types.CodeType, dict[str, Any], Variables]

MOST_VALUES = 100_000
_BYTES_PER_VALUE = 64
_MISSING = object()
_UNSEEN: tuple[set[int], set[type]] = (set(), set())
_ATOMS = (int, float, complex, str, bytes, type(None), torch.dtype, torch.device, torch.Size)
# Flags of a type that Python code has made, and so may change.
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Unwatchable(Exception):
    """Its text is the reason to run uncompiled."""


def is_same(a: Any, b: Any) -> bool:
    """Numbers and text by type and value, sequences by their items, the rest by identity."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) in (tuple, list):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, numbers.Number):
        # This tells the zeros apart, and takes a NaN for itself.
        return bool(a == b) if isinstance(a, int) else repr(a) == repr(b)
    return isinstance(a, (*_ATOMS, types.MethodType, _torch_internals.TreeSpec)) and a == b


def _is_pythons(kind: type) -> bool:
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def _is_numpys(kind: type, *names: str) -> bool:
    return any(c.__name__ in names and c.__module__.startswith("numpy") for c in kind.__mro__)


def _get(descriptor: Any, holder: object) -> object:
    try:
        return descriptor.__get__(holder)
    except AttributeError:
        return _MISSING


def _has_buffer(holder: Any) -> bool:
    try:
        memoryview(holder).release()
    except (TypeError, ValueError):
        return False
    return True


def _array_form(array: Any) -> object:
    return array.shape, array.dtype.str


def _random_state(generator: Any) -> str:
    source = getattr(generator, "bit_generator", generator)
    state = source.get_state(legacy=False) if hasattr(source, "get_state") else source.state
    # The text of a long array leaves most of it out.
    inner = [
        bytes(part.data) if hasattr(part, "data") else part for part in state["state"].values()
    ]
    return repr((state, inner))


class State:
    """Raises `Unwatchable` if no snapshot could show all that the code can read."""

    def __init__(self, ran: list[Ran], roots: dict[str, object], used: set[type]) -> None:
        """`used` has the types whose built-in methods the code called."""
        self._kept: list[object] = []
        self.snapshot = _C.Snapshot(self._kept, is_same)
        self._generators: list[Any] = []
        _Walk(self.snapshot, self._generators, ran, used).run(roots)

    def size(self) -> int:
        return len(self._kept)

    def generator_states(self) -> list[str]:
        """Of NumPy's generators. They matter only if the step itself draws from them."""
        return [_random_state(generator) for generator in self._generators]


class _Walk:
    def __init__(
        self, snapshot: _C.Snapshot, generators: list[Any], ran: list[Ran], used: set[type]
    ) -> None:
        self._snapshot, self._generators, self._ran = snapshot, generators, ran
        self._codes, self._used = {code for code, _, _ in ran}, used
        self._work: collections.deque[Callable[[], object]] = collections.deque()
        self._values = 0
        self._reached: dict[int, tuple[object, str]] = {}
        self._escaped: set[int] = set()
        self._done: set[tuple[object, ...]] = set()
        # By address: the paths that start at an object.
        self._paths: dict[int, list[frozenset[tuple[tuple[str, ...], Extent]]]] = {}
        # By address: each dict of attributes or globals, and the names that count in it.
        self._names: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self._open: set[int] = set()
        # What the code takes from unknown objects; and for other names, what to do if it does.
        self._attributes: set[str] = set()
        self._methods: set[str] = set()
        self._waiting: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)
        # Likewise the open dicts that have each name. Whole libraries may be open, and a callback
        # for each of their entries would keep the garbage collector busy for seconds.
        self._waiting_dicts: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
        self._with_gradient: set[int] = set()

    def run(self, roots: dict[str, object]) -> None:
        for code, namespace, variables in self._ran:
            self._add_code(code, namespace, variables)
        for label, root in roots.items():
            self._later(self._escape, root, label)
        self._drain()
        # An object that was never reached was the step's own, and may have held anything.
        for code, _, variables in self._ran:
            for root, names, _ in reads_of(code).from_variables:
                if not variables.get(root, _UNSEEN)[0] <= self._reached.keys():
                    self._loosen(names[1:])
        self._drain()
        for entries, counted in self._names.values():
            loose = (self._attributes, self._methods) if id(entries) in self._open else ()
            present = {name for name in entries if any(name in known for known in loose)}
            # A name that is there and does not count is a method's name on something else.
            idle = present - counted
            absent = (counted, *(known - idle if idle else known for known in loose))
            self._snapshot.add_names(entries, counted, absent)
        for address, (holder, label) in self._reached.items():
            if issubclass(type(holder), torch.Tensor):
                is_named = "grad" in self._attributes and address in self._escaped
                with_gradient = is_named or address in self._with_gradient
                self._snapshot.add_tensor(holder, with_gradient, label + ".grad" * with_gradient)

    def _later(self, action: Callable[..., object], *arguments: object) -> None:
        self._work.append(functools.partial(action, *arguments))

    def _drain(self) -> None:
        while self._work:
            self._work.popleft()()

    def _count(self, values: int, label: str) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise Unwatchable(
                f"it can read over {MOST_VALUES:,} values of Python's, as in '{label}', too many "
                "to check before each replay; keep those in a tensor, or give what it needs as an "
                "input"
            )

    def _once(self, *key: object) -> bool:
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def _add_code(self, code: types.CodeType, namespace: Any, variables: Variables) -> None:
        reads = reads_of(code)
        self._loosen(reads.attributes)
        self._loosen(reads.methods, self._methods)
        is_bookkeeping = _torch_internals.is_compilers(namespace)
        for root, names, extent in () if is_bookkeeping else reads.from_globals:
            self._later(self._follow, self._entry(namespace, root), names, extent, root)
        if reads.computes_global_names:
            self._later(self._escape, namespace, "globals()")
        for name in reads.imports:
            whole = importlib.util.resolve_name(name, namespace.get("__package__") or "_")
            for module in (whole, whole.partition(".")[0]):
                self._later(self._escape, sys.modules.get(module), module)
        by_root = collections.defaultdict(set)
        for root, names, extent in reads.from_variables:
            by_root[root].add((names, extent))
        for root, paths in by_root.items():
            addresses, kinds = variables.get(root, _UNSEEN)
            if root in reads.unsettled or root not in variables:
                paths.add(((), Extent.WHOLE))
                self._loosen(name for names, _ in paths for name in names[:-1])
                for names, _ in paths:
                    is_called = names and names[-1] in reads.only_called
                    self._loosen(names[-1:], self._methods if is_called else None)
            frozen = frozenset(paths)
            for address in addresses:
                self._paths.setdefault(address, []).append(frozen)
            # An object of the step's own still has a class that outlives it.
            for kind in kinds:
                self._later(self._add_class, kind)
                for name in {names[0] for names, _ in paths if names}:
                    self._later(self._from_class, kind, name)

    def _loosen(self, names: Iterable[str], known: set[str] | None = None) -> None:
        known = self._attributes if known is None else known
        for name in set(names) - known:
            known.add(name)
            self._work.extend(self._waiting.pop(name, ()))
            for entries in self._waiting_dicts.pop(name, ()):
                self._later(self._count_if_loose, entries, name)

    def _entry(self, entries: dict[str, Any], name: str) -> object:
        self._names.setdefault(id(entries), (entries, set()))[1].add(name)
        return dict.get(entries, name, _MISSING)

    def _reach(self, holder: Any, label: str) -> bool:
        """Returns whether the object could hold any state."""
        kind = type(holder)
        if holder is _MISSING or kind in _ATOMS or kind is bool:
            return False
        if id(holder) in self._reached:
            return True
        self._reached[id(holder)] = holder, label
        self._count(1, label)
        for paths in set(self._paths.get(id(holder), ())):
            for names, extent in paths:
                self._later(self._follow, holder, names, extent, label)
        if issubclass(kind, type):
            self._add_class(holder)
        elif _is_pythons(kind):
            self._snapshot.add_object(holder, label)
            self._add_class(kind)
        elif kind is types.FunctionType and holder.__code__ in self._codes:
            self._add_function(holder, label)
        return True

    def _add_class(self, kind: type) -> None:
        """Python and C++ call some methods by themselves, so no code need name those that ran."""
        for owner in kind.__mro__:
            if _is_pythons(owner) and self._once("class", id(owner)):
                for name, member in list(vars(owner).items()):
                    function = (
                        member.__func__ if type(member) in (staticmethod, classmethod) else member
                    )
                    if type(function) is types.FunctionType and function.__code__ in self._codes:
                        self._later(self._escape, self._entry(_C.dict_of(owner), name), name)

    def _add_function(self, function: types.FunctionType, label: str) -> None:
        self._snapshot.add_function(function, label)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._snapshot.add_cell(cell, name)
            for contents in gc.get_referents(cell):
                self._later(self._reach, contents, name)
        for default in function.__defaults__ or ():
            self._later(self._reach, default, f"a default of {label}")
        self._later(self._escape, function.__kwdefaults__, f"a default of {label}")

    def _from_class(self, kind: type, name: str) -> object:
        """What the first of its classes has under this name. All of them count, as for `super`."""
        found = _MISSING
        for owner in reversed(kind.__mro__):
            if _is_pythons(owner):
                member = self._entry(_C.dict_of(owner), name)
                if self._once("member", id(owner), name):
                    self._later(self._escape, member, name)
            else:
                member = vars(owner).get(name, _MISSING)
            found = found if member is _MISSING else member
        return found

    def _read_again(self, read: Callable[[], object], label: str, *key: object) -> object:
        if self._once("call", *key):
            self._snapshot.add_call(read, label)
        return read()

    def _look_up(self, holder: Any, name: str) -> object:
        """The attribute's value, if it is stored; or missing, if it may be computed."""
        kind = type(holder)
        member = self._from_class(kind, name)
        if issubclass(kind, type):
            member = self._from_class(holder, name)
        elif type(member) is types.MemberDescriptorType and _is_pythons(member.__objclass__):
            return self._read_again(functools.partial(_get, member, holder), name, id(holder), name)
        elif issubclass(kind, threading.local):
            own = self._read_again(lambda: vars(holder).get(name, _MISSING), name, id(holder), name)
            return member if own is _MISSING and not hasattr(type(member), "__get__") else own
        elif (entries := _C.dict_of(holder)) is not None:
            own = self._entry(entries, name)
            if own is not _MISSING and not hasattr(type(member), "__set__"):
                return own
            # A property may keep its value under its own name.
            self._later(self._escape, own, name)
        return _MISSING if hasattr(type(member), "__get__") else member

    def _follow(self, holder: Any, names: tuple[str, ...], extent: Extent, label: str) -> None:
        if not self._reach(holder, label) or not self._once(id(holder), names, extent):
            return
        kind = type(holder)
        if kind in weakref.ProxyTypes:
            return self._follow(holder.__repr__.__self__, names, extent, label)
        asks_form = names[:1] in (("shape",), ("ndim",), ("dtype",), ("size",))
        if _is_numpys(kind, "ndarray") and (asks_form or (not names and extent is Extent.LENGTH)):
            self._read_again(functools.partial(_array_form, holder), label, id(holder), "form")
        elif not names and extent is Extent.LENGTH and kind in (list, dict, set, tuple):
            self._read_again(functools.partial(len, holder), label, id(holder), "length")
        elif not names:
            self._escape(holder, label)
            if extent is Extent.ATTRIBUTES:
                self._all_attributes(holder)
        elif kind is dict and names[0].startswith("["):
            key = names[0][1:]
            self._later(self._follow, self._entry(holder, key), names[1:], extent, key)
        elif (value := self._look_up(holder, names[0])) is not _MISSING:
            self._later(self._follow, value, names[1:], extent, names[0])
        else:
            if names[0] == "grad":
                self._with_gradient.add(id(holder))
            self._loosen(names[1:])
            if not issubclass(kind, types.ModuleType):
                self._escape(holder, label)

    def _all_attributes(self, holder: Any) -> None:
        if (entries := _C.dict_of(holder)) is not None:
            self._snapshot.add_call(functools.partial(len, entries), "the number of attributes")
        for name in self._stored_names(holder):
            self._later(self._follow, holder, (name,), Extent.WHOLE, name)

    def _stored_names(self, holder: Any) -> list[str]:
        kinds = holder.__mro__ if issubclass(type(holder), type) else type(holder).__mro__
        own = vars(holder) if issubclass(type(holder), threading.local) else _C.dict_of(holder)
        inherited = (
            name
            for owner in kinds
            if _is_pythons(owner)
            for name, member in vars(owner).items()
            if type(member) is types.MemberDescriptorType or not hasattr(type(member), "__get__")
        )
        names = (*(own or ()), *inherited)
        return [name for name in names if isinstance(name, str) and not name.startswith("__")]

    def _is_loose(self, name: str, value: object) -> bool:
        return name in self._attributes or (
            name in self._methods and (callable(value) or hasattr(type(value), "__get__"))
        )

    def _when_loose(self, name: str, action: Callable[[], None]) -> None:
        if name in self._attributes:
            action()
        else:
            self._waiting[name].append(functools.partial(self._when_loose, name, action))

    def _count_if_loose(self, entries: dict[str, Any], name: str) -> None:
        if not self._is_loose(name, dict.get(entries, name)):
            return self._waiting_dicts[name].append(entries)
        value: Any = self._entry(entries, name)
        self._later(self._escape, value, name)
        if name == "__match_args__":
            self._loosen(value)

    def _open_entries(self, entries: dict[str, Any] | None) -> None:
        if entries is None or id(entries) in self._open:
            return
        self._open.add(id(entries))
        self._names.setdefault(id(entries), (entries, set()))
        for name in list(entries):
            self._count_if_loose(entries, name)

    def _escape(self, holder: Any, label: str) -> None:
        if not self._reach(holder, label) or id(holder) in self._escaped:
            return
        self._escaped.add(id(holder))
        kind = type(holder)
        owners = [c for c in (holder if issubclass(kind, type) else kind).__mro__ if _is_pythons(c)]
        for owner in owners:
            self._open_entries(_C.dict_of(owner))
        if issubclass(kind, type):
            return
        self._open_entries(_C.dict_of(holder))
        if issubclass(kind, threading.local) or any("__slots__" in vars(c) for c in owners):
            for name in self._stored_names(holder):
                follow = functools.partial(self._follow, holder, (name,), Extent.WHOLE, name)
                self._when_loose(name, functools.partial(self._work.append, follow))
        for part in self._parts_of(holder, label):
            self._later(self._escape, part, label)

    def _parts_of(self, holder: Any, label: str) -> Collection[object]:
        """What code written in C can take from it. This adds the checks that those stay."""
        kind = type(holder)
        if issubclass(kind, torch.Tensor | types.FunctionType | types.ModuleType):
            return ()
        if kind in weakref.ProxyTypes:
            return (holder.__repr__.__self__,)
        if issubclass(kind, torch.jit.ScriptModule):
            # No Python runs in it, and C++ keeps its mode.
            self._snapshot.add_call(lambda: holder.training, "training")
            return list(holder.children())
        if (
            issubclass(kind, io.IOBase)
            and kind not in self._used
            and (holder.closed or not holder.readable())
        ):
            return ()
        if issubclass(kind, _C.Estimator | _C.Baseline):
            return (self._entry(_C.dict_of(holder), "_arguments"),)
        for container in (dict, list, tuple, set, frozenset, collections.deque):
            if issubclass(kind, container):
                return self._items_of(holder, container, label)
        if _is_numpys(kind, "Generator", "RandomState", "BitGenerator"):
            self._generators.append(holder)
            return ()
        if _is_numpys(kind, "generic"):
            return ()
        if _is_numpys(kind, "ndarray"):
            self._count(holder.nbytes // _BYTES_PER_VALUE, label)
            # A subclass's own methods may do anything.
            plain = functools.partial(sys.modules["numpy"].asarray, holder)
            self._snapshot.add_call(lambda: (_array_form(plain()), plain().tobytes()), label)
            return plain().ravel().tolist() if holder.dtype.kind == "O" else ()
        if isinstance(getattr(kind, "__next__", None), types.WrapperDescriptorType):
            raise Unwatchable(
                f"it can use '{label}', an iterator or a file, which a replay would not move on; "
                "do that outside the model"
            )
        if kind is contextvars.ContextVar or issubclass(kind, weakref.ref):
            read = functools.partial(holder.get, None) if kind is contextvars.ContextVar else holder
            return (self._read_again(read, label, id(holder)),)
        if kind is operator.attrgetter:
            self._loosen(name for path in holder.__reduce__()[1] for name in path.split("."))
        if _has_buffer(holder):
            self._count(memoryview(holder).nbytes // _BYTES_PER_VALUE, label)
            self._snapshot.add_call(lambda: memoryview(holder).tobytes(), label)
        if _is_pythons(kind) or issubclass(kind, threading.local):
            return ()
        # Such as a partial function, a bound method or a property.
        own = _C.dict_of(holder)
        skipped = types.ModuleType | type | types.CodeType
        return [
            p for p in gc.get_referents(holder) if p is not own and not issubclass(type(p), skipped)
        ]

    def _items_of(self, holder: Any, container: Any, label: str) -> Collection[object]:
        """It goes by the built-in container's own methods, since a subclass's may do anything."""
        self._count(container.__len__(holder), label)
        if container in (dict, list):
            self._snapshot.add_items(holder, label)
        if container in (set, collections.deque):
            self._snapshot.add_call(lambda: tuple(container.__iter__(holder)), label)
        elif issubclass(type(holder), collections.OrderedDict) and dict.__len__(holder) > 1:
            self._snapshot.add_call(lambda: tuple(collections.OrderedDict.__iter__(holder)), label)
        values = dict.values(holder) if container is dict else ()
        return [*container.__iter__(holder), *values]
