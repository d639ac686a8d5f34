"""The Cython modules in the process. scoville maps each one's lines when they are first needed."""

from __future__ import annotations

import json
import mmap
import os
import subprocess
from typing import Any, NamedTuple

import gdb


class Place(NamedTuple):
    file: str
    line: int


class Stop(NamedTuple):
    address: int
    place: Place
    opens_line: bool
    opens_function: bool


class Function:
    def __init__(self, data: dict[str, Any], files: list[str], bias: int) -> None:
        self.name: str = data["name"]
        self.defined = Place(files[data["defined"][0]], data["defined"][1])
        self.places = {c_line: Place(files[file], line) for c_line, file, line in data["lines"]}
        self.stops = [Stop(bias + at, Place(files[file], line), *opens) for at, file, line, *opens in data["stops"]]

    def entries(self) -> list[int]:
        return [stop.address for stop in self.stops if stop.opens_function]


class Map:
    """It is empty, with a `problem`, for a module that cannot be mapped."""

    def __init__(self, path: str) -> None:
        self.functions: dict[str, Function] = {}
        self.texts: dict[Place, str] = {}
        self.optimization: str | None = None
        self.notes: list[str] = []
        command = [os.environ["SCOVILLE_GDB_MAPPER"], "debug", "--map", path]
        mapper = subprocess.run(command, capture_output=True, check=False)
        self.problem = mapper.stderr.decode(errors="replace").strip()
        if mapper.returncode != 0:
            return
        data, bias = json.loads(mapper.stdout), load_address(path)
        files = data["files"]
        self.functions = {symbol: Function(each, files, bias) for symbol, each in data["functions"].items()}
        self.texts = {Place(files[file], line): text for file, line, text in data["texts"]}
        self.optimization = data["optimization"]
        if self.optimization:
            self.notes.append(
                f"{os.path.basename(path)} was built with {self.optimization}, so lines may be skipped or repeated "
                "and variables missing or out of date. -Og keeps most of them and -O0 all (meson: -Dbuildtype=debug)."
            )
        if data["changed"]:
            self.notes.append(f"{data['changed']} has changed since the build; rebuild it.")


def load_address(path: str) -> int:
    with open(f"/proc/{gdb.selected_inferior().pid}/maps", errors="surrogateescape") as maps:
        for line in maps:
            if line.rstrip("\n").endswith(" " + path):
                return int(line.split("-")[0], 16)
    raise gdb.GdbError(f"{path} was replaced while it was loaded; start again with `cy run`.")


class Module:
    def __init__(self, path: str) -> None:
        self.path = path
        self._map: Map | None = None

    def mentions(self, word: str) -> bool:
        """A quick test that spares most modules from being mapped."""
        try:
            with open(self.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return content.find(word.encode()) >= 0
        except (OSError, ValueError):
            return False

    def is_mapped(self) -> bool:
        return self._map is not None

    def map(self) -> Map:
        if self._map is None:
            self._map = Map(self.path)
        return self._map


loaded: dict[str, Module] = {}


def add(name: str) -> Module | None:
    """Registers a library that gdb has just seen, if Cython made it."""
    module = Module(os.path.realpath(name))
    if not (name.endswith(".so") and module.mentions("PyInit_") and module.mentions("cython")):
        return None
    loaded[name] = module
    return module
