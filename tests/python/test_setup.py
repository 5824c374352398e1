"""What setup.py says when it cannot build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "setup.py"
# A compiler that finds every header but those named in $LACKS.
COMPILER = """#!/bin/sh
case $* in
  -print-file-name*) echo "$(dirname "$0")/libabsl_strings.so" ;;
  *-E*) ! grep -q -e "$LACKS" ;;
  *) echo compiled >&2 ;;
esac
"""


@pytest.mark.parametrize(
    ("lacks", "named", "others"),
    [
        ("absl/", "apt install libabsl-dev", "json"),
        ("nlohmann/", "apt install nlohmann-json3-dev", "absl"),
        ("<ranges>", "C++20 compiler", "absl"),
    ],
)
def test_it_names_what_is_missing_before_it_compiles(lacks, named, others, tmp_path):
    (tmp_path / "c++").write_text(COMPILER)
    (tmp_path / "c++").chmod(0o755)
    (tmp_path / "libabsl_strings.so").touch()
    environment = os.environ | {"CXX": str(tmp_path / "c++"), "LACKS": lacks}
    command = [sys.executable, SETUP, "build"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and named in done.stderr
    assert others not in done.stderr and "compiled" not in done.stderr
