"""Builds the Python module against the torch of the environment that it is installed in.

docs/install.md says what that needs. Where pip hides that environment and it has no torch, the
module is built for the pinned torch with ./dev if conda is there, and otherwise for the newest.
"""

import importlib.util
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
VERSIONS = ROOT / "python/aleator/_versions.py"
PINNED_TORCH = runpy.run_path(str(VERSIONS))["TORCH"]
OLDEST_TORCH, NEWEST_TORCH = (2, 11), (2, 16)
PREFIXES = [
    Path(prefix)
    for prefix in dict.fromkeys(
        [*os.environ.get("CMAKE_PREFIX_PATH", "").split(":"), sys.prefix, sys.base_prefix]
    )
    if prefix and prefix != "/usr"
]
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
# After torch's own folders and before the system's.
INCLUDES = [f"-isystem{prefix}/include" for prefix in PREFIXES]


def preprocesses(text: str) -> bool:
    command = [*COMPILER, "-std=c++20", *INCLUDES, "-E", "-x", "c++", "-"]
    return subprocess.run(command, input=text.encode(), capture_output=True).returncode == 0


def abseil_libraries() -> list[Path]:
    """All of them, since their names change between versions. The linker keeps those it needs."""
    names = [f"libabsl_strings{suffix}" for suffix in (".so", ".dylib", ".a")]
    own = [prefix / lib / name for prefix in PREFIXES for lib in ("lib", "lib64") for name in names]
    asks = ([*COMPILER, f"-print-file-name={name}"] for name in names)
    system = [Path(subprocess.check_output(ask, text=True).strip()) for ask in asks]
    for library in (*own, *system):
        if library.exists():
            return sorted(library.parent.resolve().glob(f"libabsl_*{library.suffix}"))
    return []


def link_options() -> list[str]:
    """Links abseil without exporting it, and finds torch beside the installed package."""
    abseil = abseil_libraries()
    libraries = list(map(str, abseil))
    if abseil[0].suffix != ".a":
        libraries.append(f"-Wl,-rpath,{abseil[0].parent}")
    if sys.platform == "darwin":
        exports = "-Wl,-dead_strip_dylibs,-exported_symbol,_PyInit__C"
        return [exports, "-Wl,-rpath,@loader_path/../torch/lib", *libraries]
    exports = "-Wl,--as-needed,--exclude-libs,ALL,-s"
    group = ["-Wl,--start-group", *libraries, "-Wl,--end-group"]
    return [exports, "-Wl,-rpath,$ORIGIN/../torch/lib", *group]


def missing_tools() -> str:
    """Empty if nothing is missing."""
    if not shutil.which(COMPILER[0]) or not preprocesses(
        "#if __GNUC__ < 12 && __clang_major__ < 16\n#error\n#endif\n#include <ranges>\n"
    ):
        missing = [("a C++20 compiler (GCC 12 or Clang 16; set CXX)", "g++", "gcc-c++", "gxx")]
    else:
        missing = []
        if not preprocesses("#include <absl/strings/str_cat.h>\n") or not abseil_libraries():
            missing.append(("abseil", "libabsl-dev", "abseil-cpp-devel", "libabseil"))
        if not preprocesses("#include <nlohmann/json.hpp>\n"):
            missing.append(("nlohmann_json", "nlohmann-json3-dev", "json-devel", "nlohmann_json"))
    if not missing:
        return ""
    names, apt, dnf, conda = zip(*missing, strict=True)
    return (
        f"Aleator needs {' and '.join(names)}. Run one of these, and then pip again:\n"
        f"  apt install {' '.join(apt)}\n  dnf install {' '.join(dnf)}\n"
        f"  conda install -c conda-forge {' '.join(conda)}\n"
        "For a library in a folder of your own, name that in CMAKE_PREFIX_PATH."
    )


def hidden_torch() -> Path | None:
    """The folder with the user's torch, which pip's build isolation takes off the path."""
    plain = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    code = "import importlib.util as u; print(u.find_spec('torch').origin)"
    found = subprocess.run([sys.executable, "-c", code], env=plain, capture_output=True, text=True)
    return Path(found.stdout.strip()).parents[1] if found.returncode == 0 else None


