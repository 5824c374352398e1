"""Says which argument of a compiled function is wrong, in the words of its stub."""

import ast
import builtins
import numbers
import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from aleator import _C

# What pybind11 takes for these.
_KINDS: dict[str, Any] = {"float": numbers.Real | torch.Tensor, "bool": numbers.Real | None}


def _fits(value: object, annotation: ast.expr | None) -> bool:
    """True where it cannot tell."""
    match annotation:
        case ast.BinOp(left, _, right):
            return _fits(value, left) or _fits(value, right)
        case ast.Constant(None):
            return value is None
        case ast.Subscript(ast.Name("Sequence" | "list" | "Iterable"), item):
            is_list = isinstance(value, list | tuple)
            return all(_fits(one, item) for one in value) if is_list else _is_iterable(value)  # type: ignore[attr-defined]
        case ast.Subscript(ast.Name("Callable"), _):
            return callable(value)
        case ast.Subscript(ast.Name("Mapping" | "dict"), _):
            return hasattr(value, "items")
        case ast.Name("int"):
            return hasattr(value, "__index__") and -(2**63) <= _as_int(value) < 2**63
        case ast.Name(name) | ast.Attribute(_, name):
            places = (_C.distributions, _C, builtins, torch)
            kind = next((vars(place)[name] for place in places if name in vars(place)), None)
            return not isinstance(kind, type) or isinstance(value, _KINDS.get(name, kind))
    return True


def _is_iterable(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | torch.Tensor)


def _as_int(value: Any) -> float:
    try:
        return operator.index(value)
    except (TypeError, RuntimeError):
        return float("inf")


def _shown(value: object) -> str:
    is_short = isinstance(value, str | numbers.Real | None) and len(repr(value)) < 40
    return repr(value) if is_short else f"a {type(value).__name__}"


def _problem(taken: ast.arguments, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    positional = [*taken.posonlyargs, *taken.args]
    by_name = {one.arg: one for one in (*positional, *taken.kwonlyargs)}
    given = dict(zip((one.arg for one in positional), args, strict=False))
    if len(args) > len(positional) and not taken.vararg:
        return "it got too many positional arguments"
    for name in kwargs:
        if name in given or name not in by_name:
            return f"it got {name} twice" if name in given else f"it has no argument {name}"
    given |= kwargs
    for name, value in given.items():
        if not _fits(value, annotation := by_name[name].annotation):
            return (
                f"{name} must be {annotation and ast.unparse(annotation)}, but is {_shown(value)}"
            )
    for one in positional[: len(positional) - len(taken.defaults)]:
        if one.arg not in given:
            return f"{one.arg} is missing"
    shown = ", ".join(_shown(value) for name, value in given.items() if name != "self")
    return f"it cannot take ({shown})"


def explain(
    stub: Path, line: int, name: str, error: TypeError, args: Any, kwargs: dict[str, Any]
) -> None:
    """Raises in place of pybind11's error, for the function that is declared at that line."""
    if not str(error).partition("(): ")[2].startswith("incompatible "):
        return
    nodes = ast.walk(ast.parse(stub.read_bytes()))
    taken = next(n for n in nodes if isinstance(n, ast.FunctionDef) and n.lineno == line).args
    signature = ast.unparse(taken).removeprefix("self").removeprefix(", ")
    raise TypeError(f"{name}: {_problem(taken, args, kwargs)}; call it as {name}({signature})")
