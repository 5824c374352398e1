"""Modes written in Python."""

from typing import Any

from aleator import _C
from aleator._scope import Entered, Scope


class Mode(Scope):
    """Under `with`, sees every operator call on this thread, on plain tensors too.

    Subclass it and override `handle`. A call goes to the innermost mode first. While a handler
    runs, its mode and those inside it are off.
    """

    def handle(self, call: _C.Call) -> Any:
        """Returns the call's result, usually from `call.run()`."""
        return call.run()

    def _enter(self) -> Entered:
        scope = _C.ModeScope()
        scope.enter(self.handle)
        return scope
