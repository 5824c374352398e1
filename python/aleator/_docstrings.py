"""Gives the compiled module the docstrings of its stubs, which is where editors look for them."""

import ast
import functools
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from aleator import _C
from aleator._wrong_arguments import explain

Declaration = ast.ClassDef | ast.FunctionDef


def _members(body: list[ast.stmt], owner: Any) -> Iterator[tuple[Any, Declaration, Any]]:
    for node in body:
        if isinstance(node, Declaration) and node.name in vars(owner):
            member = vars(owner)[node.name]
            yield member, node, owner
            if isinstance(node, ast.ClassDef):
                yield from _members(node.body, member)


def _declared() -> Iterator[tuple[Any, Declaration, Any, Path]]:
    for stub in sorted((Path(__file__).parent / "_C").glob("*.pyi")):
        module = _C.distributions if stub.stem == "distributions" else _C
        for member, node, owner in _members(ast.parse(stub.read_bytes()).body, module):
            yield member, node, owner, stub


def declarations() -> Iterator[tuple[Any, Declaration]]:
    """Each class, function, method and property, as its owner holds it and as its stub has it."""
    return ((member, node) for member, node, _, _ in _declared())


def attach() -> None:
    for member, node, owner, stub in _declared():
        text = ast.get_docstring(node)
        function = member.__func__ if isinstance(member, staticmethod) else member
        compiled = getattr(function, "__wrapped__", function)
        _C.document(compiled, text or "")
        name = owner.__name__ if node.name == "__init__" else node.name
        _C.explain_with(compiled, functools.partial(explain, stub, node.lineno, name))
        if text and isinstance(function, type | property | FunctionType):
            function.__doc__ = text
