"""`pytest --scoville FILE`, and the `scoville` marker.

Each process that runs tests records parts of its own. A test with a limit on its heap is one part alone, since
counting the heap would slow the others down. The process that reports adds the parts up.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import _binary
from ._gauge import Gauge
from ._recording import profile
from ._spans import span

_LISTED_TESTS = 10
# A shorter test has too few samples for a hottest line.
_SHORTEST_MS = 10
_UNCOUNTED = ("heap-incomplete", "heap-unavailable")
# What counting the heap may take in the process.
_OWN_BYTES = 8 << 20
_UNITS = {"": 1, "K": 1000, "M": 1000**2, "G": 1000**3, "KI": 1 << 10, "MI": 1 << 20, "GI": 1 << 30}


def _limit(marker: pytest.Mark) -> int:
    size = re.fullmatch(r"([\d_]+(?:\.\d+)?) *([KMG]I?)?B?", str(marker.kwargs.get("max_heap")).strip().upper())
    if size is None or marker.args or len(marker.kwargs) > 1:
        pytest.fail('give the marker one size, as in @pytest.mark.scoville(max_heap="50MiB")', pytrace=False)
    return int(float(size[1]) * _UNITS[size[2] or ""])


def _size(count: float) -> str:
    return f"{count / (1 << 20):.1f} MiB" if count >= 1 << 20 else f"{count / (1 << 10):.1f} KiB"


def _package_of(path: Path) -> Path | None:
    """For a test that is installed with its package, which would not count as the user's own code."""
    return next((folder for folder in path.parents if folder.parent.name in ("site-packages", "dist-packages")), None)


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._root = config.invocation_params.dir
        given = config.getoption("scoville")
        self._output = self._root / given if given else None
        # xdist gives its workers this.
        handed = getattr(config, "workerinput", {}).get("scoville")
        self._is_reporting = handed is None
        self._parts = Path(handed or tempfile.mkdtemp(prefix="scoville-"))
        self._count = 0
        self._recording: profile | None = None
        self._check(self._output if self._is_reporting else None)

    def _check(self, output: Path | None) -> None:
        """A slip such as `--scoville tests/` must show before the tests have run."""
        try:
            _binary.find()
            if output and (not output.parent.is_dir() or output.is_dir()):
                raise _binary.Error(f"cannot write a profile to {output}; name a file, such as tests.scov")
            if output and output.is_file() and output.stat().st_size > 0:
                _binary.run("report", str(output), "--threads", "--json")
        except _binary.Error as error:
            self.pytest_unconfigure()
            raise pytest.UsageError(f"scoville: {error}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["scoville"] = str(self._parts)

    def _new_part(self, heap: bool) -> profile:
        self._count += 1
        return profile(str(self._parts / f"{os.getpid()}-{self._count}.scov").replace("%", "%%"), heap=heap)

    def _end_part(self) -> None:
        recording, self._recording = self._recording, None
        if recording is not None:
            recording.__exit__(None, None, None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        package = _package_of(item.path)
        if package:
            (self._parts / f"{package.name}.own").write_text(str(package))
        marker = item.get_closest_marker("scoville")
        if marker is not None:
            limit = _limit(marker)
            self._end_part()
            with self._new_part(heap=True) as recording, span(item.nodeid):
                gauge = Gauge()
                yield
                gauge.stop()
            self._judge(recording, limit, gauge)
            return
        if self._output and self._recording is None:
            try:
                self._recording = self._new_part(heap=False).__enter__()
            except _binary.Error as error:
                pytest.exit(f"--scoville: {error}", pytest.ExitCode.USAGE_ERROR)
        with span(item.nodeid):
            yield

    def _report(self, path: str, *options: str) -> dict[str, Any]:
        own = [f"--own={file.read_text()}" for file in self._parts.glob("*.own")]
        report: dict[str, Any] = json.loads(_binary.run("report", path, "--json", *own, *options))
        return report

    def _place(self, row: dict[str, Any]) -> str:
        if row["line"] is None:
            return f"{row['function']}  {row['module'] or ''}".rstrip()
        path = Path(row["file"])
        base = _package_of(path)
        root = base.parent if base else self._root
        shown = path.relative_to(root) if path.is_relative_to(root) else path
        source = "".join(letter if letter.isprintable() else " " for letter in row["source"] or row["function"])
        return f"{shown}:{row['line']}  {source}"

    def _judge(self, recording: profile, limit: int, gauge: Gauge) -> None:
        report = self._report(recording.path, "--mine", "--measure=peak", "--num-lines=3")
        held = report["total"]["bytes"]
        if held > limit:
            rows = [row for row in report["rows"] if row["percent"] >= 1]
            lines = "".join(f"\n{_size(row['bytes']):>12}  {self._place(row)}" for row in rows)
            pytest.fail(f"held {_size(held)} at its peak, over max_heap={_size(limit)}:{lines}", pytrace=False)
        causes = [finding["message"] for finding in report["findings"] if finding["code"] in _UNCOUNTED]
        if gauge.grown > max(limit, held * 3 // 2) + _OWN_BYTES:
            causes.append(f"Its process grew by {_size(gauge.grown)}, and {_size(held)} was counted.")
        if not causes and gauge.has_children and len(self._report(recording.path, "--processes")["rows"]) < 2:
            causes.append("It ran another program, whose memory is not counted.")
        if causes:
            text = "".join(f"\n  {cause}" for cause in causes)
            pytest.fail(f"max_heap cannot be checked, since not all of its memory was counted:{text}", pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._end_part()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._output is None or not self._is_reporting:
            return
        terminalreporter.section("scoville: the costliest tests, by CPU time")
        parts = sorted(str(part) for part in self._parts.glob("*.scov"))
        if not parts:
            terminalreporter.line("No test ran, so no profile was saved.")
            return
        try:
            _binary.run("export", *parts, "--format=scov", f"--output={str(self._output).replace('%', '%%')}")
        except _binary.Error as error:
            self._is_reporting = False
            terminalreporter.line(f"{error}. The profile's parts are kept in {self._parts}.", red=True)
            return
        spans = self._report(str(self._output), "--spans", "--num-lines=0")["rows"]
        # The tests may mark spans of their own.
        tests = [row for row in spans if "::" in row["span"] and row["time_ms"] >= _SHORTEST_MS]
        if not tests:
            terminalreporter.line(f"No test took {_SHORTEST_MS} ms.")
        for row in tests[:_LISTED_TESTS]:
            share = 100 * row["line_percent"] / max(row["percent"], 0.001)
            terminalreporter.line(f"{row['time_ms'] / 1000:8.2f} s  {row['span']}", bold=True)
            terminalreporter.line(f"{share:15.0f}%  {self._place(row)}"[:160])
        saved = os.path.relpath(self._output, self._root)
        terminalreporter.line(f"Saved {saved}. For one test: scoville report {saved} --mine --span TEST_ID")

    def pytest_unconfigure(self) -> None:
        self._end_part()
        if self._is_reporting:
            shutil.rmtree(self._parts, ignore_errors=True)
