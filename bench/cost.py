"""What recording costs each kind of program. bench/cases/cost.sh runs this in a folder of built workloads."""

import os
import subprocess
import sys
import time
from functools import partial

from measure import ROUNDS, compare, compare_points, run
from sampling import (
    PERF,
    PERF_STACKS,
    PYTHON,
    PYTHON_15,
    RUBY,
    SCOVILLE,
    TOOLS,
    beside_own_sampler,
    each_user,
    is_unplaced,
    printed,
    recorder_cpu_ns,
    report,
)

DENIED = {"perf denied": f"./deny perf {SCOVILLE}"}
PAUSE = {"pause": f"{SCOVILLE} --sampler pause"}
METERS = {"": "stolen", ", 1,000 idle threads": "stolen_idle"}


def beside_perf() -> dict[str, str]:
    """OTHER_SCOVILLE may name an earlier build."""
    other = {"other scoville": path} if (path := os.environ.get("OTHER_SCOVILLE")) else {}
    return {"no profiler": "", "perf, no stacks": PERF, **each_user(), **other}


def native() -> None:
    title = "percent of a thread's time taken from it"
    ways = beside_perf() | {"perf, DWARF stacks": PERF_STACKS, "samply": f"{TOOLS}/samply/bin/samply record --save-only"}
    compare_points(title, {name: printed(f"{way} ./stolen 300") for name, way in ways.items()}, 8 * ROUNDS)
    ways = {"agent": f"{SCOVILLE} --sampler agent"} | PAUSE | DENIED
    others = {name + also: printed(f"{way} ./{program} 500") for name, way in ways.items() for also, program in METERS.items()}
    compare_points(title, {"no profiler": printed("./stolen 500")} | others, 3 * ROUNDS)


def scripts() -> None:
    ways = beside_perf() | DENIED | PAUSE
    for command in (f"{PYTHON} taken.py", f"{RUBY} taken.rb", "/usr/bin/ruby taken.rb"):
        measures = {name: printed(f"{way} {command}") for name, way in ways.items()}
        compare_points(f"percent of the time taken from `{command.removeprefix(TOOLS)}`", measures, 2 * ROUNDS)
    compare_points(f"the same for `{PYTHON_15.removeprefix(TOOLS)} taken.py`", beside_own_sampler("taken.py"), 2 * ROUNDS)


def programs() -> None:
    ways = beside_perf() | DENIED
    compare("seconds for 1,500 tiny programs", {name: printed(f"{way} bash many_execs.sh") for name, way in ways.items()}, 2 * ROUNDS)


def switches() -> None:
    ways = beside_perf() | {"perf, with switches": f"{PERF} --switch-events"} | DENIED
    measures = {name: printed(f"{way} taskset -c 0 ./pingpong") for name, way in ways.items()}
    compare("seconds for two processes to trade a byte on one core", measures, 2 * ROUNDS)


def crowd() -> None:
    def placed(way: str, threads: int) -> float:
        run(f"taskset -c 0 {way} ./crowd {threads} {4000 // threads}")
        rows = report("--stacks", "ordinary.scov" if "ordinary" in way else "")["rows"]
        return 100 - float(sum(row["percent"] for row in rows if is_unplaced(row)))

    def kept_by_perf(threads: int) -> float:
        run(f"taskset -c 0 {PERF_STACKS} ./crowd {threads} {4000 // threads}")
        return 100 * len(run("perf script -i perf.data -G -F tid").stdout.split()) / (4 * 942)

    for threads in (100, 1000):
        measures = {name: partial(placed, way, threads) for name, way in (each_user() | DENIED).items()}
        title = f"percent of the time that has a stack, for {threads} busy threads on one core"
        compare(title, {**measures, "perf, DWARF stacks": partial(kept_by_perf, threads)}, 3)


def own_cpu() -> None:
    def percent(way: str, command: str) -> float:
        with subprocess.Popen(["sh", "-c", f"exec {way} sh -c '{command}'"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(2)
            before = recorder_cpu_ns(process.pid)
            time.sleep(1)
            return (recorder_cpu_ns(process.pid) - before) / 1e7

    loads = {"one thread": "./stolen 3500", "two processes": "./stolen 3500 & ./stolen 3500; wait"}
    loads |= {pool: f"{TOOLS}/science/bin/python python_pools.py {pool} 4" for pool in ("openblas", "polars", "arrow")}
    ways = {name: way for name, way in (beside_perf() | DENIED).items() if way}
    for title, load in loads.items():
        compare(f"percent of a core that the profiler uses: {title}", {name: partial(percent, way, load) for name, way in ways.items()}, 3)


PARTS = {part.__name__: part for part in (native, scripts, programs, switches, crowd, own_cpu)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
