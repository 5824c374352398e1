"""A compiled step's arguments and results, as tensors and the form around them."""

import collections
import inspect
import numbers
from collections.abc import Callable
from typing import Any

import torch

from aleator import _torch_internals
from aleator._packed import PackedTensor
from aleator._state import is_same

# What stands for each tensor among a form's leaves.
_TENSOR = object()


def _marked(leaf: object) -> object:
    return _TENSOR if isinstance(leaf, torch.Tensor) else leaf


def _traits(tensor: torch.Tensor) -> tuple[Any, ...]:
    return type(tensor), list(vars(tensor).items())


def _children(node: Any) -> list[Any] | None:
    """None for a leaf."""
    parts, tree = _torch_internals.tree_flatten(node, is_leaf=lambda part: part is not node)
    return None if tree.is_leaf() else parts


def put_together(form: Any, tensors: list[Any]) -> Any:
    rest = iter(tensors)
    leaves = [next(rest) if leaf is _TENSOR else leaf for leaf in form[1]]
    return _torch_internals.tree_unflatten(leaves, form[0])


class Call:
    """The arguments of one call, unless they are all plain tensors and none has a keyword."""

    def __init__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._given = arguments, keywords
        leaves, tree = _torch_internals.tree_flatten(self._given)
        self.tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        self.form = tree, list(map(_marked, leaves)), list(map(_traits, self.tensors))
        self._was_changed = False
        # By address: each part of what the model is shown, what that stands for, and its contents.
        self._parts: dict[int, tuple[Any, Any, Any]] = {}

    def shown(self, tensors: list[torch.Tensor]) -> Any:
        """The arguments and keywords for the model, with these in place of the tensors."""
        if all(a is b for a, b in zip(tensors, self.tensors, strict=True)):
            return self._given
        for stand_in, tensor in zip(tensors, self.tensors, strict=True):
            stand_in.__class__ = type(tensor)
            vars(stand_in).update(vars(tensor))
        shown = put_together(self.form, tensors)
        self._pair(shown, self._given)
        return shown

    def pass_changes_on(self) -> None:
        """Does to the caller's containers, and their tensors' attributes, what the model did."""
        parts, self._parts = self._parts, {}

        def callers(value: object) -> object:
            return parts[id(value)][1] if id(value) in parts else value

        for shown, given, contents in parts.values():
            if is_same(self._contents(shown), contents):
                continue
            self._was_changed = True
            source, target = (vars(x) if isinstance(x, torch.Tensor) else x for x in (shown, given))
            target.clear()
            if isinstance(target, dict):
                target.update({key: callers(value) for key, value in source.items()})
            else:
                target.extend(map(callers, source))

    def was_changed(self) -> bool:
        # With no tensor to stand in for, the model was shown the caller's own containers.
        return self._was_changed or not is_same(Call(*self._given).form, self.form)

    def _pair(self, shown: Any, given: Any) -> None:
        if shown is not given:
            self._parts[id(shown)] = shown, given, self._contents(shown)
            for pair in zip(_children(shown) or (), _children(given) or (), strict=True):
                self._pair(*pair)

    @staticmethod
    def _contents(part: Any) -> object:
        """Holding the addresses alone is safe, since `_parts` keeps what they were."""
        entries = vars(part) if isinstance(part, torch.Tensor) else part
        if isinstance(entries, dict):
            return [(key, id(value)) for key, value in entries.items()]
        return list(map(id, entries)) if isinstance(entries, list | collections.deque) else None


def taken_apart(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Call | None, Any]:
    for argument in arguments:
        if type(argument) is not torch.Tensor or argument.__dict__:
            break
    else:
        if not keywords:
            return None, arguments
    call = Call(arguments, keywords)
    return call, call.tensors


def _kept_of(result: object) -> object:
    """Any other object could hold tensors, which a replay would leave stale."""
    if isinstance(result, torch.Tensor):
        is_dense = result.layout == torch.strided and not isinstance(result, PackedTensor)
        return _TENSOR if is_dense else None
    return result if isinstance(result, numbers.Number | str) else None


def reported(result: object) -> tuple[Any, list[torch.Tensor]]:
    """The form of what a model returned, and its tensors."""
    leaves, tree = _torch_internals.tree_flatten(result)
    kept = [_kept_of(leaf) for leaf in leaves]
    return (tree, kept), [leaf for leaf, one in zip(leaves, kept, strict=True) if one is _TENSOR]


def _names_in(tree: object) -> list[str]:
    """For each mark of a tensor, the keys and indices that lead to it, with dots between."""
    return [
        ".".join(map(_torch_internals.name_of_key, path)) or "result"
        for path, leaf in _torch_internals.tree_flatten_with_path(tree)[0]
        if leaf is _TENSOR
    ]


def input_names(model: Callable[..., object], form: Any, count: int) -> list[str]:
    marks = [_TENSOR] * count
    arguments, keywords = (marks, {}) if form is None else put_together(form, marks)
    forward = model.forward if isinstance(model, torch.nn.Module) else model
    bound = inspect.signature(forward).bind_partial(None, *arguments).arguments
    return _names_in({**bound, **keywords})


def result_names(form: Any) -> list[str]:
    return _names_in(_torch_internals.tree_unflatten(form[1], form[0]))


# These run beside the model, and read none of its state.
OWN_CODE = tuple(f.__code__ for f in (Call.shown, Call.pass_changes_on, reported))
