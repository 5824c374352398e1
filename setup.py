"""Lets pip build the module with ./dev, which needs micromamba, mamba or conda."""

import subprocess
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DEV = Path(__file__).resolve().parent / "dev"


class BuildWithBazel(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        try:
            subprocess.run([DEV, "package", "--module", Path(self.build_lib).resolve()], check=True)
        finally:
            subprocess.run([DEV, "bazel", "shutdown"], check=False)


with tempfile.TemporaryDirectory() as scratch:
    setup(
        packages=[],
        ext_modules=[Extension("aleator._C", [])],
        cmdclass={"build_ext": BuildWithBazel},
        options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
    )
