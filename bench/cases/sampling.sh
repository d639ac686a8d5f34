#!/usr/bin/env bash
# Overhead, time to the answer, size and accuracy, beside perf, samply, py-spy, rbspy and Python's own sampler.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

debian linux-perf libvips-tools
for peer in py-spy rbspy samply; do
    conda "$peer" "$peer"
done
conda python-3.15 python=3.15
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R tests/workloads/*/. tests/fixtures/{deny.c,mutexes.c,pools/python_pools.py} bench/idle_threads.c "$work"
make -s -C "$work" OUT=bin split stolen deep signal lockstep syscalls threads_short threads_idle forktree
mv "$work"/bin/* "$work"
gcc -O2 "$work/deny.c" -o "$work/deny"
gcc -O2 -g -pthread "$work"/{stolen,idle_threads}.c -o "$work/stolen_idle"
gcc -O2 -g -pthread "$work/mutexes.c" -o "$work/mutexes"
cp "$SCOVILLE" "$work/scoville"
chmod 777 "$work"
script=$PWD/bench/sampling.py
cd "$work"
python3 -B "$script" "$@"
