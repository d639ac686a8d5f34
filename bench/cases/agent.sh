#!/usr/bin/env bash
# What --heap and named spans cost. SCOVILLE names the binary to measure.
scoville=$(realpath "${SCOVILLE:?set SCOVILLE to the scoville binary}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
debian build-essential heaptrack

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
make -s -C tests/workloads/native OUT="$work" heap
gcc -O2 -pthread -Iinclude -Itests/workloads/native tests/fixtures/spans.c -o "$work/spans"
cd "$work"

# best_seconds RUNS COMMAND...
best_seconds() {
    local TIMEFORMAT=%R
    for _ in $(seq "$1"); do { time "${@:2}" >/dev/null 2>&1; } 2>&1; done | sort -n | sed -n 1p
}

echo "heap churn alone: $(best_seconds 3 ./heap churn) s"
echo "heap churn under scoville --heap: $(best_seconds 3 "$scoville" --heap ./heap churn) s"
echo "heap churn under heaptrack: $(best_seconds 1 heaptrack ./heap churn) s"
echo "span begin or end, not recording: $(./spans cost) ns"
echo "span begin or end, recording: $("$scoville" ./spans cost 2>/dev/null) ns"
