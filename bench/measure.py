"""Runs commands in turn, and sums up their figures."""

import json
import operator
import os
import shlex
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ROUNDS = int(os.environ.get("ROUNDS", "5"))


class NoFigure(Exception):
    """A command refused to run, or ran out of time."""


@dataclass
class Run:
    stdout: str
    seconds: float
    ended_at: float


def run(command: str, limit: float = 60, is_done: Callable[[str], bool] = lambda _: False) -> Run:
    """A command that fails gives no figure, unless its output shows that it `is_done`."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, shell=True, text=True, errors="replace", stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise NoFigure(f"not finished after {limit:g} s") from None
    if process.returncode != 0 and not is_done(stdout):
        raise NoFigure("refused: " + " ".join(stderr.split())[:140])
    return Run(stdout, time.perf_counter() - started, time.time())


def paired(operation: Callable[[float, float], float], values: list[float], firsts: list[float]) -> float:
    """The median over the rounds. The machine's speed changes within seconds, so only neighbours compare."""
    return statistics.median(map(operation, values, firsts))


def compare(title: str, measures: dict[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, list[float]]:
    """Takes each measure in turn, so that all meet the same noise. Ratios are to the first, round by round."""
    figures: dict[str, list[float]] = {name: [] for name in measures}
    failures: dict[str, str] = {}
    for _ in range(rounds):
        for name, measure in measures.items():
            try:
                figures[name] += [] if name in failures else [measure()]
            except NoFigure as failure:
                failures[name] = str(failure)
    taken = {name: values for name, values in figures.items() if name not in failures}
    firsts: list[float] = next(iter(taken.values()), [])
    print(f"{title} (median, range and ratio of {rounds})")
    for name, values in figures.items():
        if name in failures:
            print(f"  {name:34} {failures[name]}")
        else:
            ratio = f"{paired(operator.truediv, values, firsts):9.3f}x" if all(firsts) else ""
            print(f"  {name:34} {statistics.median(values):10.4g}  {min(values):.4g} to {max(values):<10.4g} {ratio}", flush=True)
    return taken


def compare_points(title: str, measures: dict[str, Callable[[], float]], rounds: int) -> None:
    """For percentages of a thread's time. The first measure is what the machine takes by itself."""
    figures = compare(title, measures, rounds)
    floor = figures.pop(next(iter(figures)))
    print("  points added:", {name: round(paired(operator.sub, values, floor), 2) for name, values in figures.items()})


def verdict(old: str, new: str) -> Any:
    """The JSON of `scoville compare`."""
    return json.loads(run(shlex.join([os.environ["SCOVILLE"], "compare", "--json", old, new]), 120).stdout)


def compare_wall_times(title: str, peer: str, ours: str) -> None:
    """For two whole commands."""
    wall = verdict(peer, ours)["totals"]["wall"]
    low, high = (1 + wall[bound] / 100 for bound in ("low_percent", "high_percent"))
    print(f"{title}: peer {wall['old']:.4g} ms, scoville {wall['new']:.4g} ms, {low:.3g} to {high:.3g} times", flush=True)
