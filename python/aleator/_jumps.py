"""The way to say that a discontinuity needs no gradient."""

import contextlib
from collections.abc import Iterator

from aleator import _C


@contextlib.contextmanager
def ignore_jumps() -> Iterator[None]:
    """Makes the jumps in a `with` block give no gradient, on purpose.

    A graph neither scores a draw for them nor raises. The same goes for what kinks add to a second
    derivative. Use it where the branches meet, so that nothing jumps after all, or where a bias is
    meant, as for a router's top k. It applies to the thread that enters it.

    Example:
        >>> mean, graph = torch.tensor(9.0, requires_grad=True), al.Graph()
        >>> z = graph.sample("z", D.Normal(mean, 1.0))
        >>> with al.ignore_jumps():
        ...     huber = torch.where(z.abs() < 1, z.square() / 2, z.abs() - 0.5)
        >>> graph.add_cost("huber", huber)
        >>> _ = graph.backward()
        >>> mean.grad
        tensor(1.)
    """
    scope = _C.IgnoreJumps()
    scope.enter()
    try:
        yield
    finally:
        scope.exit()
