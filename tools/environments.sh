# shellcheck shell=bash
# Creates the pinned environments of tools/environments/ on first use. Sourced by ./dev.

fail() {
  echo "dev: $*" >&2
  exit 1
}

cache=${ALEATOR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/aleator}
[[ $cache == /* ]] || cache=$PWD/$cache
[[ $cache != *[[:space:]]* ]] ||
  fail "conda's compilers cannot run from '$cache', which has a space; set ALEATOR_CACHE to a folder without one"

find_installer() {
  command -v micromamba || command -v mamba || command -v conda ||
    fail "micromamba, mamba or conda is needed; see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
}

# Installs the pins $3... of environment $1 in the folder $2.
install_pins() {
  local installer sdk python torch
  if [[ $1 == pypi-* ]]; then
    IFS=- read -r _ python torch <<<"$1"
    install_pins conda "$2" "python=$python" pip &&
      "$2/bin/python" -m pip install --quiet --root-user-action=ignore "torch==$torch" "${@:3}"
  elif [[ $1 == python* || $1 == aarch64-torch ]]; then
    sdk=$(environment sdk) || return
    [[ $1 != aarch64-* ]] || set -- "$@" --platform manylinux_2_28_aarch64 --no-compile
    "$sdk/bin/python" -m pip install --quiet --no-deps --root-user-action=ignore --target "$2" "${@:3}"
  else
    installer=$(find_installer)
    [[ $1 != aarch64-* ]] || local -x CONDA_SUBDIR=linux-aarch64
    "$installer" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "${@:3}"
  fi
}

# Prints the folder of environment $1. The folder is named after its pins, so that changing a pin
# makes a new one and checkouts of different commits can share the cache. The one named
# pypi-3.12-2.11.0 has that Python, and that torch from PyPI.
environment() {
  local pins prefix file=$1
  [[ $1 != pypi-* ]] || file=pypi
  mapfile -t pins < <(grep -v -e '^#' -e '^$' "${root:?}/tools/environments/$file.txt")
  prefix=$cache/environments/$1-$(printf '%s\n' "${pins[@]}" | sha256sum | cut -c1-10)
  if [[ ! -e $prefix/.complete ]]; then
    find_installer >/dev/null
    mkdir -p "$cache/environments" || fail "cannot write to '$cache'; set ALEATOR_CACHE to a folder of yours"
    (
      flock 9
      [[ -e $prefix/.complete ]] && exit 0
      echo "dev: installing the $1 environment in $prefix" >&2
      rm -rf "$prefix"
      install_pins "$1" "$prefix" "${pins[@]}" >&2 && touch "$prefix/.complete"
    ) 9>"$prefix.lock" || fail "could not install the $1 environment; run the command again to retry"
  fi
  echo "$prefix"
}

# Prints the PYTHONPATH of the packages from PyPI.
python_packages() {
  local packages extras peers
  packages=$(environment python) || return
  if [[ -n ${ALEATOR_EXTRAS:-} ]]; then extras=:$(environment python-extras) || return; fi
  if [[ -n ${ALEATOR_PEERS:-} ]]; then peers=:$(environment python-peers) || return; fi
  echo "$packages${extras:-}${peers:-}"
}
