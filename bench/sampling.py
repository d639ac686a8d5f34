"""The sampling benchmarks. bench/cases/sampling.sh runs this in a folder of built workloads."""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measure import ROUNDS, compare, compare_wall_times, run

SCOVILLE = os.environ["SCOVILLE"]
TOOLS = os.environ["SCOVILLE_TOOLS"]
PYTHON = f"{TOOLS}/python-3.12/bin/python"
RUBY = f"{TOOLS}/ruby-3.4/bin/ruby"
PYTHON_15 = f"{TOOLS}/python-3.15/bin/python"
OWN_SAMPLER = f"{PYTHON_15} -m profiling.sampling run -r 1khz --collapsed -o peer.out"
ORDINARY = "setpriv --reuid=65534 --regid=65534 --clear-groups " if os.getuid() == 0 else ""
PERF = "perf record -q -N -o perf.data -e cpu-clock -F 942"
PERF_STACKS = f"{PERF} --call-graph dwarf"
PERF_LINES = "perf report -i perf.data --stdio --no-children -g none --sort srcline"
RATES = (100, 1000)
NUMBER = re.compile(r"^[0-9.]+(?:e-9)?$", re.MULTILINE)


def printed(command: str, limit: float = 60) -> Callable[[], float]:
    """The first line of the command's output that is a number. A peer may fail after the program has printed it."""

    def number() -> float:
        lines = run(command, limit, is_done=lambda stdout: bool(NUMBER.search(stdout))).stdout
        return float(NUMBER.findall(lines)[0])

    return number


def timed(command: str, less: float = 0) -> Callable[[], float]:
    return lambda: run(command, 30).seconds - less


def report(*options: str) -> Any:
    return json.loads(run(f"{SCOVILLE} report --json -n 0 {' '.join(options)}").stdout)


def each_user() -> dict[str, str]:
    """An ordinary user gets a copy, since the build folder may be out of reach."""
    return {"scoville": SCOVILLE} | ({"scoville, ordinary user": f"{ORDINARY}./scoville -o ordinary.scov"} if ORDINARY else {})


