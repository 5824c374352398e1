"""The base class of handlers."""

import abc

import torch

from aleator import _C


class Handler(abc.ABC):
    """Sees each site of a graph before it is recorded: a draw, a given draw, evidence or a cost.

    Switch one on with `Graph.handle`. A site goes to the innermost handler first, then outwards,
    and last into the graph's record. What a handler itself tells the graph goes only to the
    handlers outside it.

    Example:
        >>> class Halve(al.Handler):
        ...     def handle(self, site):
        ...         if site.kind == "cost":
        ...             site = site.replace(value=site.value / 2)
        ...         return site.run()
        >>> graph = al.Graph()
        >>> with graph.handle(Halve()):
        ...     graph.add_cost("cost", 3.0)
        >>> graph.costs()
        {'cost': tensor(1.5000)}
    """

    __module__ = "aleator"

    only_changes_sites: bool = False
    """Whether the model learns nothing from the handler but what its sites return. Only then may it
    be switched on inside a checkpoint, whose second run shows it no site."""

    @abc.abstractmethod
    def handle(self, site: _C.Site) -> torch.Tensor:
        """Returns what the model gets for a site.

        That is usually the result of `Site.run`, on the site or on a changed copy. Without that
        call nothing is recorded, and no handler outside is asked.

        Args:
            site: It is valid only during this call.
        """

    def finish(self) -> None:  # noqa: B027
        """Is called at the end of the `with` block, unless that raised. It may raise."""

    def plates(self) -> list[_C.Plate]:
        """Returns the plates that it adds to every draw.

        A graph's scope, which draws before it has a site, asks for them.
        """
        return []
