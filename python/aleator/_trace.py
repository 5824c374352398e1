"""Records of calls."""

from collections.abc import Callable, Sequence

from aleator import _C
from aleator._modules import WithModuleNames
from aleator._scope import Entered, Scope


class NamedScope(Scope):
    """Under `with`, names a stretch of code in traces.

    Args:
        name: What `TracedCall.scopes` and the trace's views show.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def _enter(self) -> Entered:
        entry = _C.ScopeEntry()
        entry.enter(self.name)
        return entry


class Trace(Scope):
    """Under `with`, records every call on this thread as you made it.

    It records `aten::linear`, not its decomposition, on plain and tracked tensors alike. It never
    changes a result or the random stream. Enter the same trace on other threads to record theirs
    too.

    Args:
        only: Shell patterns for names, such as `"aten::conv*"`. If there are any, a call is kept
            only if it matches one.
        skip: Patterns for the names of calls to leave out.
        filter: A function that is given each remaining `TracedCall`, and says whether to keep it.
        capacity: Keeps only this many of the newest calls.
        backward: Records backward passes too.
        keep_tensors: Keeps a copy of every tensor of every call, as its `TracedTensor.value`.
            Otherwise a trace keeps no tensor alive.
        lines: Notes your line of each call, as `TracedCall.line`.

    Raises:
        RuntimeError: If `capacity` is less than 1.

    Example:
        >>> layer, x = torch.nn.Linear(3, 2), torch.ones(3)
        >>> with al.Trace(skip="aten::relu") as trace:
        ...     y = layer(x).relu().sum()
        >>> [call.name for call in trace.calls]
        ['aten::linear', 'aten::sum']
    """

    def __init__(
        self,
        *,
        only: str | Sequence[str] = (),
        skip: str | Sequence[str] = (),
        filter: Callable[[_C.TracedCall], object] | None = None,
        capacity: int | None = None,
        backward: bool = False,
        keep_tensors: bool = False,
        lines: bool = True,
    ) -> None:
        only, skip = ([names] if isinstance(names, str) else names for names in (only, skip))
        keeps = None if filter is None else lambda call: bool(filter(call))
        self._recording = _C.Recording(only, skip, keeps, capacity, backward, keep_tensors, lines)
        # One item for each open `with`. A list, because appending to one is atomic.
        self._entries: list[None] = []
        self._calls: tuple[_C.TracedCall, ...] | None = None

    def _enter(self) -> Entered:
        join = _C.TraceJoin()
        join.enter(self._recording)
        self._entries.append(None)
        return WithModuleNames(join)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._calls = None
        self._entries.pop()

    @property
    def calls(self) -> tuple[_C.TracedCall, ...]:
        """The calls that were kept, in the order that they returned."""
        if self._calls is None or self._entries:
            self._calls = tuple(self._recording.snapshot())
        return self._calls

    @property
    def dropped(self) -> int:
        """How many calls `capacity` has pushed out."""
        return self._recording.dropped

    def stop(self) -> None:
        """Ends recording for good, on every thread."""
        self._recording.stop()

    def listing(self) -> str:
        """Returns a line of text for each call, under its scopes.

        A tensor that no recorded call made is introduced as `given`.
        """
        return self._recording.listing()

    def table(self) -> str:
        """Returns the count, time, FLOPs, bytes and peak memory of each operator, as text.

        The slowest comes first. A second table has each module, with those inside it. The time of
        `aleator::backward` includes the backward pass. So do its FLOPs and bytes, unless the trace
        records the calls of that pass too.
        """
        return self._recording.table()

    def chrome_json(self) -> str:
        """Returns a timeline in Chrome's trace format, which Perfetto opens."""
        return self._recording.chrome_json()

    def dot(self) -> str:
        """Returns the calls and their data flow, as Graphviz source.

        A dashed arrow is a write through an alias.
        """
        return self._recording.dot()

    def __str__(self) -> str:
        return self.listing()
