"""For each message about installing, a program that returns it."""

import functools
import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from test_messages import each
from test_setup import COMPILER, SETUP

import aleator as al

TAKES_THE_KEYS = """
import torch
import aleator as al

library = torch.library.Library("_", "IMPL")
for key, use in (
    ("DeferredInit", lambda: al.wrap(torch.ones(1))),
    ("CustomRNGKeyId", lambda: al.compile(lambda graph: graph.add_cost("c", 1))()),
):
    library.fallback(torch.library.fallthrough_kernel, key)
    try:
        use()
    except RuntimeError as error:
        print(error)
"""


def build(folder, lacks):
    """What setup.py says beside torch 2.0, with a compiler that lacks a header."""
    (folder / "c++").write_text(COMPILER)
    (folder / "c++").chmod(0o755)
    (folder / "libabsl_strings.so").touch()
    (folder / "torch").mkdir()
    (folder / "torch/__init__.py").write_text("__version__ = '2.0.0'")
    (folder / "torch/utils.py").write_text("cpp_extension = None")
    path = os.pathsep.join([str(folder), *sys.path])
    environment = os.environ | {"CXX": str(folder / "c++"), "LACKS": lacks, "PYTHONPATH": path}
    command = [sys.executable, SETUP, "build"]
    return subprocess.run(
        command, env=environment, cwd=folder, capture_output=True, text=True
    ).stderr


def another_torch(folder):
    with mock.patch.object(torch, "__version__", "2.0.0"), pytest.raises(ImportError) as caught:
        runpy.run_path(str(Path(al.__file__).with_name("_torch_check.py")))
    return str(caught.value)


@functools.cache
def keys_taken():
    return subprocess.check_output([sys.executable, "-c", TAKES_THE_KEYS], text=True)


PROGRAMS = {
    "Run one of these, and then pip again": lambda folder: build(folder, "absl/"),
    "or later, but this is": lambda folder: build(folder, "nothing"),
    "Aleator was built for torch": another_torch,
    "Aleator needs the dispatch key": lambda folder: keys_taken(),
    "another library has taken the dispatch key": lambda folder: keys_taken(),
}


@each(PROGRAMS)
def test_it_says(phrase, program, tmp_path):
    assert phrase in program(tmp_path)
