"""Runs clang-tidy on each source file that has changed since it last passed.

Usage: tidy.py CLANG_TIDY CACHE COMMANDS, in the checkout. A file counts as changed if it, a project
header that it reaches, the checks or the pinned versions have.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

INCLUDE = re.compile(r'^#include "(?:aleator/)?(.+)"', re.MULTILINE)


def with_headers(source: Path) -> set[Path]:
    found = {source}
    pending = [source]
    while pending:
        included = {Path(name) for name in INCLUDE.findall(pending.pop().read_text())}
        pending += included - found
        found |= included
    return found


def passes(clang_tidy: str, cache: Path, commands: Path, source: Path) -> bool:
    settings = {Path(".clang-tidy"), Path(".bazelrc"), *Path("tools/environments").iterdir()}
    # By name, because a bundle lies among the build's outputs.
    checks = Path("tests/.clang-tidy" if "tests" in source.parts else ".clang-tidy")
    settings.add(checks)
    digest = hashlib.sha256(bytes(source))
    for path in sorted(with_headers(source) | settings):
        digest.update(path.read_bytes())
    stamp = cache / digest.hexdigest()
    if stamp.exists():
        return True
    command = [clang_tidy, "--quiet", f"--config-file={checks}", "-p", str(commands), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{result.stdout}{result.stderr}clang-tidy failed on {source}", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    clang_tidy, cache, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    cache.mkdir(parents=True, exist_ok=True)
    commands = json.loads((folder / "compile_commands.json").read_text())
    sources = sorted({Path(command["file"]) for command in commands})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, clang_tidy, cache, folder), sources))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
