"""The library that samples this process from inside. It is loaded once, and never unloaded."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING

from ._binary import Error

if TYPE_CHECKING:
    import ctypes

Mark = Callable[[int, bytes, int, int], None]

_PR_SET_PTRACER = 0x59616D61
_library: ctypes.PyDLL | None = None


def _load(path: str) -> ctypes.PyDLL:
    import ctypes

    # Its calls keep the interpreter's lock.
    return ctypes.PyDLL(path)


def _mark_of(library: ctypes.PyDLL) -> Mark:
    import ctypes

    mark = library.scoville_span_v1
    mark.argtypes = [ctypes.c_uint32, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64]
    mark.restype = None
    return mark


def outer_library() -> str | None:
    """That of a `scoville run` around this process. A path that has gone stale is not loaded."""
    path = os.environ.get("SCOVILLE_SPANS_V1")
    if not path or os.getuid() != os.geteuid():
        return None
    try:
        file = os.stat(path)
    except OSError:
        return None
    return path if stat.S_ISREG(file.st_mode) and file.st_nlink == 0 and file.st_uid == os.geteuid() else None


def outer_mark() -> Mark | None:
    path = outer_library()
    try:
        return _mark_of(_load(path)) if path else None
    except (ImportError, OSError):
        # The program must run as it would alone.
        return None


def allow_reading(pid: int) -> None:
    """Under Yama, no other process may read a blocked thread's stack unless it is named. It fails without Yama."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))


def start(library: str, channel: str) -> Mark:
    import ctypes

    global _library
    try:
        _library = _library or _load(library)
    except OSError as error:
        raise Error(f"cannot load the agent ({error}); run the program under `scoville` instead") from None
    _library.scoville_guest_start.restype = ctypes.c_bool
    if not _library.scoville_guest_start(os.fsencode(channel)):
        raise Error(
            "the agent cannot start in this process, which may be under a debugger or in a sandbox; "
            "run the program under `scoville` instead"
        )
    for thread in os.listdir("/proc/self/task"):
        _library.scoville_guest_add_thread(int(thread))
    return _mark_of(_library)


def stop() -> None:
    if _library is not None:
        _library.scoville_guest_stop()
