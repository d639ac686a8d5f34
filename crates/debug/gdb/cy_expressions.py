"""What `cy print` and conditions accept: C expressions in the user's names, unless C would give them another meaning."""

from __future__ import annotations

import keyword
import re
from typing import NamedTuple

import cy_frames
import cy_logic
import cy_names
import cy_values
import gdb

# Quoted text is matched too, so that the words in it are not taken for names.
WORD = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.$])(?<!->)[^\W\d]\w*""")
FIELD = re.compile(r"\s*(?:\.|->)\s*(\w+)")
C_WORDS = {"sizeof", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "void", "const", "size_t"}
NONE_TEST = re.compile(r"(.+?)\s+is\s+(not\s+)?None")
CONSTANTS = {"NULL": "0", "True": "1", "False": "0"}


class Operand(NamedTuple):
    """A variable with its fields and indices."""

    typed: str
    in_c: str
    # Those of a memoryview, which C cannot apply.
    indices: tuple[int, ...] = ()

    def value(self) -> gdb.Value:
        return gdb.parse_and_eval(self.in_c)

    def shown(self) -> str:
        return cy_values.memory_view(self.value(), list(self.indices)) if self.indices else cy_values.readable(self.value())

    def require_c_value(self) -> None:
        if cy_values.is_python_object(self.value()):
            raise gdb.GdbError(f"{self.typed} is a Python object, so it can only be shown whole: `cy print {self.typed}`.")

    def within_expression(self) -> str:
        self.require_c_value()
        if not self.indices:
            return self.in_c
        item = self.shown()
        if not re.fullmatch(r"-?\d[\d.e+-]*", item):
            raise gdb.GdbError(f"{self.typed} is no plain number, so it can only be shown whole: `cy print {self.typed}`.")
        return f"({item})"

    def field(self, name: str) -> Operand:
        value, path = self.value(), ""
        if cy_values.is_python_object(value):
            if cy_values.python_type(value) in (None, "NoneType"):
                raise gdb.GdbError(f"{self.typed} is None or unbound, so it has no {name}.")
            kind = value.type.target().strip_typedefs()
            # A `cdef` class starts with the fields of its base.
            while name not in (fields := {each.name for each in kind.fields()}) and "__pyx_base" in fields:
                path += ".__pyx_base"
                kind = gdb.parse_and_eval(self.in_c + path).type.strip_typedefs()
        elif self.indices:
            raise gdb.GdbError("The fields of a memoryview's item cannot be shown.")
        return Operand(f"{self.typed}.{name}", f"{self.in_c}{path}.{name}")

    def item(self, typed: str, indices: list[int]) -> Operand:
        self.require_c_value()
        value = self.value()
        if cy_values.is_view(value):
            if int(value["data"]) == 0:
                raise gdb.GdbError(f"{self.typed} is None or unbound, so it has no items.")
            return Operand(self.typed + typed, self.in_c, (*self.indices, *indices))
        if len(indices) > 1:
            raise gdb.GdbError(f"{self.typed} is no memoryview, so each index needs its own brackets.")
        kind = value.type.strip_typedefs()
        length = kind.range()[1] + 1 if kind.code == gdb.TYPE_CODE_ARRAY else 0
        if length > 0 and not 0 <= indices[0] < length:
            raise gdb.GdbError(f"That index is outside {self.typed}, a C array of {length} items.")
        return Operand(self.typed + typed, f"{self.in_c}[{indices[0]}]")


def leading_indices(text: str) -> tuple[int, list[str]]:
    """The length of the `[...]` that the text starts with, and the parts between its commas."""
    depth, parts = 0, [""]
    for position, letter in enumerate(text if text.lstrip().startswith("[") else ""):
        depth -= letter in ")]"
        if depth == 0 and letter == "]":
            return position + 1, parts
        if depth == 1 and letter == ",":
            parts.append("")
        elif depth > 0:
            parts[-1] += letter
        depth += letter in "(["
    return 0, []


class Scope:
    """The names of the selected Cython frame."""

    def __init__(self) -> None:
        frame = cy_frames.selected()
        frame.native.select()
        self.function = frame.function.name
        self.own = cy_names.of_function(frame.native)
        self.names = {**cy_names.of_module(frame.native), **self.own}

    def index(self, text: str) -> int:
        value = gdb.parse_and_eval(self.in_c(text))
        if value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT:
            raise gdb.GdbError(f"The index {text} is no integer.")
        return int(value)

    def operand(self, name: str, rest: str) -> tuple[Operand, str]:
        """Returns the text that follows it too."""
        operand = Operand(name, self.names[name])
        while True:
            length, indices = leading_indices(rest)
            if field := FIELD.match(rest):
                operand, length = operand.field(field[1]), field.end()
            elif indices:
                operand = operand.item(rest[:length], [self.index(text) for text in indices])
            else:
                return operand, rest
            rest = rest[length:]

    def in_c(self, text: str) -> str:
        word = WORD.search(text)
        if word is None:
            return text
        name, before, rest = word[0], text[: word.start()], text[word.end() :]
        if name in self.names:
            operand, rest = self.operand(name, rest)
            return before + operand.within_expression() + self.in_c(rest)
        if keyword.iskeyword(name) and name not in CONSTANTS:
            raise gdb.GdbError(
                f"`{name}` cannot stand here. Expressions are C's, joined by `and`, `or`, `not`, `is None` and `is not None`."
            )
        # gdb would take any other name from whichever library has one like it.
        if name.isidentifier() and name not in {*C_WORDS, *CONSTANTS} and not rest.startswith("("):
            raise gdb.GdbError(
                f"{self.function} has no variable {name}; it has {', '.join(sorted(self.own)) or 'none'}. "
                "Of the module's variables, only `cdef` ones can be shown; gdb's own `print` knows C's names."
            )
        return before + CONSTANTS.get(name, name) + self.in_c(rest)

    def is_true(self, text: str) -> bool:
        if test := NONE_TEST.fullmatch(text):
            value = gdb.parse_and_eval(self.whole(test[1]).in_c)
            if cy_values.is_view(value):
                value = value["memview"]
            elif not cy_values.is_python_object(value):
                raise gdb.GdbError(f"{test[1]} is a C value, so it is never None.")
            return (cy_values.python_type(value) == "NoneType") != bool(test[2])
        return text == "True" or (text != "False" and bool(gdb.parse_and_eval(f"!!({self.in_c(text)})")))

    def whole(self, text: str) -> Operand:
        if (first := WORD.match(text)) and first[0] in self.names:
            operand, rest = self.operand(first[0], text[first.end() :])
            if not rest and not operand.indices:
                return operand
        return Operand(text, self.in_c(text))

    def holds(self, condition: str) -> bool:
        return self.is_true(cy_logic.deciding(condition, self.is_true))

    def shown(self, expression: str) -> str:
        expression = cy_logic.deciding(expression, self.is_true)
        if expression in ("True", "False") or NONE_TEST.fullmatch(expression):
            return str(self.is_true(expression))
        if (first := WORD.match(expression)) and first[0] in self.names:
            operand, rest = self.operand(first[0], expression[first.end() :])
            if not rest:
                return operand.shown()
            in_c = operand.within_expression() + self.in_c(rest)
        else:
            in_c = self.in_c(expression)
        return cy_values.readable(gdb.parse_and_eval(in_c))
