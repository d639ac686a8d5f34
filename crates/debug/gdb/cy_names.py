"""The C expression behind each of the user's names."""

from __future__ import annotations

import linecache
import re

import gdb

PREFIX = "__pyx_v_"
PUNYCODE_PREFIX = "__pyx_U"
OF_COMPREHENSION = re.compile(r"(?:__pyx_cur_scope->)?__pyx_\d+genexpr\d*__pyx_v_(\w+)")


def as_written(c_name: str) -> str | None:
    """None for a name of Cython's own."""
    if c_name.startswith(PUNYCODE_PREFIX + "v_"):
        plain, _, encoded = c_name[len(PUNYCODE_PREFIX) :].rpartition("_")
        c_name = f"__pyx_{plain}-{encoded}".encode().decode("punycode")
    return c_name[len(PREFIX) :] if c_name.startswith(PREFIX) else None


def without_scopes(name: str) -> str:
    """A module's C names hold each part of its own name after that part's length."""
    while length := re.match(r"\d+", name):
        name = name[length.end() + int(length[0]) + 1 :]
    return name


def captured(scope: str, kind: gdb.Type) -> dict[str, str]:
    """Generators and closures keep their variables in an object, which leads to that of the function around them."""
    outer: dict[str, str] = {}
    own: dict[str, str] = {}
    for field in kind.target().fields():
        if field.name == "__pyx_outer_scope" and field.type is not None:
            outer = captured(f"{scope}->{field.name}", field.type)
        elif name := as_written(field.name or ""):
            own[name] = f"{scope}->{field.name}"
    return {**outer, **own}


def text_so_far(native: gdb.Frame) -> list[str]:
    """The function's generated C, up to where it stands."""
    here, function = native.find_sal(), native.function()
    if here.symtab is None or function is None:
        return []
    return linecache.getlines(here.symtab.fullname())[function.line : here.line - 1]


def of_comprehensions(lines: list[str]) -> dict[str, str]:
    """C declares these for the whole function, so debug info cannot tell which are in use."""
    scopes: list[dict[str, str]] = []
    for text in lines:
        if "/* enter inner scope */" in text:
            scopes.append({})
        elif scopes and "/* exit inner scope */" in text:
            scopes.pop()
        elif scopes:
            scopes[-1].update((use[1], use[0]) for use in OF_COMPREHENSION.finditer(text))
    return {name: c_name for scope in scopes for name, c_name in scope.items()}


def of_function(native: gdb.Frame) -> dict[str, str]:
    """An inner name hides an outer one."""
    own: dict[str, str] = {}
    in_scope_object: dict[str, str] = {}
    block: gdb.Block | None = native.block()
    while block is not None:
        for symbol in block:
            if name := as_written(symbol.name):
                own.setdefault(name, symbol.name)
            elif symbol.name == "__pyx_cur_scope" and symbol.type is not None:
                in_scope_object = captured(symbol.name, symbol.type)
        block = None if block.function else block.superblock
    lines = text_so_far(native)
    # An argument that a closure shares is copied to the scope object, and changes only there.
    copies = {text.strip() for text in lines}
    own = {name: c_name for name, c_name in own.items() if f"__pyx_cur_scope->{c_name} = {c_name};" not in copies}
    return {**in_scope_object, **own, **of_comprehensions(lines)}


def of_module(native: gdb.Frame) -> dict[str, str]:
    """Its `cdef` variables."""
    symbols = native.block().static_block or ()
    return {without_scopes(name): symbol.name for symbol in symbols if (name := as_written(symbol.name))}
