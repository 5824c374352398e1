"""Turns Bazel's compile actions, on standard input, into compile_commands.json.

Usage: compile_commands.py CHECKOUT SDK OUTPUT_FOLDER. Run it as ./dev compile_commands.
"""

import json
import sys
from pathlib import Path

GCC_ONLY = {
    "-fno-canonical-system-headers",
    "-Wno-maybe-uninitialized",
    "-Wno-dangling-reference",
    "-Wno-subobject-linkage",
}


def entry(arguments: list[str], checkout: Path, sdk: Path) -> dict[str, object]:
    """One compile action, with paths that hold in the checkout and flags that clang knows."""
    moved = [
        argument.replace("bazel-out/", ".build/out/").replace("external/sdk", str(sdk))
        for argument in arguments
        if argument not in GCC_ONLY
    ]
    moved.insert(1, f"--sysroot={sdk}/x86_64-conda-linux-gnu/sysroot")
    return {"directory": str(checkout), "file": moved[moved.index("-c") + 1], "arguments": moved}


def main() -> None:
    checkout, sdk, output = map(Path, sys.argv[1:])
    actions = json.load(sys.stdin)["actions"]
    entries = [entry(action["arguments"], checkout, sdk) for action in actions]
    (output / "compile_commands.json").write_text(json.dumps(entries, indent=1))


if __name__ == "__main__":
    main()
