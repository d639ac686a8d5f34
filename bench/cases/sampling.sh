#!/usr/bin/env bash
# Slowdown, time to the answer, size and accuracy, beside perf, py-spy, rbspy and Python's own sampler.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

debian linux-perf libvips-tools
for peer in py-spy rbspy; do
    conda "$peer" "$peer"
done
conda python-3.15 python=3.15
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R tests/workloads/*/. tests/fixtures/{deny.c,mutexes.c} "$work"
make -s -C "$work" OUT=bin split deep signal lockstep syscalls threads_short threads_idle forktree
mv "$work"/bin/* "$work"
gcc -O2 "$work/deny.c" -o "$work/deny"
gcc -O2 -g -pthread "$work/mutexes.c" -o "$work/mutexes"
cp "$SCOVILLE" "$work/scoville"
chmod 777 "$work"
script=$PWD/bench/sampling.py
cd "$work"
python3 -B "$script" "$@"
