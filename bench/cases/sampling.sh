#!/usr/bin/env bash
# Overhead, time to the answer, size and accuracy, beside perf, samply, py-spy and rbspy.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

debian linux-perf libvips-tools
for peer in py-spy rbspy samply; do
    conda "$peer" "$peer"
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R tests/workloads/*/. tests/fixtures/deny.c bench/{idle_threads.c,stolen.py} "$work"
make -s -C "$work" OUT=bin split stolen deep signal lockstep syscalls threads_short threads_idle forktree
mv "$work"/bin/* "$work"
gcc -O2 "$work/deny.c" -o "$work/deny"
gcc -O2 -g -pthread "$work"/{stolen,idle_threads}.c -o "$work/stolen_idle"
script=$PWD/bench/sampling.py
cd "$work"
python3 -B "$script" "$@"
