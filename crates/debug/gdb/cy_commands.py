"""The `cy` commands, and what is printed at each stop."""

from __future__ import annotations

import re
from collections.abc import Callable

import cy_breaks
import cy_expressions
import cy_frames
import cy_logic
import cy_stepping
import gdb


class Command(gdb.Command):
    def __init__(self, name: str, summary: str, action: Callable[[str], object]) -> None:
        self.__doc__ = summary
        self.action = action
        super().__init__(f"cy {name}", gdb.COMMAND_USER)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            self.action(argument.strip())
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None


class Cy(gdb.Command):
    """Debug Cython code by its own lines and names."""

    def __init__(self) -> None:
        super().__init__("cy", gdb.COMMAND_USER, prefix=True)


def count(argument: str) -> int:
    if argument and not argument.isdecimal():
        raise gdb.GdbError(f"Expected a number, not {argument}.")
    return int(argument or 1)


def repeated(action: Callable[[], None]) -> Callable[[str], object]:
    def repeat(argument: str) -> None:
        for _ in range(count(argument)):
            action()

    return repeat


def add_breakpoints(argument: str) -> None:
    places, *rest = re.split(r"(?:^|\s)if\b\s*", argument, maxsplit=1)
    condition = rest[0] if rest else None
    if condition is not None:
        cy_logic.check_condition(condition)
    # A mistake in any of them sets none.
    for request in [cy_breaks.Request(text, condition) for text in places.split() or [""]]:
        cy_breaks.add(request)


def backtrace(_argument: str) -> None:
    cy_frames.require_process()
    for number, frame in enumerate(cy_frames.cython_frames(gdb.newest_frame())):
        print(f"#{number}  {frame.heading()}")
    print("Python frames:", *cy_frames.python_frames(), sep="\n    ")


def move(distance: int) -> None:
    current = cy_frames.selected().native
    frames = list(cy_frames.cython_frames(gdb.newest_frame()))
    number = [frame.native for frame in frames].index(current) + distance
    if not 0 <= number < len(frames):
        raise gdb.GdbError(f"There is no Cython frame {'above' if distance > 0 else 'below'} this one.")
    frames[number].native.select()
    frames[number].show()


def list_lines(argument: str) -> None:
    frame = cy_frames.selected()
    middle = count(argument) if argument else frame.place.line
    for line in range(max(middle - 5, 1), middle + 6):
        print(f"{'>' if line == frame.place.line else ' '} {line}\t{frame.text(line)}")


def print_locals(_argument: str) -> None:
    scope = cy_expressions.Scope()
    for name in sorted(scope.own):
        print(f"{name} = {scope.shown(name)}")


def print_value(expression: str) -> None:
    if not expression:
        raise gdb.GdbError("Name a variable, as in `cy print total`.")
    print(f"{expression} = {cy_expressions.Scope().shown(expression)}")


def on_stop(event: gdb.StopEvent) -> None:
    frame = next(cy_frames.cython_frames(gdb.newest_frame()), None)
    if frame:
        frame.show()
    elif isinstance(event, gdb.BreakpointEvent) and isinstance(event.breakpoints[0], cy_stepping.Goal):
        print("Left the Cython code; `cy bt` shows the caller and `cy cont` goes on.")


Cy()
Command("break", "Stop at each FUNCTION or FILE:LINE, perhaps only `if CONDITION`.", add_breakpoints)
Command("delete", "Remove one `cy break`, or all.", cy_breaks.delete)
Command("run", "Start the program.", lambda arguments: gdb.execute(f"run {arguments}"))
Command("cont", "Continue.", lambda _: gdb.execute("continue"))
Command("step", "Run to the next line, entering Cython calls.", repeated(cy_stepping.step))
Command("next", "Run to the next line of this function.", repeated(cy_stepping.step_over))
Command("finish", "Run until this function returns.", repeated(cy_stepping.finish))
Command("list", "Show the source around this line, or around LINE.", list_lines)
Command("bt", "Show the Cython and Python frames.", backtrace)
Command("backtrace", "The same as `cy bt`.", backtrace)
Command("up", "Select the calling Cython frame.", lambda argument: move(count(argument)))
Command("down", "Select the called Cython frame.", lambda argument: move(-count(argument)))
Command("locals", "Print this function's variables.", print_locals)
Command("print", "Print a variable, a memoryview's item or a C expression.", print_value)
# A fault while printing an object must not leave the program inside our call.
gdb.execute("set unwindonsignal on", to_string=True)
gdb.events.new_objfile.connect(cy_breaks.on_library)
gdb.events.exited.connect(cy_breaks.on_exit)
gdb.events.stop.connect(on_stop)