def recorder_cpu_ns(pid: int) -> int:
    return sum(int(clock.read_text().split()[0]) for clock in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def after_exit(command: str, scoville: str = SCOVILLE) -> float:
    ended_at = run(f"{scoville} sh -c '{command}; date +%s.%N > ended'").ended_at
    return ended_at - float(Path("ended").read_text())


def causes() -> None:
    """A table has no causes, but its recording has still read the hot loops. OTHER_SCOVILLE may name a build that does not."""
    run("gcc -O2 -g -pthread native.c -lm -o native")
    ways = {"summary": SCOVILLE, "table": f"{SCOVILLE} --mine"}
    ways |= {"other summary": other} if (other := os.environ.get("OTHER_SCOVILLE")) else {}
    for command in ("./native strided-access", f"{PYTHON} overhead.py", f"{TOOLS}/julia-1.12/bin/julia compile.jl"):
        measures: dict[str, Callable[[], float]] = {name: partial(after_exit, command, way) for name, way in ways.items()}
        compare(f"seconds from the exit of {Path(command).name}", measures)


def to_the_table() -> None:
    compare_wall_times("recording `true`", f"{PERF_STACKS} true", f"{SCOVILLE} true")
    alone = run("./split").seconds
    both = {"perf": timed(f"{PERF_STACKS} ./split && {PERF_LINES}", alone), "scoville": timed(f"{SCOVILLE} ./split", alone)}
    compare("seconds added to `split`", both, 3)
    sizes = {"perf": "perf.data", "scoville": "profile.scov"}
    compare("bytes for `split`", {name: partial(os.path.getsize, path) for name, path in sizes.items()}, 1)

    run(f"{PERF_STACKS} {PYTHON} overhead.py")
    python = partial(after_exit, f"{PYTHON} overhead.py")
    compare("seconds from exit to the table, CPython with DWARF", {"perf": timed(PERF_LINES), "scoville": python}, 3)
    run(f"{PERF_STACKS} {PYTHON} overhead.py")
    compare_wall_times("reading that perf.data", PERF_LINES, f"{SCOVILLE} report perf.data")
    julia = f"{TOOLS}/julia-1.12/bin/julia compile.jl"
    compare("the same for Julia's compile.jl", {"scoville": partial(after_exit, julia)}, 3)
    compare("peak MB for it", {"scoville": partial(peak_megabytes, julia)}, 1)


def peak_megabytes(command: str) -> float:
    peak = 0.0
    with subprocess.Popen([SCOVILLE, "sh", "-c", command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak] + [int(line.split()[1]) / 1000 for line in status if line.startswith("VmHWM")])
            time.sleep(0.002)
    return peak


def own_cpu_seconds(command: str) -> float:
    """From start to exit, without the program's. The clock of a process can be read until it is reaped."""
    with subprocess.Popen([SCOVILLE, "sh", "-c", command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        return time.clock_gettime(clock.value)


def scripts() -> None:
    peers = {
        f"{PYTHON} overhead.py": f"{TOOLS}/py-spy/bin/py-spy record --native -f raw -o peer.out",
        f"{RUBY} overhead.rb": f"{TOOLS}/rbspy/bin/rbspy record --silent --file peer.out --raw-file peer.raw",
    }
    for command, peer in peers.items():
        title, alone = f"seconds for {command.split()[1]}", {"no profiler": printed(command)}
        name = Path(peer.split()[0]).name
        compare(title, alone | {f"{name} at {rate} Hz": printed(f"{peer} --rate {rate} -- {command}", 10) for rate in RATES})
        ours = {f"{name} at {rate} Hz": printed(f"{way} --rate {rate} {command}") for name, way in each_user().items() for rate in RATES}
        compare(title, alone | ours | {"perf denied": printed(f"./deny perf {SCOVILLE} {command}")}, 6 * ROUNDS)
    compare("seconds for overhead.py on 3.15", beside_own_sampler("overhead.py"), 6 * ROUNDS)


def beside_own_sampler(script: str) -> dict[str, Callable[[], float]]:
    ways = {"no profiler": PYTHON_15, "profiling.sampling": OWN_SAMPLER, "the same, --blocking": f"{OWN_SAMPLER} --blocking"}
    return {name: printed(f"{way} {script}") for name, way in ways.items()}


def placed() -> None:
    print("percent of a script's marked time on its 75% line, and of all its time without a whole stack")
    for command in (f"{PYTHON} sandwich.py", f"{RUBY} hot.rb"):
        script = command.split()[1]
        lines = Path(script).read_text().splitlines()
        marked = [max(number for number, line in enumerate(lines, 1) if mark in line) for mark in ("HOT75", "HOT25")]
        for name, way in (each_user() | {"perf denied": f"./deny perf {SCOVILLE}"}).items():
            shares, gaps = [], []
            for _ in range(ROUNDS):
                run(f"{way} {command}")
                rows = report("--stacks", "ordinary.scov" if "ordinary" in name else "")["rows"]
                heavy, light = (sum(row["percent"] for row in rows if passes(row, script, line)) for line in marked)
                shares.append(100 * heavy / (heavy + light))
                gaps.append(sum(row["percent"] for row in rows if is_unplaced(row)))
            print(f"  {script:12} {name:24} {min(shares):.1f} to {max(shares):.1f}   {min(gaps):.2f} to {max(gaps):.2f}", flush=True)


def passes(row: Any, file: str, line: int) -> bool:
    return any(frame["line"] == line and (frame["file"] or "").endswith(file) for frame in row["frames"])


def is_unplaced(row: Any) -> bool:
    names = [frame["function"] for frame in row["frames"]]
    return names in (["[kernel]"], ["[unsampled]"]) or any(name.startswith("[missing") for name in names)


def scale() -> None:
    def lost() -> float:
        run(f"{SCOVILLE} --rate 10000 ./threads_idle")
        return float(report()["total"]["lost"])

    compare("samples lost at 10 kHz on two busy threads", {"scoville": lost})
    loads = {"seconds": "./split", "threads": "./threads_short 5000", "processes": "for i in $(seq 1000); do /bin/true; done"}
    for name, command in loads.items():
        tenfold = "./threads_short 500" if name == "threads" else f"for j in $(seq 10); do {command}; done"
        Path("once").write_text(command)
        Path("tenfold").write_text(tenfold)
        files = ("once", "tenfold")
        compare(f"peak MB for ten times the {name}", {file: partial(peak_megabytes, f"sh {file}") for file in files}, 1)
        compare("scoville's own CPU seconds for them", {file: partial(own_cpu_seconds, f"sh {file}") for file in files}, 3)


def waits() -> None:
    run("vips gaussnoise noise.v 5000 5000")
    blur = "vips --vips-concurrency=4 gaussblur noise.v blurred.v 12"
    ways = {"no profiler": blur, "scoville": f"{SCOVILLE} {blur}", "scoville --waits": f"{SCOVILLE} --waits {blur}"}

    def own_seconds(command: str) -> float:
        inner = f"bash -c 'TIMEFORMAT=%R; {{ time {blur}; }} 2>&1'"
        return printed(command.replace(blur, inner))()

    compare("seconds for a four-thread vips run", {name: partial(own_seconds, way) for name, way in ways.items()}, 3 * ROUNDS)


def dump() -> None:
    script = "import threading, sys; [threading.Thread(target=threading.Event().wait, daemon=True).start() for _ in range(200)]"
    programs = {"C": ["./mutexes", "stuck", "200"], "Python": [PYTHON, "-c", script + "; print(flush=True); sys.stdin.read()"]}
    for name, command in programs.items():
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout
            process.stdout.readline()
            compare("seconds to dump 200 threads", {name: timed(f"{SCOVILLE} dump {process.pid}")}, 2 * ROUNDS)


def accuracy() -> None:
    cases = [
        ("split", "hot_three_quarters", 75),
        ("lockstep", "phase_thirty", 30),
        ("syscalls", "read_zeroes", 50),
        ("forktree", "hot_grandchild", 40),
        ("threads_short", "hot_short_thread", 50),
        ("deep", "main", 100),
        ("signal altstack", "main", 100),
    ]
    print("percent of the time under a function: true, scoville, perf at 1,000 Hz")
    for command, function, truth in cases:
        run(f"{SCOVILLE} ./{command}")
        ours = sum(row["total_percent"] for row in report("--procedures")["rows"] if row["function"] == function)
        run(f"{PERF_STACKS.replace('942', '1000')} ./{command}")
        samples = run("perf script -i perf.data --no-inline -F ip,sym").stdout.strip().split("\n\n")
        theirs = 100 * sum(function in sample.split() for sample in samples) / len(samples)
        print(f"  {command:16} {function:20} {truth:4} {ours:6.1f} {theirs:6.1f}", flush=True)


PARTS = {part.__name__: part for part in (to_the_table, causes, scripts, placed, scale, waits, dump, accuracy)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
