#!/usr/bin/env bash
# Runs every formatter and linter, and fails if any does. With --fix, only formats. Run as ./dev lint.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
[[ $# == 0 || $* == --fix ]] || fail "usage: ./dev lint [--fix]"
bin=$(environment lint)/bin
cd "$root"

# Sets the array named $1 to the project's files that match the other arguments.
find_files() {
  mapfile -t "$1" < <(git ls-files --cached --others --exclude-standard -- "${@:2}" |
    while read -r file; do [[ ! -e $file ]] || echo "$file"; done)
}
declare -a cpp starlark python_source shell
find_files cpp '*.h' '*.cc'
find_files starlark '*BUILD' '*WORKSPACE' '*.bzl'
find_files python_source '*.py' '*.pyi' ':!tests'
find_files shell dev .ci/run '*.sh'
[[ ${#cpp[@]} -gt 0 ]] || fail "lint needs a git checkout, to know the project's files"

if [[ ${1:-} == --fix ]]; then
  "$bin/clang-format" -i "${cpp[@]}"
  "$bin/buildifier" "${starlark[@]}"
  "$bin/ruff" check --quiet --select I,RUF022 --fix .
  exec "$bin/ruff" format --quiet .
fi

failed=()
check() {
  echo "lint: $1"
  "${@:2}" || failed+=("$1")
}
commands=$(mktemp -d)
trap 'rm -r "$commands"' EXIT
slow() {
  ./dev compile_commands "$commands" &&
    "$bin/python" tools/slow_lint.py "$bin/clang++-22" "$bin/clang-tidy" "$cache/tidy" "$commands"
}

stubs() { MYPYPATH=python ./dev python tools/check_stubs.py "${bin%/bin}/lib/python3.13/site-packages"; }

check clang-format "$bin/clang-format" --dry-run --Werror "${cpp[@]}"
# The warnings left out ask for rules_cc and rules_shell, which would need the network.
check buildifier "$bin/buildifier" -mode=check -lint=warn \
  -warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-toolchain,-native-cc-toolchain-suite,-native-sh-test \
  "${starlark[@]}"
check ruff "$bin/ruff" check --quiet .
check "ruff format" "$bin/ruff" format --check --quiet .
check mypy "$bin/mypy" --python-executable "$(environment sdk)/bin/python" --cache-dir "$cache/mypy" \
  "${python_source[@]}"
check stubtest stubs
check shellcheck "$bin/shellcheck" --external-sources "${shell[@]}"
check "include cycles" "$bin/python" tools/includes.py
check "clang-tidy, and each file alone" slow
[[ ${#failed[@]} == 0 ]] || fail "lint failed: ${failed[*]}"
