# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how to get what is missing.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${CUDAEXT_BUILD:-$root/build}")
deps=$build/deps
python=$build/venv/bin/python
export CUDAEXT_BUILD=$build
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# So that checkouts share what they have compiled.
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root}
# A relative $GDB would mean something else from here on.
[[ ${GDB:-} != */* ]] || GDB=$(realpath -s "$GDB")
cd "$root"

say() { echo "==> $*" >&2; }

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    echo "$output" >&2
    die "this failed: $*"
  }
}

# Installs those of the named Debian packages that are missing.
apt_install() {
  if ! command -v apt-get >/dev/null; then
    say "No apt-get here: taking it that the equivalents of these are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, yet the others may have all that we need.
  "${as_root[@]}" apt-get update -qq || true
  quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends "${missing[@]}"
}

# conda_environment NAME SPEC...: installs conda-forge packages into $deps/NAME, once.
conda_environment() {
  local prefix=$deps/$1
  shift
  [[ ! -e $prefix/.complete ]] || return 0
  say "Fetching $* from conda-forge"
  rm -rf "$prefix"
  quietly "$python" scripts/conda_fetch.py environment "$prefix" "$@"
  touch "$prefix/.complete"
}

# compile DIRECTORY [TARGET]: builds, and prints nothing when there is nothing to do.
compile() {
  cmake --build "$1" --target "${2:-all}" | sed -u '/Re-checking globbed\|no work to do/d'
}

# variant NAME OPTION...: configures another build of the native code alone, in $build/NAME.
variant() {
  local directory=$build/$1 headers
  shift
  headers=$(sed -n 's/^CUDAEXT_DEBUGGER_INCLUDE:[A-Z]*=//p' "$build/CMakeCache.txt")
  quietly cmake -S "$root" -B "$directory" -G Ninja -DCUDAEXT_MODULE=OFF \
    -DCUDAEXT_DEBUGGER_INCLUDE="$headers" "$@"
}
