"""The checks that need a compiler, on each file that has changed since it last passed.

clang-tidy reads each bundle, and each source file in a bundle must also compile alone.

Usage: slow_lint.py CLANG CLANG_TIDY CACHE COMMANDS, in the checkout. A file counts as changed if
it, a project header that it reaches, the checks or the pinned versions have.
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

CALL = '"aleator/dispatch/call.h"'
ESTIMATOR = '"aleator/stochastic/estimator.h"'
NUMERICS = '"aleator/stochastic/distributions/internal/numerics.h"'
DISPATCHER = "<ATen/core/dispatch/Dispatcher.h>"
HASH_MAP = "<absl/container/flat_hash_map.h>"
# Headers are most of a file's compile time, so it gets the first of these groups that it includes
# in full anyway, precompiled.
COMMON = (
    ('"tests/support/checks.h"',),
    ('"python/bindings.h"',),
    (CALL, NUMERICS, HASH_MAP),
    (ESTIMATOR, NUMERICS),
    (NUMERICS,),
    (CALL, DISPATCHER, HASH_MAP),
    (CALL, HASH_MAP),
    (CALL, DISPATCHER),
    (CALL,),
    ("<ATen/core/Tensor.h>",),
)


@dataclass
class Check:
    name: str
    source: Path
    command: list[str]
    settings: set[Path]
    # The header for a group of `COMMON`, and the command that precompiles it.
    precompiled: tuple[Path, list[str]] | None = None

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


def flags_of(clang: str, arguments: list[str]) -> list[str]:
    """GCC's command without its input and outputs, and with one level of optimisation.

    It is given to Clang, which is several times faster with a precompiled header.
    """
    gcc = Path(arguments[0])
    toolchain = f"--gcc-toolchain={gcc.parents[1]}", f"--target={gcc.name.removesuffix('-gcc')}"
    files = {i + 1 for i, argument in enumerate(arguments) if argument in ("-c", "-o", "-MF")}
    kept = [a for i, a in enumerate(arguments) if not {i, i + 1} & files and a != "-MD"]
    return [clang, *toolchain, *kept[1:], "-O0", "-U_FORTIFY_SOURCE", "-w"]


def alone(flags: list[str], folder: Path, source: Path) -> Check:
    text = "".join(path.read_text() for path in with_headers(source))
    command = [*flags, "-fsyntax-only", str(source)]
    for index, group in enumerate(COMMON):
        lines = [f"#include {name}" for name in group]
        if all(line in text for line in lines):
            header = folder / f"common{index}.h"
            header.write_text("\n".join(lines))
            made = f"{header}.pch"
            options = "-fpch-instantiate-templates", "-x", "c++-header", str(header), "-o", made
            precompiled = header, [*flags, *options]
            command += ["-include-pch", made]
            return Check("compiling alone", source, command, set(), precompiled)
    return Check("compiling alone", source, command, set())


def main() -> int:
    clang, clang_tidy = sys.argv[1:3]
    cache, folder = map(Path, sys.argv[3:])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((folder / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): flags_of(clang, entry["arguments"]) for entry in entries}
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
