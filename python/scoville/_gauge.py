"""The kernel's own account of this process's memory, which no allocator can pass by."""

from __future__ import annotations

import contextlib
from pathlib import Path


def _status() -> dict[str, int]:
    lines = (line.split() for line in Path("/proc/self/status").read_text(errors="replace").splitlines())
    return {words[0].rstrip(":"): int(words[1]) << 10 for words in lines if words[-1] == "kB"}


def _faults_of_children() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


class Gauge:
    """It runs from its making to `stop`."""

    def __init__(self) -> None:
        # This starts the high-water mark again from what is resident now.
        with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        self._before = _status()
        self._faults = _faults_of_children()
        self.grown = 0
        self.has_children = False

    def stop(self) -> None:
        after = _status()
        grown = {name: max(0, after.get(name, 0) - self._before.get(name, 0)) for name in after}
        # Libraries that were loaded are no heap, and nor is the memory that is shared with the recorder.
        self.grown = grown.get("VmHWM", 0) - grown.get("RssFile", 0) - grown.get("RssShmem", 0)
        self.has_children = _faults_of_children() > self._faults
