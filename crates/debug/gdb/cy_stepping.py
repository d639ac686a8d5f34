"""Steps by running at full speed to breakpoints on the places where a step can end."""

from __future__ import annotations

import re

import cy_frames
import cy_modules
import gdb
from cy_frames import Frame

# A module with more functions than this is searched by name, to keep a step quick.
MOST_ENTRIES = 60


class Goal(gdb.Breakpoint):
    """Stops only this thread, and not in calls deeper than `least_height`."""

    def __init__(self, address: int, least_height: int, internal: bool) -> None:
        super().__init__(f"*{address:#x}", internal=internal)
        self.silent = True
        self.thread = gdb.selected_thread().global_num
        self.least_height = least_height

    def stop(self) -> bool:
        return cy_frames.height(gdb.newest_frame()) >= self.least_height


def other_lines(frame: Frame) -> dict[int, int]:
    height = cy_frames.height(frame.native)
    return {stop.address: height for stop in frame.function.stops if stop.place != frame.place}


def way_out(frame: Frame) -> dict[int, int]:
    caller = next(cy_frames.cython_frames(frame.native.older()), None)
    if caller and cy_frames.height(caller.native) == cy_frames.height(frame.native):
        # It was inlined, so there is no return to wait for.
        return {**way_out(caller), **other_lines(caller)}
    native = caller.native if caller else cy_frames.real_caller(frame.native)
    return {native.pc(): cy_frames.height(native)} if native else {}


def callees(frame: Frame) -> dict[int, int]:
    words = set(re.findall(r"\w+", frame.text(frame.place.line)))
    maps = [module.map() for module in cy_modules.loaded.values() if module.is_mapped()]
    functions = [each for lines in maps for each in lines.functions.values() if each.name.rpartition(".")[2] in words]
    if len(frame.map.functions) <= MOST_ENTRIES:
        functions += frame.map.functions.values()
    return {address: 0 for function in functions for address in function.entries()}


wanted: dict[int, int] = {}
planted: list[Goal] = []


def plant() -> None:
    # At an internal breakpoint, gdb hides the inlined functions that begin there.
    internal = not cy_frames.selected().map.optimization
    planted.extend(Goal(address, height, internal) for address, height in wanted.items())


def run_to(goals: dict[int, int]) -> None:
    wanted.update(goals)
    try:
        # Only a command's output can be silenced, and gdb announces each numbered breakpoint.
        gdb.execute("python __import__('cy_stepping').plant()", to_string=True)
        gdb.execute("continue")
    finally:
        for each in planted:
            if each.is_valid():
                each.delete()
        planted.clear()
        wanted.clear()


def step() -> None:
    frame = cy_frames.selected()
    run_to({**way_out(frame), **other_lines(frame), **callees(frame)})


def step_over() -> None:
    frame = cy_frames.selected()
    run_to({**way_out(frame), **other_lines(frame)})


def finish() -> None:
    run_to(way_out(cy_frames.selected()))
