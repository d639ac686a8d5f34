"""Python's `and`, `or`, `not` and comparisons, with Python's precedence. What lies between them is left to C."""

from __future__ import annotations

import re
from collections.abc import Callable

import gdb

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
COMPARISON = r"==|!=|(?<![<>-])[<>]=?(?![<>])"
CHANGE = r"<<=|>>=|(?<![=!<>])=(?!=)|\+\+|--"


def outline(text: str) -> str:
    """The same text, with dots in place of whatever stands in quotes or brackets."""
    depth, letters = 0, []
    for letter in re.sub(QUOTED, lambda quoted: "." * len(quoted[0]), text):
        depth -= letter in ")]"
        letters.append(letter if depth <= 0 else ".")
        depth += letter in "(["
    return "".join(letters)


def split(text: str, operator: str) -> list[str]:
    """The operands, and between them the operators, that no brackets enclose."""
    cuts = [cut for found in re.finditer(operator, outline(text)) for cut in found.span()]
    parts = [text[start:end].strip() for start, end in zip([0, *cuts], [*cuts, len(text)])]
    if not all(parts):
        raise gdb.GdbError(f"Something is missing in `{text}`.")
    return parts


def check_condition(text: str) -> None:
    if not text:
        raise gdb.GdbError("Give a condition after `if`, as in `cy break kernels.pyx:33 if i == 500`.")
    if re.search(CHANGE, re.sub(QUOTED, "", text)):
        raise gdb.GdbError(f"`{text}` would change a variable; compare with `==`.")


def deciding(text: str, is_true: Callable[[str], bool]) -> str:
    """The operand that gives the text its value, or `True` or `False`. As in Python, needless ones are not evaluated."""

    def holds(part: str) -> bool:
        return is_true(deciding(part, is_true))

    if re.search(rf"\?|{CHANGE}", outline(text)):
        return text
    for operator, ending in ((r"\bor\b|\|\|", True), (r"\band\b|&&", False)):
        parts = split(text, operator)
        if len(parts) > 1:
            *first, last = parts[::2]
            chosen = next((part for part in first if holds(part) == ending), last)
            return deciding(chosen, is_true) if parts[1].isalpha() else str(holds(chosen))
    if negated := re.fullmatch(r"not\b\s*(.+)", text):
        return str(not holds(negated[1]))
    parts = split(text, COMPARISON)
    if len(parts) > 1:
        links = zip(parts[::2], parts[1::2], parts[2::2])
        return str(all(is_true(f"({left}) {operator} ({right})") for left, operator, right in links))
    if re.fullmatch(r"\(\.+\)", outline(text)):
        return deciding(text[1:-1].strip(), is_true)
    return text
