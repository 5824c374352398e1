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
    """Makes a function that cannot take tracked tensors, such as a simulator, take them.

    `fn` is called once, for all samples. Each tracked argument arrives plain, with the plates of
    all the arguments leading, oldest first; other arguments arrive as they are. It returns tensors,
    in any nesting of tuples, lists and dicts, with those same leading dimensions. It must treat
    each sample on its own, and must not write to its arguments.
    """
    return _in_black_boxes(fn, _C.BlackBox)


def stateful(fn: Callable[P, R]) -> Callable[P, R]:
    """As `deterministic`, for a function with memory, such as an environment's step.

    Each result also depends on the arguments of every earlier call, and has their plates. It
    forgets those once a graph that they came from has taken its gradient or ended.
    """
    return _in_black_boxes(fn, _C.BlackBox().next_call)


def depends_on(t: Any, *values: torch.Tensor) -> torch.Tensor:
    """`t`, depending on all that these values depend on: the way back in after `unwrap`.

    Along a plate that `t` lacks, it depends on every index.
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
