"""What a piece of Python code can read, from its bytecode."""

import collections
import dataclasses
import dis
import enum
import functools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple


class Extent(enum.Enum):
    """How much the code can read of the object at the end of a path."""

    LENGTH = enum.auto()
    # Its items, and any attribute that some code takes from an unknown object.
    WHOLE = enum.auto()
    # All its attributes too, since their names are computed.
    ATTRIBUTES = enum.auto()


class Path(NamedTuple):
    """Such as `self.settings.beta`."""

    root: str
    # Of attributes; or of keys, each after a "[".
    names: tuple[str, ...]
    extent: Extent


@dataclasses.dataclass
class Reads:
    from_variables: set[Path] = dataclasses.field(default_factory=set)
    from_globals: set[Path] = dataclasses.field(default_factory=set)
    # Variables that may hold values which show neither as the code starts nor as it ends.
    unsettled: set[str] = dataclasses.field(default_factory=set)
    # Attributes of objects that no path leads to; and those that are only called.
    attributes: set[str] = dataclasses.field(default_factory=set)
    methods: set[str] = dataclasses.field(default_factory=set)
    # The last names of paths, where the code does nothing but call them.
    only_called: set[str] = dataclasses.field(default_factory=set)
    # With leading dots where an import is relative.
    imports: set[str] = dataclasses.field(default_factory=set)
    computes_global_names: bool = False


class _Token(NamedTuple):
    kind: str
    value: Any = None
    offset: int = 0


_OTHER = _Token("other")
_SILENT = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL")
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")


def _tokens(code: types.CodeType) -> Iterator[_Token]:
    """One vocabulary for all versions of Python. What it does not know only ends a path."""
    for instruction in dis.get_instructions(code):
        op, value, offset = instruction.opname, instruction.argval, instruction.offset
        if instruction.is_jump_target:
            yield _OTHER
        # One instruction may do two of these.
        if verbs := re.findall(r"(LOAD|STORE|DELETE)_(?:FAST|DEREF|CLOSURE)", op):
            for verb, name in zip(verbs, value if len(verbs) > 1 else (value,), strict=True):
                is_load = verb == "LOAD" and "CLEAR" not in op
                yield _Token("variable" if is_load else "store", name, offset)
        elif op.endswith(("_GLOBAL", "_GLOBALS")) or op == "LOAD_NAME":
            yield _Token("global", value)
            if not op.startswith("LOAD"):
                yield _OTHER
        elif op in ("LOAD_ATTR", "LOAD_METHOD"):
            is_called = sys.version_info >= (3, 12) and (instruction.arg or 0) % 2 == 1
            yield _Token("method" if is_called or op == "LOAD_METHOD" else "attribute", value)
        elif op in ("STORE_ATTR", "DELETE_ATTR"):
            yield from (_Token("attribute", value), _OTHER)
        elif op in ("LOAD_SUPER_ATTR", "IMPORT_FROM"):
            yield from (_OTHER, _Token("attribute", value))
        elif op in ("LOAD_CONST", "LOAD_SMALL_INT"):
            yield _Token("constant", value)
        elif op == "MATCH_CLASS":
            yield _Token("match")
        elif op == "IMPORT_NAME":
            yield _Token("import", value)
        elif op.endswith("_SUBSCR") or (op == "BINARY_OP" and instruction.argrepr == "[]"):
            yield _Token("subscript")
        elif op in ("CALL", "CONTAINS_OP"):
            yield _Token(op.lower(), value)
        elif "JUMP_BACKWARD" in op:
            yield _Token("loop", value, offset)
        elif op not in _SILENT:
            yield _OTHER


def _is_name(token: _Token) -> bool:
    return token.kind == "constant" and isinstance(token.value, str)


def _is_whole_argument(tokens: list[_Token], place: int) -> bool:
    """Whether they start with a string that is a call's argument at `place`, and nearly last."""
    name, second, third = tokens[:3]
    ends = (second.kind, second.value) == ("call", place + 1)
    is_simple = second.kind in ("constant", "variable", "global")
    return _is_name(name) and (
        ends or (is_simple and (third.kind, third.value) == ("call", place + 2))
    )


