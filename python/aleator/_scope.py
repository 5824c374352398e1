"""C++ scopes under Python's `with`."""

import abc
import threading
from typing import Protocol, Self


class Entered(Protocol):
    def exit(self) -> None: ...


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[Scope, Entered]] = []


_open = _OpenScopes()


class Scope(abc.ABC):
    """May be entered again, and on several threads at once."""

    @abc.abstractmethod
    def _enter(self) -> Entered: ...

    def __enter__(self) -> Self:
        _open.scopes.append((self, self._enter()))
        return self

    def __exit__(self, *error: object) -> None:
        places = [i for i, (scope, _) in enumerate(_open.scopes) if scope is self]
        if not places:
            raise RuntimeError(
                f"{type(self).__name__}: it must be left on the thread that entered it"
            )
        _open.scopes.pop(places[-1])[1].exit()
