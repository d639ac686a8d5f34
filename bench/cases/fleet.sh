#!/usr/bin/env bash
# Attaching with BPF, memory over many windows, sums of many files, and short threads. It needs root.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R tests/workloads/{native,python,ruby}/. tests/fixtures/fleet/churn.py "$SCOVILLE" "$work"
make -s -C "$work" OUT=bin threads_short
mv "$work"/bin/* "$work"
gcc -O2 tests/fixtures/deny.c -o "$work/deny"
chmod 777 "$work"
script=$PWD/bench/fleet.py
cd "$work"
python3 -B "$script" "$@"
