"""Breakpoints by Cython name or line. They wait for their module, and become ordinary gdb breakpoints."""

from __future__ import annotations

import os
import re

import cy_expressions
import cy_frames
import cy_modules
import gdb
from cy_modules import Function, Map, Module


class Conditional(gdb.Breakpoint):
    def __init__(self, address: int, test: str) -> None:
        super().__init__(f"*{address:#x}")
        self.test = test
        # The names at one address never change, and are slow to find.
        self.scope: cy_expressions.Scope | None = None

    def stop(self) -> bool:
        try:
            cy_frames.selected().native.select()
            self.scope = self.scope or cy_expressions.Scope()
            return self.scope.holds(self.test)
        except (gdb.error, gdb.GdbError) as error:
            print(f"Stopped because `{self.test}` cannot be tested here: {error}")
            return True


class Request:
    def __init__(self, text: str, condition: str | None) -> None:
        self.text, self.condition = text, condition
        where, _, line = text.rpartition(":")
        self.line = int(line) if where and line.isdecimal() else None
        if self.line is None and not re.fullmatch(r"[^\W\d][\w.]*", text):
            raise gdb.GdbError("Name a function or a line, as in `cy break smooth` or `cy break kernels.pyx:33`.")
        # cygdb names a file by its module.
        self.file = where if where.endswith((".pyx", ".pxd", ".pxi", ".py")) else where.replace(".", "/") + ".pyx"
        self.breakpoints: list[gdb.Breakpoint] = []
        self.problems: list[str] = []

    def _may_be_in(self, module: Module) -> bool:
        if self.line is None:
            return module.mentions(self.text.rpartition(".")[2])
        return not self.file.endswith(".pyx") or module.mentions(os.path.basename(self.file))

    def _names(self, function: Function, module: Module) -> bool:
        dotted = os.path.dirname(module.path).replace("/", ".") + "." + os.path.basename(module.path).split(".")[0]
        return f"{dotted}.{function.name}".endswith("." + self.text)

    def _line_addresses(self, lines: Map) -> list[int]:
        ending = "/" + os.path.normpath(self.file).lstrip("/")
        stops = [stop for each in lines.functions.values() for stop in each.stops if ("/" + stop.place.file).endswith(ending)]
        # In optimised code, the first piece of a line may lie on a path that is never taken.
        found = [stop.address for stop in stops if stop.place.line == self.line and (stop.opens_line or lines.optimization)]
        if stops and not found:
            nearest = min((stop.place.line for stop in stops), key=lambda line: abs(line - (self.line or 0)))
            self.problems.append(f"{self.text} has no code in a function; the nearest line that has is {nearest}.")
            print(self.problems[-1])
        return found

    def apply(self, module: Module) -> None:
        if not self._may_be_in(module):
            return
        lines = module.map()
        if lines.problem:
            self.problems.append(lines.problem)
        if self.line is None:
            found = [at for each in lines.functions.values() if self._names(each, module) for at in each.entries()]
        else:
            found = self._line_addresses(lines)
        for address in sorted(set(found)):
            self.breakpoints.append(Conditional(address, self.condition) if self.condition else gdb.Breakpoint(f"*{address:#x}"))
            self.breakpoints[-1].silent = True

    def explain_miss(self) -> None:
        if not self.breakpoints:
            print(f"No breakpoint was set for {self.text}.")
            print("\n".join(self.problems[-3:]) or "No imported Cython module has it; check its spelling.")

    def withdraw(self) -> None:
        for each in self.breakpoints:
            if each.is_valid():
                each.delete()
        self.breakpoints, self.problems = [], []


requests: list[Request] = []


def add(request: Request) -> None:
    requests.append(request)
    for module in cy_modules.loaded.values():
        request.apply(module)
    if not request.breakpoints:
        print("\n".join([*request.problems[-3:], f"{request.text} is pending until a module that has it is imported."]))


def delete(text: str) -> None:
    for request in [request for request in requests if text in ("", request.text)]:
        request.withdraw()
        requests.remove(request)


def on_library(event: gdb.NewObjFileEvent) -> None:
    module = cy_modules.add(event.new_objfile.username or "")
    if module:
        for request in requests:
            request.apply(module)


def on_exit(_event: gdb.ExitedEvent) -> None:
    """The next run loads its modules at other addresses."""
    for request in list(requests):
        request.explain_miss()
        was_deleted = request.breakpoints and not any(each.is_valid() for each in request.breakpoints)
        request.withdraw()
        if was_deleted:
            requests.remove(request)
    cy_modules.loaded.clear()
