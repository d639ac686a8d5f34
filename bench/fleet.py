"""Attaching, long recordings and large jobs. bench/cases/fleet.sh runs this in a folder of built workloads."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from measure import ROUNDS, compare, compare_points, run
from sampling import ORDINARY, PYTHON, RUBY, SCOVILLE, printed, recorder_cpu_ns, report


@contextmanager
def running(*command: str) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def resident_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def attached() -> None:
    samplers = {"perf": f"{SCOVILLE} attach --sampler perf", "bpf": f"{SCOVILLE} attach --sampler bpf", "outside": f"./deny bpf {SCOVILLE} attach"}
    ways = {f"{name} at {rate} Hz": f"{start} --rate {rate}" for name, start in samplers.items() for rate in (100, 1000)}
    for command in (f"{PYTHON} taken.py", f"{RUBY} taken.rb"):
        measures = {name: printed(f"{command} & {way} $!; wait") for name, way in ways.items()}
        title = f"percent of the time taken from {command.split()[1]} by attach"
        compare_points(title, {"no profiler": printed(command)} | measures, 3 * ROUNDS)


def soak() -> None:
    print("scoville's resident MiB while processes, threads and code objects come and go, in windows of 0.02 s")
    with running(PYTHON, "churn.py") as churn, running(SCOVILLE, "attach", str(churn), "--every", "0.02", "-o", "soak.%t") as pid:
        for window in (100, 1000, 5000):
            while sum(1 for _ in Path().glob("soak.*")) <= window:
                time.sleep(0.1)
            # Debug info is read afresh now and then, so the highest of some seconds counts.
            readings = []
            for _ in range(40):
                readings.append(resident_mebibytes(pid))
                time.sleep(0.05)
            print(f"  from window {window:4}: {max(readings):.1f}", flush=True)


def top() -> None:
    print("resident MiB of `top` on the same program")
    terminal, inside = os.openpty()
    os.set_blocking(terminal, False)
    with running(PYTHON, "churn.py") as churn, subprocess.Popen([SCOVILLE, "top", str(churn)], stdin=inside, stdout=inside) as shown:
        for second in range(1, 401):
            time.sleep(1)
            with open(terminal, "rb", closefd=False) as screen:
                screen.read()
            if second in (10, 100, 400):
                print(f"  after {second:3} s: {resident_mebibytes(shown.pid):.1f}", flush=True)
        os.write(terminal, b"q")


def own_cpu() -> None:
    def percent(rate: str) -> float:
        busy = "import runpy\nwhile True: runpy.run_path('sandwich.py')"
        with running(PYTHON, "-c", busy) as python, running(SCOVILLE, "attach", str(python), "--every", "5", "--rate", rate) as pid:
            time.sleep(7)
            before = recorder_cpu_ns(pid)
            time.sleep(10)
            return (recorder_cpu_ns(pid) - before) / 1e8

    measures = {f"{rate} Hz": partial(percent, rate) for rate in ("100", "1000")}
    compare("percent of a core used to record one busy Python thread in windows of 5 s", dict(measures), 1)


def ranks() -> None:
    run(f"PMI_RANK=0 {SCOVILLE} -o rank.scov {PYTHON} overhead.py")
    print(f"adding up copies of a profile of overhead.py, of {Path('rank.scov').stat().st_size} bytes")
    files = [shutil.copy("rank.scov", f"rank.{rank}.scov") for rank in range(1000)]
    for count in (1, 100, 1000):
        started = time.perf_counter()
        with subprocess.Popen([SCOVILLE, "report", *files[:count]], stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        print(f"  {count:4} files: {time.perf_counter() - started:.2f} s, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def short() -> None:
    print("percent of the time that is [unsampled]")
    loads = {"2,000 threads of 0.5 ms": "./threads_short 500", "2,000 runs of `true`": "bash -c 'for i in {1..2000}; do /bin/true; done'"}
    for name, command in loads.items():
        for user, before in {"root": "", "ordinary user": ORDINARY}.items():
            run(f"rm -f short.scov; {before}./scoville -o short.scov {command}")
            rows = [row for row in report("--procedures short.scov")["rows"] if row["function"] != "hot_main_thread"]
            unsampled, kernel, whole = (
                sum(row["time_ms"] for row in rows if wanted in (row["function"], "")) for wanted in ("[unsampled]", "[kernel]", "")
            )
            print(f"  {name:24} {user:14} {100 * unsampled / whole:5.1f}, and [kernel] {100 * kernel / whole:.1f}", flush=True)


PARTS = {part.__name__: part for part in (attached, soak, top, own_cpu, ranks, short)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
