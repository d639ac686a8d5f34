#!/usr/bin/env bash
# What the memory measures cost, and whether their lines agree, beside memray, Scalene and heaptrack.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

debian heaptrack
venv memory-peers "$SCOVILLE_TOOLS/python-3.12/bin/python" memray scalene numpy pandas pyarrow
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp tests/workloads/{python/overhead.py,memory/julia_heap.jl} tests/fixtures/objects/objects.rb bench/pandas_job.py "$work"
make -s -C tests/workloads/native OUT="$work" heap
gcc -O2 -g -pthread -Itests/workloads/native tests/fixtures/allocators.c -o "$work/allocators"
script=$PWD/bench/memory.py
cd "$work"
python3 -B "$script" "$@"
