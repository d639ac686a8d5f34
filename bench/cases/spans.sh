#!/usr/bin/env bash
# What named spans cost. SCOVILLE names the binary to measure.
scoville=$(realpath "${SCOVILLE:?set SCOVILLE to the scoville binary}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
debian build-essential

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
gcc -O2 -pthread -Iinclude -Itests/workloads/native tests/fixtures/spans.c -o "$work/spans"
cd "$work"

echo "span begin or end, not recording: $(./spans cost) ns"
echo "span begin or end, recording: $("$scoville" ./spans cost 2>/dev/null) ns"
