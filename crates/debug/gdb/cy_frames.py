"""gdb's frames, seen as the Cython functions that they stand for."""

from __future__ import annotations

import json
import linecache
import os
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

import cy_modules
import gdb
from cy_modules import Function, Map, Place


class Frame(NamedTuple):
    native: gdb.Frame
    map: Map
    function: Function
    place: Place

    def heading(self) -> str:
        path = os.path.relpath(self.place.file)
        return f"{self.function.name} at {self.place.file if path.startswith('..') else path}:{self.place.line}"

    def text(self, line: int) -> str:
        """As it was compiled, where the C tells. The C quotes only the ASCII of a line."""
        compiled, today = self.map.texts.get(Place(self.place.file, line)), linecache.getline(self.place.file, line).rstrip()
        return today if not compiled or compiled == today.encode("ascii", "ignore").decode().rstrip() else compiled

    def show(self) -> None:
        while self.map.notes:
            print("note:", self.map.notes.pop())
        print(f"{self.heading()}\n{self.place.line}\t{self.text(self.place.line)}")


def outward(native: gdb.Frame | None) -> Iterator[gdb.Frame]:
    while native is not None:
        yield native
        try:
            native = native.older()
        except gdb.error:
            return


def module_of(native: gdb.Frame) -> cy_modules.Module | None:
    return cy_modules.loaded.get(gdb.solib_name(native.pc()) or "")


def translate(native: gdb.Frame) -> Frame | None:
    module, symbol = module_of(native), native.function()
    if module is None or symbol is None:
        return None
    function = module.map().functions.get(symbol.name.split("(")[0])
    if function is None:
        return None
    return Frame(native, module.map(), function, function.places.get(native.find_sal().line, function.defined))


def cython_frames(start: gdb.Frame | None) -> Iterator[Frame]:
    return filter(None, map(translate, outward(start)))


def python_frames() -> list[str]:
    """The selected thread's, innermost first. scoville reads them from memory, so they need no GIL and no debug info."""
    native = gdb.newest_frame()
    pointer = int(native.read_register("tpidr" if "aarch64" in native.architecture().name() else "fs_base"))
    landmark = int(gdb.parse_and_eval("(unsigned long) &Py_IsInitialized"))
    process = f"/proc/{gdb.selected_inferior().pid}"
    binary = gdb.solib_name(landmark) or f"{process}/exe"
    command = [os.environ["SCOVILLE_GDB_MAPPER"], "debug", "--frames", binary, "--addresses", str(landmark), str(pointer)]
    try:
        # Yama may let only gdb open it.
        with open(f"{process}/mem", "rb") as memory:
            reader = subprocess.run(command, stdin=memory, capture_output=True, check=False)
    except OSError as error:
        return [f"unknown: {error}"]
    if reader.returncode != 0:
        return [f"unknown: {reader.stderr.decode(errors='replace').strip()}"]
    return [f"{function} at {file}:{line}" for function, file, line in json.loads(reader.stdout)] or ["none on this thread"]


def require_process() -> None:
    if gdb.selected_inferior().pid == 0:
        raise gdb.GdbError("The program is not running; start it with `cy run`.")


def selected() -> Frame:
    require_process()
    for frame in cython_frames(gdb.selected_frame()):
        return frame
    problems = (module.map().problem for module in map(module_of, outward(gdb.selected_frame())) if module)
    raise gdb.GdbError(next(filter(None, problems), "No Cython function is running here; use `cy break` and `cy cont`."))


def real_caller(native: gdb.Frame) -> gdb.Frame | None:
    """The frame that a return instruction leads to."""
    real = next((each for each in outward(native) if each.type() != gdb.INLINE_FRAME), native)
    return next((each for each in outward(real.older()) if each.type() != gdb.TAILCALL_FRAME), None)


def height(native: gdb.Frame) -> int:
    """It stays the same during one call, and is greater for its callers."""
    return int((real_caller(native) or native).read_register("sp"))
