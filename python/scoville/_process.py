"""Runs the scoville program. It keeps its own `Popen`, since a test may replace that of `subprocess`."""

from __future__ import annotations

from subprocess import DEVNULL, PIPE, Popen


def output(*command: str) -> tuple[int, str, str]:
    """The exit status, the standard output and the standard error."""
    with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as process:
        out, error = process.communicate()
    return process.returncode, out.decode(errors="replace"), error.decode(errors="replace")


def run_on(descriptor: int, *command: str) -> None:
    Popen(command, stdin=descriptor, stdout=descriptor, stderr=descriptor).wait()
