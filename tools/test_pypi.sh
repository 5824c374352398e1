#!/usr/bin/env bash
# Runs the Python tests on a module that pip installed beside PyPI's torch. Run as ./dev test-pypi,
# or for a few of them under AddressSanitizer as ./dev smoke.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
wheel=${3:+$(realpath "$3")}
cd "$root"

newest=(3.14 2.16.0) files=(tests/python/test_*.py) build=plain sanitizer=()
if [[ $# == 0 ]]; then
  "$0" 3.11 2.11.0
  exec "$0" "${newest[@]}"
elif [[ $* == --smoke ]]; then
  # One build serves both the newest torch and the sanitizer, since a build takes minutes.
  set -- "${newest[@]}"
  files=(tests/python/test_{smoke,torch_internals}.py) build=sanitized
  export CXXFLAGS="-O0 -fsanitize=address" LDFLAGS=-fsanitize=address
  # Python is not instrumented, so the runtime must be loaded first, with the C++ library whose
  # exceptions it intercepts. Python and torch keep memory until exit.
  preload=$(for name in libasan.so libstdc++.so; do "${CXX:-c++}" -print-file-name=$name; done | xargs)
  sanitizer=("LD_PRELOAD=$preload" ASAN_OPTIONS=detect_leaks=0)
fi
[[ $# == [23] ]] ||
  fail "usage: ./dev test-pypi [PYTHON TORCH [WHEEL]], as in ./dev test-pypi 3.12 2.11.0"

bin=$(environment "pypi-$1-$2")/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=$bin:$PATH ALEATOR_BUILD_FOLDER=$cache/pip-build/$build-$1-$2
"$bin/python" -m pip install --quiet --root-user-action=ignore --no-build-isolation --no-deps \
  --target "$work/site" "${wheel:-$root}"

export PYTHONPATH=$work/site OMP_NUM_THREADS=1 TORCH_EXTENSIONS_DIR=$work

# pytest exits with 5 if it skipped the whole file.
test_file() {
  local report status=0
  report=$(python -m pytest -q --tb=short --capture=sys -p no:cacheprovider "$1" 2>&1) || status=$?
  if ((status == 0 || status == 5)); then report=$(tail -n 1 <<<"$report") status=0; fi
  echo "$1: $report"
  ((status == 0))
}
export -f test_file
# A process for each file, as under Bazel: the stand-in device must have one to itself.
printf '%s\n' "${files[@]}" | xargs -P "$(nproc)" -I FILE env "${sanitizer[@]}" bash -c 'test_file FILE' ||
  fail "tests failed with Python $1 and torch $2"
