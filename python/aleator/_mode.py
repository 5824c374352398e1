"""Modes: those written in Python, and those that come with Aleator."""

import threading
from typing import Any

from aleator import _C
from aleator._modules import WithModuleNames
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


def _switched_on(mode: _C.NativeMode) -> Entered:
    scope = _C.NativeModeScope()
    scope.enter(mode)
    return scope


class FindNaN(Scope):
    """Under `with`, raises for the first call that makes a NaN, or a gradient that is not finite.

    The `RuntimeError` names the operator, your line, the module, the sample and the draws that it
    depends on. For a gradient, those are of the forward call that was being differentiated.

    What does no harm passes: a NaN that a call is only given, one in a sample that a mask hides,
    and a gradient that is masked before it reaches a leaf, even that of a reentrant checkpoint. The
    overflow that a `GradScaler` looks for does not. It reads every tensor, which is slow on a
    device. It cannot read a subclass, or inside `torch.func` or the kernels of `torch.compile`.

    Example:
        >>> x = al.independent(torch.tensor([1.0, -1.0]), 0, "data")
        >>> try:
        ...     with al.FindNaN():
        ...         x.log()
        ... except RuntimeError as error:
        ...     print(str(error).splitlines()[0])
        FindNaN: aten::log made a NaN at data[1]
    """

    def __init__(self) -> None:
        # A backward pass may be entered apart from its forward pass, on the same thread.
        self._modes = threading.local()

    def _enter(self) -> Entered:
        return WithModuleNames(_switched_on(vars(self._modes).setdefault("mode", _C.FindNaN())))


class FlopCounter(Scope):
    """Under `with`, adds up the work of calls, forwards and backwards, for all their samples.

    Example:
        >>> x = al.independent(torch.ones(5, 3), 0, "data")
        >>> layer = torch.nn.Linear(3, 2)
        >>> with al.FlopCounter() as counter:
        ...     y = layer(x)
        >>> counter.flops
        60
    """

    def __init__(self) -> None:
        # One for each entry, since threads may share this object.
        self._counters: list[_C.FlopCounter] = []

    def _enter(self) -> Entered:
        self._counters.append(counter := _C.FlopCounter())
        return _switched_on(counter)

    @property
    def flops(self) -> int:
        """The sum of `TracedCall.flops` over the calls so far."""
        return sum(counter.flops for counter in self._counters)

    @property
    def bytes(self) -> int:
        """The sum of `TracedCall.bytes` over the calls so far."""
        return sum(counter.bytes for counter in self._counters)