def write_bundles(folder: Path) -> list[str]:
    """As `bundled` in tools/library.bzl."""
    packages = runpy.run_path(str(ROOT / "tools/sources.bzl"))["PACKAGES"]
    parts = [Path(name, apart) for name, folders in packages.items() for apart in ("", *folders)]
    bundles = []
    for part in parts:
        sources = sorted(path.relative_to(ROOT) for path in (ROOT / part).rglob("*.cc"))
        own = [s for s in sources if max(filter(s.is_relative_to, parts)) == part]
        bundle = folder / f"{'_'.join(part.parts)}.cc"
        text = "".join(f'#include "{source}"\n' for source in own)
        if not bundle.exists() or bundle.read_text() != text:
            bundle.write_text(text)
        bundles.append(str(bundle))
    return bundles


def write_portable_text(folder: Path) -> str:
    """As `portable_text_source` in dispatch/kernels/BUILD."""
    names = "vectors", "functions", "counter", "runtime"
    text = "".join((ROOT / f"dispatch/kernels/internal/{name}.h").read_text() for name in names)
    source = folder / "portable_text.cc"
    function = f'const char* portable_text() {{ return R"text({text})text"; }}'
    source.write_text(f"namespace aleator::internal {{ {function} }}")
    return str(source)


def against_installed_torch() -> dict[str, Any]:
    import torch
    from torch.utils import cpp_extension

    version = torch.__version__.partition("+")[0]
    if tuple(map(int, version.split(".")[:2])) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        sys.exit(f"Aleator needs torch {oldest} or later, but this is {version}; upgrade torch")

    class Build(cpp_extension.BuildExtension):
        def run(self) -> None:
            folder = Path(self.build_temp).resolve() / "bundles"
            folder.mkdir(parents=True, exist_ok=True)
            # Headers are included as aleator/<package>/<file>.
            (folder / "aleator").unlink(missing_ok=True)
            (folder / "aleator").symlink_to(ROOT)
            self.extensions[0].sources = [*write_bundles(folder), write_portable_text(folder)]
            self.extensions[0].extra_compile_args += [
                *(f"-iquote{path}" for path in (folder, ROOT)),
                *(f"-ffile-prefix-map={path}=." for path in (*PREFIXES, ROOT, folder)),
            ]
            super().run()
            built_for = re.sub("(?m)^TORCH = .*", f'TORCH = "{version}"', VERSIONS.read_text())
            Path(self.build_lib, "aleator", VERSIONS.name).write_text(built_for)

    module = cpp_extension.CppExtension(
        "aleator._C",
        [],
        define_macros=[("AT_PER_OPERATOR_HEADERS", None), ("NDEBUG", None)],
        extra_compile_args=[
            *("-std=c++20", "-O2", "-g0", "-w", "-fvisibility=hidden", "-fno-plt"),
            *INCLUDES,
            # Last, so that they can override ours.
            *shlex.split(os.environ.get("CXXFLAGS", "")),
        ],
        extra_link_args=[*link_options(), *shlex.split(os.environ.get("ALEATOR_LINK_LAST", ""))],
    )
    return {
        "ext_modules": [module],
        "cmdclass": {"build_ext": Build},
        "install_requires": [f"torch=={version}"],
    }


class BuildWithBazel(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        dev, target = ROOT / "dev", Path(self.build_lib).resolve()
        try:
            subprocess.run([dev, "package", "--module", target], check=True)
        finally:
            subprocess.run([dev, "bazel", "shutdown"], check=False)


def options() -> dict[str, Any]:
    visible = importlib.util.find_spec("torch") is not None
    hidden = None if visible else hidden_torch()
    missing = missing_tools()
    if hidden is not None:
        sys.path.append(str(hidden))
    if (visible or hidden) and not missing:
        return against_installed_torch()
    has_conda = any(map(shutil.which, ("micromamba", "mamba", "conda")))
    keeps_torch = hidden is None or any(hidden.glob(f"torch-{PINNED_TORCH}[.+]*"))
    if not visible and keeps_torch and has_conda and sys.version_info[:2] == (3, 13):
        return {
            "ext_modules": [Extension("aleator._C", [])],
            "cmdclass": {"build_ext": BuildWithBazel},
            "install_requires": [f"torch=={PINNED_TORCH}"],
        }
    if missing:
        sys.exit(missing)
    # pip installs these, and runs this file again.
    return {"setup_requires": ["torch>={}.{},<={}.{}.99".format(*OLDEST_TORCH, *NEWEST_TORCH)]}


with tempfile.TemporaryDirectory() as scratch:
    base = os.environ.get("ALEATOR_BUILD_FOLDER", scratch)
    setup(options={"build": {"build_base": base}, "egg_info": {"egg_base": scratch}}, **options())
