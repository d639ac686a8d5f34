#!/usr/bin/env bash
# How often `compare` is right beside a rival, and how near it comes beside hyperfine. TRIALS is the number of verdicts.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

debian hyperfine
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp bench/cases/planted.c "$work"
script=$PWD/bench/verdicts.py
cd "$work"
gcc -O2 -g planted.c -o planted
python3 -B "$script" "$@"
