"""The project's #include graph. Run in the checkout, it fails if the library's has a cycle.

A header and the source file of the same name count as one unit.
"""

import graphlib
import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^#include "(?:aleator/)?(.+)"', re.MULTILINE)
LIBRARY = ("dispatch", "wrapper", "stochastic")
PRIVATE = {"internal", "interface"}


def included_by(file: Path) -> list[Path]:
    return [Path(name) for name in INCLUDE.findall(file.read_text())]


def with_headers(source: Path) -> set[Path]:
    found = {source}
    pending = [source]
    while pending:
        included = set(included_by(pending.pop()))
        pending += included - found
        found |= included
    return found


def library_files() -> list[Path]:
    return [file for top in LIBRARY for kind in ("*.h", "*.cc") for file in Path(top).rglob(kind)]


def public_headers() -> list[Path]:
    """With the private headers that they need."""
    roots = [f for f in library_files() if f.suffix == ".h" and not PRIVATE & set(f.parts)]
    return sorted(set().union(*map(with_headers, [Path("aleator.h"), *roots])))


def main() -> int:
    units: dict[Path, set[Path]] = {}
    for file in library_files():
        unit = file.with_suffix("")
        needs = {header.with_suffix("") for header in included_by(file)}
        units.setdefault(unit, set()).update(needs - {unit})
    try:
        graphlib.TopologicalSorter(units).prepare()
    except graphlib.CycleError as error:
        print("include cycle:", " <- ".join(map(str, error.args[1])))
        return 1
    return 0 if units else 1


if __name__ == "__main__":
    sys.exit(main())
