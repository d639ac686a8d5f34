"""What `cy print` accepts: C expressions in the user's names, unless C would give them another meaning."""

from __future__ import annotations

import re

import cy_frames
import cy_values
import gdb

# Quoted text is matched too, so that the words in it are not taken for names.
WORD = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.$])(?<!->)[^\W\d]\w*""")
FIELD = re.compile(r"\s*(\.|->)\s*\w+")


def in_c(text: str, names: dict[str, str]) -> gdb.Value:
    return gdb.parse_and_eval(WORD.sub(lambda word: names.get(word[0], word[0]), text))


def leading_index(text: str) -> str | None:
    """The `[...]` that the text starts with, brackets included."""
    depth = 0
    for position, letter in enumerate(text):
        depth += (letter == "[") - (letter == "]")
        if depth == 0 and not letter.isspace():
            return text[: position + 1] if letter == "]" else None
    return None


def check_operand(expression: str, start: int, end: int, names: dict[str, str]) -> None:
    """Follows the fields and indices after the name at `start:end`."""
    while end < len(expression) or start > 0:
        if field := FIELD.match(expression, end):
            end = field.end()
            continue
        operand = expression[start:end]
        value, index = in_c(operand, names), leading_index(expression[end:])
        if cy_values.is_python_object(value):
            raise gdb.GdbError(f"{operand} is a Python object, so it can only be shown whole: `cy print {operand}`.")
        if index is None or cy_values.is_view(value):
            return
        kind = value.type.strip_typedefs()
        length = kind.range()[1] + 1 if kind.code == gdb.TYPE_CODE_ARRAY else 0
        if length > 0 and not 0 <= int(in_c(index.strip()[1:-1], names)) < length:
            raise gdb.GdbError(f"That index is outside {operand}, a C array of {length} items.")
        end += len(index)


def evaluate(expression: str) -> str:
    frame = cy_frames.selected()
    frame.native.select()
    own = cy_values.variables(frame.native)
    names = {**cy_values.module_variables(frame.native), **own}
    item = re.fullmatch(r"(\w+)\[([^\[\]]+)\]", expression)
    name = item[1] if item else expression
    if name.isidentifier() and name not in names:
        raise gdb.GdbError(
            f"{frame.function.name} has no variable {name}; it has {', '.join(sorted(own)) or 'none'}. "
            "Of the module's variables, only `cdef` ones can be shown."
        )
    for word in WORD.finditer(expression):
        if word[0] in names:
            check_operand(expression, word.start(), word.end(), names)
    if item and cy_values.is_view(view := in_c(name, names)):
        return cy_values.memory_view(view, [int(in_c(index, names)) for index in item[2].split(",")])
    return cy_values.readable(in_c(expression, names))