def _key_of(before: _Token, after: list[_Token]) -> str | None:
    """The "x" of `"x" in d`, `d["x"]` or `d.get("x")`, given what stands around `d`."""
    if _is_name(before) and after[0].kind == "contains_op":
        return str(before.value)
    if _is_name(after[0]) and after[1].kind == "subscript":
        return str(after[0].value)
    is_get = after[0].kind == "method" and after[0].value in ("get", "pop", "setdefault")
    return str(after[1].value) if is_get and _is_whole_argument(after[1:], 0) else None


def _path_at(tokens: list[_Token], start: int) -> tuple[Path, int]:
    """The path that begins there, and where it ends."""
    end, names = start + 1, list[str]()
    while names[-1:] != ["__dict__"]:
        kinds = [token.kind for token in tokens[end : end + 2]]
        if kinds[0] in ("attribute", "method"):
            names.append(tokens[end].value)
        elif _is_name(tokens[end]) and kinds[1] == "subscript":
            names.append("[" + tokens[end].value)
            end += 1
        else:
            break
        end += 1
    before, after, extent = tokens[start - 1], tokens[end : end + 5], Extent.WHOLE
    called = before.value if before.kind == "global" else None
    if names[-1:] == ["__dict__"] or (called == "vars" and after[0].kind == "call"):
        if called == "vars":
            before, after = tokens[start - 2], after[1:]
        names = [name for name in names if name != "__dict__"]
        key = _key_of(before, after)
        names, extent = (names, Extent.ATTRIBUTES) if key is None else ([*names, key], extent)
    elif called in _BY_NAME:
        if _is_whole_argument(after, 1):
            names.append(after[0].value)
        else:
            extent = Extent.ATTRIBUTES
    elif called == "len" and after[0].kind == "call":
        extent = Extent.LENGTH
    return Path(tokens[start].value, tuple(names), extent), end


@functools.lru_cache(maxsize=4096)
def reads_of(code: types.CodeType) -> Reads:
    reads, tokens = Reads(), [_OTHER] * 3 + list(_tokens(code)) + [_OTHER] * 6
    place = 0
    while place < len(tokens):
        kind, value, _ = tokens[place]
        if kind in ("variable", "global"):
            path, end = _path_at(tokens, place)
            (reads.from_variables if kind == "variable" else reads.from_globals).add(path)
            if (kind, value) == ("global", "globals"):
                key = _key_of(tokens[place - 1], tokens[place + 2 : place + 6])
                reads.computes_global_names |= key is None
                reads.from_globals.add(Path(key or value, (), Extent.WHOLE))
            place = end
            continue
        if kind in ("attribute", "method"):
            (reads.attributes if kind == "attribute" else reads.methods).add(value)
        elif kind == "import":
            reads.imports.add("." * (tokens[place - 2].value or 0) + value)
        elif kind == "match":
            reads.attributes.update(("__match_args__", *(tokens[place - 1].value or ())))
        place += 1

    # The object whose attribute is named by a string need not be at the end of a path.
    texts, names = [token.value for token in tokens if _is_name(token)], set(code.co_names)
    if names & {"getattr", "attrgetter", "methodcaller"}:
        reads.attributes.update(name for text in texts for name in text.split("."))
    if names & {"format", "format_map"}:
        reads.attributes.update(name for text in texts for name in re.findall(r"\.(\w+)", text))
    if "import_module" in names:
        reads.imports.update(text for text in texts if not text.startswith("."))
    if names & {"__getattribute__", "dir"}:
        reads.from_variables |= {p._replace(extent=Extent.ATTRIBUTES) for p in reads.from_variables}
        reads.from_variables.add(
            Path(code.co_varnames[0] if code.co_argcount else "", (), Extent.ATTRIBUTES)
        )
    named = {kind: {t.value for t in tokens if t.kind == kind} for kind in ("method", "attribute")}
    reads.only_called = named["method"] - named["attribute"]
    loops = [(token.value, token.offset) for token in tokens if token.kind == "loop"]
    stores: collections.Counter[str] = collections.Counter()
    for kind, name, offset in tokens:
        if kind == "store":
            stores[name] += 1 + any(first <= offset <= last for first, last in loops)
    reads.unsettled = {name for name, count in stores.items() if count > 1}
    return reads
