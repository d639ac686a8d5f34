# shellcheck shell=bash
# Shared by the scripts: where tools go, and how they get there.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the home folder, so that tests can use the tools as an ordinary user too.
export SCOVILLE_TOOLS="${SCOVILLE_TOOLS:-/var/tmp/scoville-tools}"
export MAMBA_ROOT_PREFIX="$SCOVILLE_TOOLS/mamba"
umask 022
mkdir -p "$SCOVILLE_TOOLS"
[ -O "$SCOVILLE_TOOLS" ] || { echo "$SCOVILLE_TOOLS belongs to another user; set SCOVILLE_TOOLS to a folder of yours" >&2; exit 1; }

# Names what could not be installed. Its tests are skipped, except in CI.
missing() {
    echo "not installed: $*" >&2
    [ -z "${CI:-}" ]
}

debian() {
    local package wanted=() sudo=()
    for package in "$@"; do
        dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || wanted+=("$package")
    done
    [ ${#wanted[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || sudo=(sudo -n)
    { "${sudo[@]}" apt-get update -qq &&
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -o DPkg::Lock::Timeout=300 -y -qq --no-install-recommends "${wanted[@]}"; } >/dev/null ||
        missing "Debian's ${wanted[*]} (sudo apt-get install ${wanted[*]})"
}

# unpack_debian NAME PACKAGE [MORE...]: unpacks packages into the tools folder, with what this system lacks for the first.
# That suits qemu, since Debian's emulator conflicts with newer builds of qemu's other tools.
unpack_debian() (
    mkdir -p "$SCOVILLE_TOOLS/$1/packages" && cd "$SCOVILLE_TOOLS/$1/packages" &&
        apt-get install -s --no-install-recommends "$2" | awk '/^Inst/ { print $2 }' |
        xargs apt-get download -qq -o APT::Sandbox::User=root "${@:2}" &&
        for package in *.deb; do dpkg -x "$package" .. || exit; done &&
        cd .. && rm -r packages
)

# once NAME COMMAND...: makes the folder NAME in the tools folder, unless the same command already has.
once() {
    local stamp="$SCOVILLE_TOOLS/$1/.made-by" name=$1
    shift
    [ "$(cat "$stamp" 2>/dev/null)" != "$*" ] || return 0
    echo "installing $name"
    if "$@"; then echo "$*" >"$stamp"; else missing "$name ($*)"; fi
}

# conda NAME PACKAGE...: an environment from conda-forge.
conda() {
    once "$1" micromamba create -q -y -p "$SCOVILLE_TOOLS/$1" -c conda-forge "${@:2}"
}

make_venv() {
    "$2" -m venv --clear "$SCOVILLE_TOOLS/$1" && "$SCOVILLE_TOOLS/$1/bin/pip" install -q --disable-pip-version-check "${@:3}"
}

# venv NAME PYTHON PACKAGE...: a virtual environment from PyPI.
venv() {
    once "$1" make_venv "$@"
}
