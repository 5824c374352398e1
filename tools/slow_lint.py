"""The checks that need a compiler, on each file that has changed since it last passed.

clang-tidy reads each bundle, and each source file in a bundle must also compile alone.

Usage: slow_lint.py CLANG_TIDY CACHE COMMANDS, in the checkout. A file counts as changed if it, a
project header that it reaches, the checks or the pinned versions have.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from includes import included_by, with_headers

# Headers are most of a file's compile time, so it gets the first of these that it includes anyway,
# precompiled.
COMMON = (
    '"tests/support/checks.h"',
    '"python/bindings.h"',
    '"aleator/stochastic/site.h"',
    '"aleator/dispatch/call.h"',
    '"aleator/stochastic/distributions/internal/family.h"',
    "<ATen/core/Tensor.h>",
)


@dataclass
class Check:
    name: str
    source: Path
    command: list[str]
    settings: set[Path]
    # A header of `COMMON`, and the command that precompiles it.
    precompiled: tuple[str, list[str]] | None = None

    def stamp(self, cache: Path) -> Path:
        digest = hashlib.sha256(self.name.encode() + bytes(self.source))
        pins = {Path(".bazelrc"), *Path("tools/environments").iterdir()}
        for path in sorted(with_headers(self.source) | self.settings | pins):
            digest.update(path.read_bytes())
        return cache / digest.hexdigest()

    def passes(self, cache: Path) -> bool:
        stamp = self.stamp(cache)
        result = subprocess.run(self.command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(f"{result.stdout}{result.stderr}{self.name} failed on {self.source}", flush=True)
            return False
        stamp.touch()
        return True


def tidy(clang_tidy: str, folder: Path, source: Path) -> Check:
    # By name, because a bundle lies among the build's outputs.
    checks = Path("tests/.clang-tidy" if "tests" in source.parts else ".clang-tidy")
    command = [clang_tidy, "--quiet", f"--config-file={checks}", "-p", str(folder), str(source)]
    return Check("clang-tidy", source, command, {Path(".clang-tidy"), checks})


def flags_of(arguments: list[str]) -> list[str]:
    """A compile command without its input and outputs, and with one level of optimisation."""
    files = {i + 1 for i, argument in enumerate(arguments) if argument in ("-c", "-o", "-MF")}
    kept = [a for i, a in enumerate(arguments) if not {i, i + 1} & files and a != "-MD"]
    return [*kept, "-O0", "-U_FORTIFY_SOURCE", "-w"]


def alone(flags: list[str], folder: Path, source: Path) -> Check:
    text = "".join(path.read_text() for path in with_headers(source))
    command = [*flags, "-fsyntax-only", str(source)]
    for index, name in enumerate(COMMON):
        if f"#include {name}" in text:
            header = folder / f"common{index}.h"
            header.write_text(f"#include {name}\n")
            precompiled = name, [*flags, "-x", "c++-header", str(header)]
            command += ["-include", str(header)]
            return Check("compiling alone", source, command, set(), precompiled)
    return Check("compiling alone", source, command, set())


def main() -> int:
    clang_tidy, cache, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((folder / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): flags_of(entry["arguments"]) for entry in entries}
    checks = [tidy(clang_tidy, folder, source) for source in sorted(commands)]
    for bundle, flags in commands.items():
        if bundle.name.endswith("_bundle.cc"):
            checks += [alone(flags, folder, source) for source in included_by(bundle)]
    pending = [check for check in checks if not check.stamp(cache).exists()]
    headers = dict(check.precompiled for check in pending if check.precompiled)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(subprocess.check_call, headers.values()))
        results = list(pool.map(lambda check: check.passes(cache), pending))
    return 0 if checks and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
