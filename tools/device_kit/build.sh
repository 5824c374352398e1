#!/usr/bin/env bash
# Writes dist/device-kit, for a machine with a GPU and no network. Run as ./dev device-kit.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/environments.sh
source "$root/tools/environments.sh"
[[ $# == 4 && $1 == --python && $3 == --torch ]] ||
  fail "usage: ./dev device-kit --python X.Y --torch X.Y.Z, with the versions on that machine"
cd "$root"

tools/package/package.sh --only wheel "$@"
kit=dist/device-kit
mkdir -p $kit/tests
mv dist/*.whl $kit
cp tools/device_kit/run.py benchmarks/device.py $kit
cp tests/python/{conftest,device_models,test_any_device}.py $kit/tests
"$(environment "pypi-$2-$4")/bin/python" -m pip install --quiet --root-user-action=ignore --no-compile \
  --target $kit/pytest "$(grep '^pytest==' tools/environments/python.txt)"
rm -r $kit/pytest/bin

size=$(du --summarize --apparent-size --block-size=1M $kit | cut -f1)
((size < 64)) || fail "$kit has $size MiB, and must stay under 64"
echo "$kit has $size MiB. Copy it to the machine, and run: python3 device-kit/run.py"
