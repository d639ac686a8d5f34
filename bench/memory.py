"""The memory benchmarks. bench/cases/memory.sh runs this in a folder of workloads."""

import json
import os
import sys
from collections import Counter

from measure import ROUNDS, compare, run
from sampling import SCOVILLE, TOOLS, printed, report, timed

PEERS = f"{TOOLS}/memory-peers/bin"
PYTHON = f"{PEERS}/python"
MEMRAY = f"{PEERS}/memray run -q -f -o memray.bin"
MIB = 1 << 20
# Prints the innermost line of the job in each stack at memray's peak, with its bytes.
READ_MEMRAY = """
import json, memray
records = memray.FileReader("memray.bin").get_high_watermark_allocation_records()
lines = [(next((line for _, file, line in one.stack_trace() if file.endswith("pandas_job.py")), 0), one.size) for one in records]
print(json.dumps(lines))
"""


def python() -> None:
    ways = {
        "no profiler": PYTHON,
        "scoville --heap": f"{SCOVILLE} --heap {PYTHON}",
        "scoville --measure touched": f"{SCOVILLE} --measure touched {PYTHON}",
        "memray": MEMRAY,
        "memray, native and small objects": f"{MEMRAY} --native --trace-python-allocators",
        "Scalene": f"{PEERS}/scalene run --outfile scalene.json",
    }
    compare("seconds for overhead.py", {name: printed(f"{way} overhead.py", 120) for name, way in ways.items()}, 2 * ROUNDS)
    print(f"  memray's last file: {os.path.getsize('memray.bin')} bytes")
    for rounds in (40, 400):
        run(f"sed 's/range(40)/range({rounds})/' overhead.py > longer.py; {SCOVILLE} --heap {PYTHON} longer.py")
        allocated = report("--measure alloc")["total"]["bytes"] / MIB
        print(f"  {rounds} rounds of JSON: {allocated:.0f} MiB allocated, and a profile of {os.path.getsize('profile.scov')} bytes")


def others() -> None:
    ruby = f"{TOOLS}/ruby-3.4/bin/ruby objects.rb"
    julia = f"{TOOLS}/julia-1.12/bin/julia julia_heap.jl"
    for title, command, ways in [
        ("heap churn", "./heap churn", [f"{SCOVILLE} --heap", "heaptrack"]),
        ("objects.rb", ruby, [f"{SCOVILLE} --heap", f"{SCOVILLE} --objects"]),
        ("julia_heap.jl", julia, [f"{SCOVILLE} --heap"]),
        ("first_touches", "./allocators first_touches", [f"{SCOVILLE} --measure touched"]),
        ("pandas_job.py", f"{PYTHON} pandas_job.py", [f"{SCOVILLE} --heap"]),
    ]:
        # The shell's own clock leaves out the time to the table.
        timing = f"bash -c 'TIMEFORMAT=%R; {{ time {command} >/dev/null 2>&1; }} 2>&1'"
        measures = {way.replace(SCOVILLE, "scoville") or "no profiler": printed(f"{way} {timing}") for way in ["", *ways]}
        if "heaptrack" in ways:
            measures["heaptrack"] = timed(f"heaptrack {command}")
        compare(f"seconds for {title}", measures)


def lines() -> None:
    run(f"{MEMRAY} --trace-python-allocators pandas_job.py", 300)
    theirs: Counter[int] = Counter()
    for line, size in json.loads(run(f"{PYTHON} -c '{READ_MEMRAY}'", 300).stdout):
        theirs[line] += size
    run(f"{SCOVILLE} --heap {PYTHON} pandas_job.py")
    ours: Counter[int] = Counter()
    for row in report("--measure peak --mine")["rows"]:
        ours[row["line"] if (row["file"] or "").endswith("pandas_job.py") else 0] += row["bytes"]
    print("MiB at the peak of pandas_job.py, by line: scoville, memray")
    for line in sorted(ours | theirs):
        print(f"  {line or 'other':>5} {ours[line] / MIB:8.1f} {theirs[line] / MIB:8.1f}")


if __name__ == "__main__":
    for part in (python, others, lines):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
