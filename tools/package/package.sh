#!/usr/bin/env bash
# Builds the C++ archive and the wheel in dist/. Run as ./dev package.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
sdk=$(environment sdk)
patchelf=$(environment package)/bin/patchelf
cd "$root"
version=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' python/aleator/_versions.py)
torch_version=$(sed -n 's/^TORCH = "\(.*\)"/\1/p' python/aleator/_versions.py)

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
    sed "s/@VERSION@/$version/; s/@TORCH_VERSION@/$torch_version/" "$file" >"$1/lib/cmake/aleator/${file##*/}"
  done
}

case ${1:-} in
  --module) stage_module "$2" ;;
  --check | "")
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    name=aleator-$version-libtorch$torch_version-linux-x86_64
    stage_library "$work/$name"
    tar -C "$work" --owner=0 --group=0 -czf "$work/$name.tar.gz" "$name"
    "$sdk/bin/python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work" .
    rm -rf dist
    mkdir dist
    mv "$work"/*.tar.gz "$work"/*.whl dist
    ls dist/*
    [[ -z ${1:-} ]] || tools/package/check.sh
    ;;
  *) fail "usage: ./dev package [--check]" ;;
esac
