#!/usr/bin/env bash
# Builds the manual and the reference as a site, and fails on any broken link. Run as ./dev docs.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
[[ $# == 0 ]] || fail "usage: ./dev docs"
cd "$root"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

export ALEATOR_DOXYGEN_OUTPUT=$work/doxygen
doxygen=$(environment doxygen)
"$doxygen/bin/doxygen" docs/site/Doxyfile

PYTHONPATH=$(environment python-docs)
export PYTHONPATH
./dev python docs/site/stage.py "$work/pages"
./dev python -m sphinx --quiet --fail-on-warning --jobs auto --conf-dir docs/site \
  --doctree-dir "$work/doctrees" "$work/pages" "$work/html"

rm -rf out/docs
mkdir -p out
mv "$work/html" out/docs
echo "The site is in $root/out/docs/index.html"
