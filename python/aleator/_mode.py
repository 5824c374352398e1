"""Modes written in Python."""

import threading
from typing import Any, Self

from aleator import _C


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[Mode, _C.ModeScope]] = []


_open = _OpenScopes()


class Mode:
    """Under `with`, sees every operator call on this thread, on plain tensors too.

    Subclass it and override `handle`. A call goes to the innermost mode first. While a handler
    runs, its mode and those inside it are off.
    """

    def handle(self, call: _C.Call) -> Any:
        """Returns the call's result, usually from `call.run()`."""
        return call.run()

    def __enter__(self) -> Self:
        scope = _C.ModeScope()
        scope.enter(self.handle)
        _open.scopes.append((self, scope))
        return self

    def __exit__(self, *error: object) -> None:
        places = [i for i, (mode, _) in enumerate(_open.scopes) if mode is self]
        if not places:
            raise RuntimeError("Mode: a mode must be left on the thread that entered it")
        _open.scopes.pop(places[-1])[1].exit()
