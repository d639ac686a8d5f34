"""Finds the scoville program, and runs it. Slow imports wait until they are needed."""

from __future__ import annotations

import functools
import os
import sys

VERSION = "0.1.0"
_REINSTALL = "reinstall with `pip install --force-reinstall scoville`"


class Error(RuntimeError):
    """scoville could not do what was asked. The message gives the cause and the fix."""


def _located() -> str:
    import shutil
    import sysconfig

    # With `pip install --target` or `--prefix`, the program lies in some `bin` above the package.
    above = [os.path.join(os.path.dirname(__file__), *[os.pardir] * levels, "bin") for levels in (1, 4)]
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", f"{os.name}_user"), *above]
    found = shutil.which("scoville", path=os.pathsep.join(folders)) or shutil.which("scoville")
    if found is None:
        raise Error(f"the scoville program is neither beside {sys.executable} nor on PATH; {_REINSTALL}")
    return os.path.abspath(found)


@functools.cache
def find() -> str:
    """The program that belongs to this package."""
    from . import _process

    binary = _located()
    try:
        _, out, said = _process.output(binary, "--version")
    except OSError as error:
        raise Error(f"cannot run {binary}: {error}; {_REINSTALL}") from None
    version = (out or said).strip()
    if version != f"scoville {VERSION}":
        raise Error(f"this package is scoville {VERSION}, but {binary} says `{version}`; {_REINSTALL}")
    return binary


def cause(said: str) -> str:
    """The program's last line, which says why it failed."""
    lines = said.strip().splitlines()
    return lines[-1].removeprefix("scoville: ") if lines else "the scoville program ended without a word"


def run(*arguments: str) -> str:
    """Returns what the command prints."""
    from . import _process

    status, out, said = _process.output(find(), *arguments)
    # A program that ignores SIGCHLD is never told the status.
    if status != 0 or ("--json" in arguments and not out):
        raise Error(cause(said))
    return out
