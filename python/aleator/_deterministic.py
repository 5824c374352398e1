"""Black boxes, and other ways for dependence to pass through code outside torch."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

from aleator import _C
from aleator._torch_internals import tree_leaves, tree_map, tree_map_only

P = ParamSpec("P")
R = TypeVar("R")


def deterministic(fn: Callable[P, R]) -> Callable[P, R]:
    """Lets a function that cannot take tracked tensors, such as a simulator, take them.

    The function is called once, for all samples. Each tracked argument arrives plain and
    contiguous, with the plates of all the arguments leading, oldest first. Other arguments arrive
    as they are. The results depend on all that the arguments depend on, and have gradients as far
    as the function gives them.

    Args:
        fn: Returns tensors, arrays or numbers, in any nesting of tuples, lists and dicts, with
            those same leading dimensions. It must treat each sample on its own, and must not write
            to its arguments. If it has memory, use `stateful`.

    Returns:
        A function with the arguments of `fn`, whose results are tracked.

    Raises:
        RuntimeError: At a call, if `fn` writes to a tracked argument, or a result lacks the leading
            dimensions.
        TypeError: At a call, if a result is of another type.

    Example:
        >>> @al.deterministic
        ... def simulate(action):
        ...     return torch.tensor([10.0 * a + 1 for a in action.tolist()])
        >>> p = torch.tensor(0.5, requires_grad=True)
        >>> graph = al.Graph()
        >>> action = graph.sample("action", D.Bernoulli(probs=p), al.Enumerate())
        >>> graph.add_cost("cost", simulate(action))
        >>> graph.backward(), p.grad
        (tensor(6.), tensor(10.))
    """
    return _in_black_boxes(fn, _C.BlackBox)


def stateful(fn: Callable[P, R]) -> Callable[P, R]:
    """As `deterministic`, for a function with memory, such as an environment's step.

    Each result also depends on the arguments of every earlier call, and has their plates. Those are
    forgotten once the graph that they came from has taken its gradient or ended. Use one such
    function for all of an environment's methods.

    Args:
        fn: As for `deterministic`.

    Returns:
        A function with the arguments of `fn`, whose results are tracked.

    Raises:
        RuntimeError: At a call, where `deterministic` does; and if an argument has the lanes of
            `Coupled`, or the beams of a search have moved since an earlier call.
        TypeError: At a call, where `deterministic` does.

    Example:
        >>> history = []
        >>> @al.stateful
        ... def step(action):
        ...     history.append(action)
        ...     return torch.stack(history).sum(0)
        >>> graph, coin = al.Graph(particles=4), D.Bernoulli(probs=0.5)
        >>> position = step(graph.sample("first", coin))
        >>> position = step(graph.sample("second", coin))
        >>> al.tags(position)
        ['first', 'second']
    """
    return _in_black_boxes(fn, _C.BlackBox().next_call)


def depends_on(t: Any, *values: torch.Tensor) -> torch.Tensor:
    """Returns a tracked alias of `t` that also depends on all that `values` depend on.

    Use it on a result that was computed from an unwrapped draw, so that the draw is credited with
    the result's cost.

    Args:
        t: A tensor, or anything that `torch.as_tensor` takes. It gains no plates, so `wrap` it
            first.
        *values: The tensors that `t` was computed from. `t` depends on them index by index along
            the plates that it has, and on every index of the others.

    Raises:
        TypeError: If one of `values` is not a tensor.

    Example:
        >>> graph = al.Graph(particles=4)
        >>> action = graph.sample("action", D.Bernoulli(probs=0.5))
        >>> reward = torch.tensor([4 * a for a in al.unwrap(action).tolist()])
        >>> reward = al.depends_on(al.wrap(reward, al.plates(action)), action)
        >>> al.tags(reward)
        ['action']
    """
    if not all(isinstance(value, torch.Tensor) for value in values):
        raise TypeError("depends_on: each value must be a tensor; pass a list as *values")
    return _C.depends_on(t if isinstance(t, torch.Tensor) else torch.as_tensor(t), values)


def _in_black_boxes(fn: Callable[P, R], new_box: Callable[[], _C.BlackBox]) -> Callable[P, R]:
    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        box = new_box()
        for leaf in tree_leaves((args, kwargs)):
            if isinstance(leaf, torch.Tensor):
                box.see(leaf)
        args, kwargs = tree_map_only(torch.Tensor, box.reveal, (args, kwargs))

        def hide(result: Any) -> Any:
            # A number or an array left as it is would carry the dependence away unseen.
            if isinstance(result, numbers.Number) or hasattr(result, "__array__"):
                return box.hide(torch.as_tensor(result))
            if result is not None:
                raise TypeError(
                    f"deterministic: the function returned a {type(result).__name__}, which cannot "
                    "keep plates and tags; return tensors"
                )
            return None

        return tree_map(hide, fn(*args, **kwargs))

    return call
