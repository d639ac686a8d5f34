"""The scoville process that records this one. src/commands/inside.rs lists what the two say to each other."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import socket
import time
from collections.abc import Sequence
from typing import Any

from . import _agent, _binary, _process

# The program's own files get the descriptors that they would get alone.
_HIGH_DESCRIPTOR = 200


def _moved_up(connection: socket.socket) -> socket.socket:
    try:
        moved = fcntl.fcntl(connection, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    except OSError:
        return connection
    connection.close()
    return socket.socket(fileno=moved)


class Recorder:
    def __init__(self, options: Sequence[str]) -> None:
        command = [_binary.find(), "attach", "--from-inside", str(os.getpid()), *options]
        near, far = socket.socketpair()
        self._socket = _moved_up(near)
        self._socket.setblocking(True)
        self._lines = self._socket.makefile("rb")
        self._pid = 0
        with far:
            far.setblocking(True)
            _process.run_on(far.fileno(), *command)

    def _say(self, message: dict[str, object]) -> None:
        # If it has gone, its last words say why.
        with contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def _hear(self) -> dict[str, Any]:
        said = b""
        with contextlib.suppress(OSError):
            for line in self._lines:
                if line.startswith(b"{"):
                    return {"said": said.decode(errors="replace"), **json.loads(line)}
                said += line
        raise _binary.Error(_binary.cause(said.decode(errors="replace")))

    def start(self) -> _agent.Mark:
        self._pid = self._hear()["pid"]
        _agent.allow_reading(self._pid)
        self._say({})
        paths = self._hear()
        mark = _agent.start(paths["library"], paths["channel"])
        self._say({"began_ns": time.monotonic_ns()})
        return mark

    def finish(self, cells: list[dict[str, object]]) -> tuple[str, str]:
        """Returns the profile's path, and what the command would have printed."""
        self._say({"cells": cells})
        result = self._hear()
        if result["path"] is None:
            raise _binary.Error(f"the profile could not be saved whole:\n{result['said']}{result['text']}")
        return result["path"], result["said"] + result["text"]

    def close(self) -> None:
        """Ends the conversation, and waits a moment for the process to go."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.forget()
        deadline = time.monotonic() + 1
        while self._pid and self._is_running() and time.monotonic() < deadline:
            time.sleep(0.001)
        # An orphan comes back to a container's first process.
        with contextlib.suppress(ChildProcessError):
            if self._pid:
                os.waitpid(self._pid, os.WNOHANG)

    def forget(self) -> None:
        """For a forked child, which must not end its parent's recording."""
        # The program may have closed the descriptor.
        with contextlib.suppress(OSError):
            self._lines.close()
            self._socket.close()

    def _is_running(self) -> bool:
        try:
            with open(f"/proc/{self._pid}/stat", "rb") as file:
                return not file.read().rpartition(b")")[2].startswith(b" Z")
        except OSError:
            return False
