"""Checks the stubs against the compiled module. Its argument is the folder that has mypy."""

import ast
import importlib
import sys
from pathlib import Path
from types import ModuleType

from aleator import _C


def declared_names(stub: Path) -> list[str]:
    names = []
    for node in ast.parse(stub.read_bytes()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.append(node.name)
        elif isinstance(node, ast.AnnAssign):
            names.append(ast.unparse(node.target))
    return names


def main() -> int:
    # The stubs are split by subject, and stubtest wants a module for each.
    for stub in (Path(__file__).parents[1] / "python/aleator/_C").glob("_[!_]*.pyi"):
        part = ModuleType(f"aleator._C.{stub.stem}")
        vars(part).update({n: vars(_C)[n] for n in declared_names(stub) if n in vars(_C)})
        sys.modules[part.__name__] = part
    # This must be the Python that the module was built for, which has no mypy of its own.
    sys.path.append(sys.argv[1])
    stubtest = importlib.import_module("mypy.stubtest")
    options = ["--concise", "--mypy-config-file=pyproject.toml", "aleator._C"]
    return int(stubtest.test_stubs(stubtest.parse_options(options)))


if __name__ == "__main__":
    sys.exit(main())
