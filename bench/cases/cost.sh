#!/usr/bin/env bash
# What recording costs native threads, scripts, tiny programs, switches, crowded cores and pools, beside perf and samply.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

debian linux-perf
conda samply samply
conda python-3.15 python=3.15
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R tests/workloads/{native,python,ruby,cost}/. tests/fixtures/{deny.c,crowd.c,pools/python_pools.py} bench/idle_threads.c "$work"
cp "$SCOVILLE" "$work/scoville"
chmod 777 "$work"
script=$PWD/bench/cost.py
cd "$work"
for program in stolen pingpong crowd deny; do
    gcc -O2 -g -pthread "$program.c" -o "$program"
done
gcc -O2 -g -pthread stolen.c idle_threads.c -o stolen_idle
python3 -B "$script" "$@"
