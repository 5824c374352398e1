#!/usr/bin/env bash
# Builds the C++ archive and the wheel in dist/. Run as ./dev package.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
sdk=$(environment sdk)
patchelf=$(environment package)/bin/patchelf
caller=$PWD
cd "$root"
version=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' python/aleator/_versions.py)
pinned_torch=$(sed -n 's/^TORCH = "\(.*\)"/\1/p' python/aleator/_versions.py)

usage() {
  cat <<END
usage: ./dev package [FLAGS]

  --python X.Y       the wheel's Python (default 3.13)
  --torch X.Y.Z      the wheel's torch, which is taken from PyPI (default $pinned_torch)
  --libtorch FOLDER  the archive's libtorch, such as the folder of PyPI's torch (default $pinned_torch)
  --only wheel|archive
  --check            then try each way to install
END
}

# Copies the parts of abseil that the library $1 needs to the folder $2. Not every torch has them.
add_abseil() {
  local name
  for name in $("$patchelf" --print-needed "$1"); do
    [[ $name == libabsl* && ! -e $2/$name ]] || continue
    install -D "$sdk/lib/$name" "$2/$name"
    "$patchelf" --set-rpath "\$ORIGIN" "$2/$name"
    add_abseil "$2/$name" "$2"
  done
}

# Writes the importable package to $1/aleator.
stage_module() {
  ./dev bazel build //python:package
  mkdir -p "$1"
  cp -r python/aleator "$1"
  rm -rf "$1/aleator/__pycache__"
  install .build/bin/python/site/aleator/_C.so "$1/aleator"
  "$patchelf" --set-rpath "\$ORIGIN/abseil:\$ORIGIN/../torch/lib" "$1/aleator/_C.so"
  add_abseil "$1/aleator/_C.so" "$1/aleator/abseil"
}

# Writes the C++ library to $1, for libtorch $2.
stage_library() {
  ./dev bazel build //tools/package:libaleator.so
  install -D .build/bin/tools/package/libaleator.so "$1/lib/libaleator.so"
  "$patchelf" --set-soname libaleator.so "$1/lib/libaleator.so"
  "$patchelf" --set-rpath "\$ORIGIN/aleator:\$ORIGIN" "$1/lib/libaleator.so"
  add_abseil "$1/lib/libaleator.so" "$1/lib/aleator"
  mkdir -p "$1/include/aleator" "$1/lib/cmake/aleator"
  # The public headers, and the private ones that they include.
  PYTHONPATH=tools "$sdk/bin/python" -B -c 'import includes; print(*includes.public_headers(), sep="\n")' |
    xargs cp --parents -t "$1/include/aleator"
  local file
  for file in tools/package/*.cmake; do
    sed "s/@VERSION@/$version/; s/@TORCH_VERSION@/$2/" "$file" >"$1/lib/cmake/aleator/${file##*/}"
  done
}

# Prints the version of the libtorch in the folder $1.
version_of_libtorch() {
  sed -n 's/^#define TORCH_VERSION_\(MAJOR\|MINOR\|PATCH\) //p' \
    "$1/include/torch/headeronly/version.h" "$1/include/torch/csrc/api/include/torch/version.h" \
    2>/dev/null | head -n 3 | paste -s -d . || true
}

build_archive() {
  local libtorch name
  libtorch=$(version_of_libtorch "${ALEATOR_LIBTORCH:-$sdk}")
  [[ -n $libtorch ]] || fail "'${ALEATOR_LIBTORCH:-}' is no libtorch; name a folder with its include/ and lib/"
  name=aleator-$version-libtorch$libtorch-linux-x86_64
  stage_library "$work/$name" "$libtorch"
  tar -C "$work" --owner=0 --group=0 -czf "$work/dist/$name.tar.gz" "$name"
}

# As RHEL's toolsets do, it takes from a new libstdc++, statically, only what the old one lacks.
build_wheel() {
  local bin tools compiler
  bin=$(environment "pypi-$python-$torch")/bin
  tools=$(environment wheel)
  compiler=$tools/bin/x86_64-conda-linux-gnu-g++
  ALEATOR_LINK_LAST="$(environment wheel-runtime)/lib/libstdc++.so.6 $("$compiler" -print-file-name=libstdc++.a)" \
  ALEATOR_BUILD_FOLDER=$cache/pip-build/wheel-$python-$torch PATH=$bin:$PATH CMAKE_PREFIX_PATH=$tools \
  CC=$compiler CXX=$compiler LDSHARED="$compiler -shared" LDCXXSHARED="$compiler -shared" \
    "$bin/python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work" .
  # conda's compiler adds its own folder to the search path. Setting the path overwrites that text;
  # removing it would leave the text in the file.
  "$bin/python" -m zipfile --extract "$work"/*.whl "$work/wheel"
  "$patchelf" --set-rpath "\$ORIGIN/../torch/lib" "$work"/wheel/aleator/_C.*.so
  (cd "$work/wheel" && "$bin/python" -m zipfile --create ../*.whl ./*)
  PATH=$tools/bin:$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
    --exclude 'libtorch*' --exclude 'libc10*' --wheel-dir "$work/dist" "$work"/*.whl
}

python=3.13 torch=$pinned_torch only="" check=""
while (($# > 0)); do
  [[ $1 == --check || $1 == --help || $# -ge 2 ]] || { usage >&2 && exit 2; }
  case $1 in
    --module)
      stage_module "$2"
      exit
      ;;
    --python) python=$2 ;;
    --torch) torch=$2 ;;
    --libtorch) ALEATOR_LIBTORCH=$(cd "$caller" && realpath "$2") && export ALEATOR_LIBTORCH ;;
    --only) only=$2 ;;
    --check) check=yes && shift && continue ;;
    --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift 2
done
[[ $python =~ ^3\.[0-9]+$ && $torch =~ ^[0-9]+\.[0-9]+\.[0-9]+$ && $only =~ ^(wheel|archive)?$ ]] ||
  { usage >&2 && exit 2; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"
[[ $only == wheel ]] || build_archive
[[ $only == archive ]] || build_wheel
rm -rf dist
mv "$work/dist" dist
ls dist/*
[[ -z $check ]] || tools/package/check.sh "$python" "$torch"
