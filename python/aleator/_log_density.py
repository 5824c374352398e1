"""A model as a function of one real vector, for samplers and optimisers."""

from collections.abc import Callable
from typing import Any

import torch

from aleator import _C
from aleator._compile import compile


class LogDensity:
    """The log joint density of a model's continuous draws and its evidence, at a flat vector.

    Each draw is the image of its part of the vector under a map onto its support, whose Jacobian
    the density includes. Finite draws are summed out, and plates of data are summed. It is
    compiled, as by `compile`, and adds to no tensor's `.grad`. Threads may call it at once.

    Args:
        model: Called as `model(graph, *inputs, **keywords)`, first to find its draws. It gives its
            evidence by `observe`, `factor` or `condition`.
        *inputs: The model's arguments after the graph.
        **keywords: The model's keyword arguments.

    Raises:
        TypeError: If `model` is not callable.
        RuntimeError: If the model adds a cost, a loss or a given draw; if a draw is neither finite
            nor has such a map, or is made for each index of a minibatch; if the model is
            random, or reads a draw as a number; or if its parameters are invalid at every point
            that is tried.

    Example:
        >>> def model(graph, count):
        ...     rate = graph.sample("rate", D.Exponential(1.0))
        ...     graph.observe("count", D.Poisson(rate), count)
        >>> density = al.LogDensity(model, torch.tensor(0.0))
        >>> density(torch.zeros(density.dimension))
        (tensor(-2.), tensor([-1.]))
        >>> density.constrain(torch.zeros(1))
        {'rate': tensor(1.)}
    """

    __module__ = "aleator"

    def __init__(self, model: Callable[..., object], /, *inputs: Any, **keywords: Any) -> None:
        if not callable(model):
            raise TypeError(f"LogDensity: model must be callable, but is a {type(model).__name__}")

        def run(graph: _C.Graph) -> None:
            model(graph, *inputs, **keywords)

        vector = _C.Unconstrained(run)

        def evaluate(graph: _C.Graph, *tensors: torch.Tensor) -> None:
            vector.evaluate(graph, run, tensors)

        self._run, self._vector, self._step = run, vector, compile(evaluate)

    @property
    def dimension(self) -> int:
        """The length of the vector. It holds the draws in the order in which they are made."""
        return self._vector.dimension()

    @property
    def why_uncompiled(self) -> str:
        """Why the last call could not be compiled; empty if it could."""
        return self._step.why_uncompiled

    def __call__(self, u: Any) -> tuple[Any, Any]:
        """Returns the log-density at `u`, and its gradient.

        Where a distribution's parameter is invalid, or the density is 0 or NaN, those are `-inf`
        and zeros. Any `ValueError` from the model counts as an invalid parameter.

        Args:
            u: A vector of `dimension` numbers. For a tensor, the results are tensors of its dtype,
                and autograd can take the log-density's first derivative. For a NumPy array or a
                list, they are a float and an array, as nutpie and SciPy take them.

        Raises:
            RuntimeError: If `u` has another shape, or the model makes other draws than at first.
        """
        return self._vector.call(u, self._step)

    def constrain(self, u: Any) -> dict[str, Any]:
        """Returns the value of each continuous draw at `u`, by name.

        Each is a plain tensor whose leading dimensions are the draw's plates of data; or for a name
        that repeats, a list of them.

        Args:
            u: A tensor, a NumPy array or a list that ends in `dimension`. Its leading dimensions,
                such as a sampler's chains and draws, come first in each value.

        Raises:
            RuntimeError: If `u` has another shape, or a parameter is invalid there.
        """
        if not isinstance(u, torch.Tensor):
            u = torch.tensor(u.__array__() if hasattr(u, "__array__") else u, dtype=torch.float64)
        return self._vector.constrain(self._run, u)

    def __reduce__(self) -> Any:
        raise TypeError(
            "LogDensity: it is compiled, so it cannot be copied or pickled; make one for each use"
        )
