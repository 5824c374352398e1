"""Records of calls."""

from collections.abc import Callable, Sequence

from aleator import _C
from aleator._scope import Entered, Scope


class NamedScope(Scope):
    """Under `with`, names a stretch of code in traces."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _enter(self) -> Entered:
        entry = _C.ScopeEntry()
        entry.enter(self.name)
        return entry


class Trace(Scope):
    """Under `with`, records every call on this thread as the user made it.

    Enter it on other threads too, to record theirs. A call is kept if its name matches one of the
    shell patterns in `only` (or there are none) and none in `skip`, and it then passes `filter`.
    `capacity` keeps only that many of the newest calls. `backward` records backward passes too, and
    `keep_tensors` keeps a copy of every tensor of every call.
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
    ) -> None:
        only, skip = ([names] if isinstance(names, str) else names for names in (only, skip))
        keeps = None if filter is None else lambda call: bool(filter(call))
        self._recording = _C.Recording(only, skip, keeps, capacity, backward, keep_tensors)
        # One item for each open `with`. A list, because appending to one is atomic.
        self._entries: list[None] = []
        self._calls: tuple[_C.TracedCall, ...] | None = None

    def _enter(self) -> Entered:
        join = _C.TraceJoin()
        join.enter(self._recording)
        self._entries.append(None)
        return join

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
        """A line for each call, under its scopes."""
        return self._recording.listing()

    def table(self) -> str:
        """The count and time of each operator, slowest first."""
        return self._recording.table()

    def chrome_json(self) -> str:
        """Chrome's trace format, which Perfetto opens."""
        return self._recording.chrome_json()

    def dot(self) -> str:
        """The calls and their data flow, for Graphviz."""
        return self._recording.dot()

    def __str__(self) -> str:
        return self.listing()
