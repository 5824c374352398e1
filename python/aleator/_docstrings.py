"""Gives the compiled module the docstrings of its stubs, which is where editors look for them."""

import ast
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from aleator import _C

Declaration = ast.ClassDef | ast.FunctionDef


def _members(body: list[ast.stmt], owner: object) -> Iterator[tuple[Any, Declaration]]:
    for node in body:
        if isinstance(node, Declaration) and node.name in vars(owner):
            member = vars(owner)[node.name]
            yield member, node
            if isinstance(node, ast.ClassDef):
                yield from _members(node.body, member)


def declarations() -> Iterator[tuple[Any, Declaration]]:
    """Each class, function, method and property, as its owner holds it and as its stub has it."""
    for stub in sorted((Path(__file__).parent / "_C").glob("*.pyi")):
        module = _C.distributions if stub.stem == "distributions" else _C
        yield from _members(ast.parse(stub.read_bytes()).body, module)


def attach() -> None:
    for member, node in declarations():
        text = ast.get_docstring(node)
        function = member.__func__ if isinstance(member, staticmethod) else member
        _C.document(getattr(function, "__wrapped__", function), text or "")
        if text and isinstance(function, type | property | FunctionType):
            function.__doc__ = text
