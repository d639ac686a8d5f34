"""The benchmarks of `scoville compare`. bench/cases/compare.sh runs this in a folder that holds the workload."""

import json
import math
import multiprocessing
import os
import random
import statistics
import sys
import time
from pathlib import Path

from measure import run, verdict

TRIALS = int(os.environ.get("TRIALS", "10"))
PLANTED = 5
OLD, NEW = "./planted 0", f"./planted {PLANTED}"
CHANGES = ("slower", "faster")


def rival() -> None:
    """Comes and goes, for one to six seconds each time. Every copy keeps to the same times."""
    lengths, turn = random.Random(1), time.monotonic()
    while True:
        turn += lengths.uniform(1, 6)
        while time.monotonic() < turn:
            pass
        turn += lengths.uniform(1, 6)
        time.sleep(max(0, turn - time.monotonic()))


def root_mean_square(values: list[float]) -> float:
    return math.sqrt(statistics.fmean(value * value for value in values))


def itself() -> None:
    alarms, began = 0, time.monotonic()
    for _ in range(TRIALS):
        found = verdict(OLD, OLD)
        alarms += any(part["verdict"] in CHANGES for part in [*found["totals"].values(), *found["rows"]])
    print(f"false alarms in any total or row: {alarms} of {TRIALS}, in {(time.monotonic() - began) / TRIALS:.0f} s each", flush=True)


def planted() -> None:
    line = next(number for number, text in enumerate(Path("planted.c").read_text().splitlines(), 1) if "PLANTED" in text)
    ours, theirs, hits, seconds = [], [], 0, 0.0
    for _ in range(TRIALS):
        began = time.monotonic()
        found = verdict(OLD, NEW)
        spent, wall = time.monotonic() - began, found["totals"]["wall"]
        lines = [row["line"] for row in found["rows"] if row["verdict"] == "slower"]
        hits += wall["verdict"] == "slower" and lines == [line]
        runs = round(spent * 1000 / (wall["old"] + wall["new"]))
        run(f"hyperfine -N --warmup 1 --runs {runs} --export-json peer.json '{OLD}' '{NEW}'", 300)
        old, new = (result["mean"] for result in json.loads(Path("peer.json").read_text())["results"])
        ours.append(wall["change_percent"] - PLANTED)
        theirs.append(100 * (new / old - 1) - PLANTED)
        seconds += spent
        print(f"  {spent:4.0f} s: {wall['change_percent']:+5.1f}% {wall['verdict']}, lines {lines}; hyperfine {theirs[-1] + PLANTED:+5.1f}%", flush=True)
    print(f"a planted {PLANTED}% found, on its line alone: {hits} of {TRIALS}, in {seconds / TRIALS:.0f} s each")
    print(f"root mean square error in points: scoville {root_mean_square(ours):.2f}, hyperfine {root_mean_square(theirs):.2f}")


PARTS = {part.__name__: part for part in (planted, itself)}

if __name__ == "__main__":
    for _ in os.sched_getaffinity(0):
        multiprocessing.Process(target=rival, daemon=True).start()
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
