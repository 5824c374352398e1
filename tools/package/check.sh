#!/usr/bin/env bash
# Outside the checkout, trains a small model through each way to install what is in dist/, for
# Python $1 and torch $2. Run as ./dev package --check. Those that use git take the last commit.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
sdk=$(environment sdk)
tools=$(environment package)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cp -r "$root"/examples/install/* "$work"
cp "$root/examples/tutorial.cc" "$work/cmake"
cp "$root/examples/tutorial.cc" "$work/bazel"
url=file://${root// /%20}
cd "$work"

# Runs the other arguments, which must say $1, and exit with 0 or as a program that gives up does.
says() {
  local output status=0
  output=$("${@:2}" 2>&1) || status=$?
  [[ $output == *"$1"* && $status -le 1 ]] || fail "'${*:2}' did not say '$1', but: $output"
}

names_no_build_path() {
  ! grep -rlF -e "$cache" -e "$root" "$1" || fail "these files name the folder that they were built in"
}

configure() {
  "$tools/bin/cmake" -S cmake -B "$1" -G Ninja -DCMAKE_MAKE_PROGRAM="$tools/bin/ninja" \
    -DCMAKE_CXX_COMPILER="$sdk/bin/x86_64-conda-linux-gnu-g++" -DCMAKE_PREFIX_PATH="$work/archive;$2"
}

check_archive() {
  echo "check: CMake"
  mkdir archive
  tar -C archive --strip-components=1 -xf "$1"
  names_no_build_path archive
  says "Build files have been written" configure build "${ALEATOR_LIBTORCH:-$sdk}"
  "$tools/bin/cmake" --build build >/dev/null
  says "learned" build/tutorial
  says "was built for libtorch" configure other "$(environment sdk-oldest)"
}

check_pip() {
  echo "check: pip install $*"
  rm -rf venv
  "$python" -m venv --system-site-packages venv
  venv/bin/pip install --quiet --no-compile "$@"
  [[ ! -e $(echo venv/lib/python3.*/site-packages/torch) ]] || fail "pip replaced torch"
  says "learned" venv/bin/python train.py
  says "no-build-isolation" venv/bin/python -c "import torch; torch.__version__ = '2.7.1'; import aleator"
}

check_bazel() (
  echo "check: Bazel"
  sed -i "s|URL|$url|; s|COMMIT|$(git -C "$root" rev-parse HEAD)|" bazel/WORKSPACE
  cp -r "$root/third_party/offline" bazel/offline
  bazel=$(environment bazel)
  cd bazel
  says "learned" env CC="$sdk/bin/x86_64-conda-linux-gnu-gcc" PATH="$sdk/x86_64-conda-linux-gnu/bin:$PATH" \
    "$bazel/bin/bazel-real" --batch --output_user_root="$bazel/share/bazel" --output_base="$bazel/share/bazel/check" \
    --server_javabase="$bazel/lib/jvm" run --repo_env=ALEATOR_SDK="$sdk" --spawn_strategy=local \
    --override_repository=rules_cc="$PWD/offline/rules_cc" \
    --override_repository=rules_java_builtin="$PWD/offline/rules_java_builtin" //:tutorial
)

shopt -s nullglob
for archive in "$root"/dist/*.tar.gz; do
  check_archive "$archive"
  check_bazel
done
for wheel in "$root"/dist/*.whl; do
  python=$(environment "pypi-$1-$2")/bin/python
  check_pip "$wheel"
  names_no_build_path "$(echo venv/lib/python3.*/site-packages/aleator)"
  check_pip --no-build-isolation "git+$url"
  check_pip "git+$url"
done
echo "check: all train"
