"""Values in readable form."""

from __future__ import annotations

import re
import struct

import cy_names
import gdb

MOST_ITEMS = 8
LONGEST_TEXT = 300
# The repr of any other type would run the user's code.
PLAIN_TYPES = {"NoneType", "bool", "int", "float", "complex", "str", "bytes", "range", "list", "tuple", "dict", "set"}


def call(function: str, argument: int = 0, returns: str = "long") -> int:
    return int(gdb.parse_and_eval(f"(({returns} (*)(long)) {function})({argument})"))


def may_call_python() -> bool:
    try:
        return call("PyGILState_Check", returns="int") == 1
    except gdb.error:
        return False


def python_repr(address: int) -> str:
    text = call("PyObject_Repr", address)
    if not text:
        raise gdb.error("repr failed")
    shown = gdb.parse_and_eval(f"(char *) {call('PyUnicode_AsUTF8', text)}").string("utf-8", "replace")
    call("Py_DecRef", text)
    return shown


def python_type(value: gdb.Value) -> str | None:
    return gdb.parse_and_eval(f"((PyObject *) {int(value)})->ob_type->tp_name").string() if int(value) else None


def python_object(value: gdb.Value) -> str:
    kind = python_type(value)
    if kind is None:
        return "<unbound>"
    if kind in PLAIN_TYPES and may_call_python():
        text = python_repr(int(value))
        return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "..."
    return f"<{kind} object at {int(value):#x}>"


def memory_view(value: gdb.Value, indices: list[int]) -> str:
    if int(value["memview"]) == 0 or int(value["data"]) == 0:
        return "None" if python_type(value["memview"]) == "NoneType" else "<unbound>"
    view = value["memview"]["view"]
    code = view["format"].string() if int(view["format"]) else "?unknown"
    axes = [(int(value["shape"][axis]), int(value["strides"][axis])) for axis in range(min(int(view["ndim"]), 8))]
    # A slice has fewer axes than the buffer that it came from.
    axes = [axis for axis in axes if axis != (0, 0)]

    def items(address: int, rest: list[tuple[int, int]]) -> str:
        if not rest:
            try:
                memory = gdb.selected_inferior().read_memory(address, struct.calcsize(code))
                return repr(struct.unpack(code, bytes(memory))[0])
            except struct.error:
                return "?"
        length, stride = rest[0]
        shown = [items(address + index * stride, rest[1:]) for index in range(min(length, MOST_ITEMS // len(rest)))]
        return "[" + ", ".join(shown + ["..."] * (length > len(shown))) + "]"

    shape, start = tuple(length for length, _ in axes), int(value["data"])
    if len(indices) > len(axes) or any(not -length <= index < length for index, length in zip(indices, shape)):
        raise gdb.GdbError(f"That index is outside the shape {shape}.")
    start += sum(index % length * stride for index, (length, stride) in zip(indices, axes))
    content = items(start, axes[len(indices) :])
    return content if indices else f"memoryview('{code}', shape={shape}) {content}"


def is_view(value: gdb.Value) -> bool:
    return "__Pyx_memviewslice" in str(value.type) and value.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT


def is_python_object(value: gdb.Value) -> bool:
    return re.fullmatch(r"(struct )?(Py\w*Object|__pyx_obj_\w+) \*", str(value.type)) is not None


def readable(value: gdb.Value) -> str:
    try:
        if is_view(value):
            return memory_view(value, [])
        if value.is_optimized_out:
            return "<optimized out>"
        if is_python_object(value):
            return python_object(value)
        return re.sub(r"__pyx_e_(\w+)", lambda member: cy_names.without_scopes(member[1]), str(value))
    except gdb.error as error:
        return f"<{error}>"
