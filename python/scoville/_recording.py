"""`scoville.profile`"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _agent, _binary, _spans
from ._binary import Error

if TYPE_CHECKING:
    from ._recorder import Recorder

# Held for as long as a block is recorded.
_turn = _thread.allocate_lock()
_current: Recorder | None = None


def _after_fork() -> None:
    """The child is recorded too, but the recording is its parent's to end."""
    global _turn
    _turn = _thread.allocate_lock()
    if _current is not None:
        _current.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _check_platform() -> None:
    if sys.platform != "linux" or "CS_GNU_LIBC_VERSION" not in os.confstr_names:
        raise Error("scoville.profile() needs Linux with glibc; here, run the program under `scoville` instead")
    if _agent.outer_library():
        raise Error("this process runs under scoville already; mark the block with scoville.span(), and use --span")


class profile:
    """Records this process while a `with` block runs, and saves the profile however the block ends.

    `options` are further words for the command, such as `["--rate", "5000"]`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = "profile.scov",
        waits: bool = False,
        heap: bool = False,
        *,
        options: Sequence[str] = (),
    ) -> None:
        self.path = os.fspath(path)
        """Once the block has ended, the file that was saved."""
        self.summary: str | None = None
        """Once the block has ended, what the command would have printed."""
        self._options = [f"--output={self.path}", *["--waits"] * bool(waits), *["--heap"] * bool(heap), *options]
        self._recorder: Recorder | None = None

    def __enter__(self) -> profile:  # noqa: PYI034 - `Self` needs Python 3.11
        global _current
        _check_platform()
        from ._recorder import Recorder

        if not _turn.acquire(blocking=False):
            raise Error("another scoville.profile() is recording this process; mark the block with scoville.span()")
        self._pid, self.summary = os.getpid(), None
        try:
            # A forked child may still be in its parent's recording.
            _agent.stop()
            _current = self._recorder = Recorder(self._options)
            _spans.mark = self._recorder.start()
        except BaseException:
            _agent.stop()
            self._close()
            raise
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        recorder = self._recorder
        if recorder is None or self._pid != os.getpid():
            return
        try:
            _agent.stop()
            _spans.mark = None
            from . import _cells

            self.path, self.summary = recorder.finish(_cells.known())
        except Error as failure:
            if error is None:
                raise
            # The block's own exception, or its exit status, comes first.
            print(f"scoville: {failure}", file=sys.stderr)
        finally:
            self._close()

    def _close(self) -> None:
        global _current
        recorder, self._recorder, _current = self._recorder, None, None
        _turn.release()
        if recorder is not None:
            recorder.close()

    def rows(self, view: str = "lines", **options: object) -> list[dict[str, Any]]:
        """The rows of `scoville report --VIEW --json`. A keyword is an option, as in `measure="peak"`."""
        import json

        if self.summary is None:
            raise Error("the profile is not saved yet; ask for its rows after the `with` block")
        given = {name.replace("_", "-"): value for name, value in options.items() if value is not False}
        words = [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]
        rows: list[dict[str, Any]] = json.loads(_binary.run("report", self.path, f"--{view}", "--json", *words))["rows"]
        return rows

    def __str__(self) -> str:
        return self.summary or f"a profile that is yet to be saved as {self.path}"
