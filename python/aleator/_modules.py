"""Tells the C++ library which module this thread is in, and what its tensors are called."""

import itertools
import threading
import weakref
from typing import Any

import torch
from torch.nn.modules import module as hooks

from aleator import _C
from aleator._scope import Entered


class _ModuleWatch:
    """Follows the modules that one thread calls, by torch's hooks on all modules."""

    def __init__(self) -> None:
        self.users = 0
        self._thread = threading.get_ident()
        # By id, since a module need not be hashable.
        self._names: dict[int, tuple[weakref.ref[torch.nn.Module], str]] = {}
        self._open: list[tuple[torch.nn.Module, str, Entered]] = []
        self._tensors = _C.TensorNames()
        self._tensors.enter()
        self._hooks = (
            hooks.register_module_forward_pre_hook(self._enter),
            hooks.register_module_forward_hook(self._leave, always_call=True),
        )

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        # An interrupt skips the hooks.
        while self._open:
            self._open.pop()[2].exit()
        self._tensors.exit()

    def _known_name(self, module: torch.nn.Module) -> str | None:
        known = self._names.get(id(module))
        return known[1] if known and known[0]() is module else None

    def _name_root(self, root: torch.nn.Module) -> str:
        """Names it by its class, and the modules within it by their paths."""
        name = stem = (f"{self._open[-1][1]}." if self._open else "") + type(root).__name__
        if next(root.parameters(), None) is not None:
            self._names = {
                key: known for key, known in self._names.items() if known[0]() is not None
            }
            taken = {known[1] for known in self._names.values()}
            choices = itertools.chain([stem], (f"{stem}#{n}" for n in itertools.count(2)))
            name = next(choice for choice in choices if choice not in taken)
        for path, module in root.named_modules(prefix=name):
            if self._known_name(module) is not None:
                continue
            self._names[id(module)] = weakref.ref(module), path
            for key, parameter in module.named_parameters(recurse=False):
                self._tensors.add(parameter, path, key, False)
            for key, buffer in module.named_buffers(recurse=False):
                self._tensors.add(buffer, path, key, True)
        return name

    def _enter(self, module: torch.nn.Module, _: Any) -> None:
        if torch.compiler.is_compiling() or threading.get_ident() != self._thread:
            return
        name = self._known_name(module) or self._name_root(module)
        entry = _C.ModuleEntry()
        entry.enter(name)
        self._open.append((module, name, entry))

    def _leave(self, module: torch.nn.Module, *_: Any) -> None:
        if torch.compiler.is_compiling() or threading.get_ident() != self._thread:
            return
        if self._open and self._open[-1][0] is module:
            self._open.pop()[2].exit()


class _Watches(threading.local):
    current: _ModuleWatch | None = None


_watches = _Watches()


class WithModuleNames:
    """An entered scope, during which this thread's modules have names."""

    def __init__(self, scope: Entered) -> None:
        self._scope = scope
        self._watch = _watches.current = _watches.current or _ModuleWatch()
        self._watch.users += 1

    def exit(self) -> None:
        self._scope.exit()
        self._watch.users -= 1
        if not self._watch.users:
            _watches.current = None
            self._watch.close()
