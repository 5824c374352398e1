"""Modes written in Python."""

from typing import Any

from aleator import _C
from aleator._scope import Entered, Scope


class Mode(Scope):
    """Under `with`, sees every operator call on this thread, on plain tensors too.

    Subclass it and override `handle`. A call goes to the innermost mode, then outwards, then to
    tracked and packed tensors, then to torch. While a handler runs, its mode and those inside it
    are off. A mode may be entered again, and on several threads at once.

    Example:
        >>> class Show(al.Mode):
        ...     def handle(self, call):
        ...         print(call.name)
        ...         return call.run()
        >>> with Show():
        ...     total = torch.ones(3).sum()
        aten::ones
        aten::sum
    """

    def handle(self, call: _C.Call) -> Any:
        """Handles one call. By default, passes it on unchanged.

        Args:
            call: The operator and its arguments.

        Returns:
            The call's result, usually from `call.run()`. Returning None in place of a tensor makes
            the operator raise a `RuntimeError`.
        """
        return call.run()

    def _enter(self) -> Entered:
        scope = _C.ModeScope()
        scope.enter(self.handle)
        return scope
