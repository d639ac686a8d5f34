#!/usr/bin/env bash
# Reading a perf.data file of CPython, against perf's own report by line.
scoville=$(realpath "${SCOVILLE:?set SCOVILLE to the binary to measure}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

perf record -q -F 1000 -e cpu-clock --call-graph dwarf "$SCOVILLE_TOOLS/python-3.12/bin/python" \
    "$repository/tests/workloads/python/overhead.py" >/dev/null
echo "perf.data: $(($(stat -c %s perf.data) / 1000000)) MB"
PYTHONPATH="$repository/bench" python3 -B - "$scoville" <<'END'
import sys
from measure import compare, run

commands = {"scoville report": f"{sys.argv[1]} report perf.data", "perf report": "perf report --stdio --sort srcline"}
compare("seconds to the table", {name: lambda line=line: run(line, 900).seconds for name, line in commands.items()}, 3)
END
