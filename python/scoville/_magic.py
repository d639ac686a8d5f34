"""`%%scoville`, for IPython and Jupyter."""

from __future__ import annotations

import argparse
import ast
import html
import os
import shlex
import textwrap
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from . import _binary
from ._recording import profile

# A notebook keeps its outputs, so a larger report goes to a file.
_LARGEST_REPORT = 950_000


def _with_debug_info(lines: list[str]) -> list[str]:
    """A `%%cython` cell has lines only if it is compiled with -g, which changes none of its code."""
    if lines and lines[0].split()[:1] == ["%%cython"]:
        return [f"{lines[0].rstrip()} --compile-args=-g\n", *lines[1:]]
    return lines


def _compiled(shell: Any, line: str, cell: str) -> tuple[CodeType, CodeType | None]:
    """The cell's statements, and its last expression. Its lines keep the numbers that the user sees."""
    if cell.lstrip().startswith("%%"):
        source = f"# %%scoville {line}\n{shell.transform_cell(cell)}"
    else:
        source = shell.transform_cell(f"# %%scoville {line}\n{textwrap.dedent(cell)}")
    number = len(shell.history_manager.input_hist_raw) - 1
    file = shell.compile.cache(source, number, raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = shell.compile(ast.Expression(tree.body.pop().value), file, "eval")
    return shell.compile(tree, file, "exec"), last


def _show_report(path: str) -> None:
    page = _binary.run("export", path, "--format=html", "--output=-")
    style = "width:100%;height:640px;border:0;resize:vertical"
    frame = f'<iframe sandbox="allow-scripts" title="scoville" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    if len(frame) <= _LARGEST_REPORT:
        display({"text/html": frame, "text/plain": "<the scoville report>"}, raw=True)  # type: ignore[no-untyped-call]
        return
    saved = f"{os.path.splitext(path)[0]}.html"
    _binary.run("export", path, "--format=html", f"--output={saved}")
    print(f"The report is too large to keep in a notebook. Open {saved} in a browser.")


def _run_cell(shell: Any, line: str, cell: str) -> object:
    __tracebackhide__ = True
    if {"-h", "--help"} & set(line.split()):
        raise UsageError("%%scoville takes the options of `scoville run`, which `!scoville help run` lists")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-o", "--output", default="profile.scov")
    statements, last = _compiled(shell, line, cell)
    try:
        given, options = parser.parse_known_args(shlex.split(line))
        recording = profile(given.output, options=options).__enter__()
    except (ValueError, argparse.ArgumentError, _binary.Error) as error:
        raise UsageError(str(error)) from None
    try:
        exec(statements, shell.user_global_ns, shell.user_ns)  # noqa: S102 - the user's own cell
        result = None if last is None else eval(last, shell.user_global_ns, shell.user_ns)
        return None if cell.rstrip().endswith(";") else result
    finally:
        recording.__exit__(None, None, None)
        print(recording, end="")
        if hasattr(shell, "kernel"):
            _show_report(recording.path)


def register(shell: Any) -> None:
    def scoville(line: str, cell: str) -> object:
        """Profiles the cell, and shows where its time went.

        %%scoville [-o FILE] [--waits] [--heap] [--mine] [any other option of `scoville run`]
        """
        __tracebackhide__ = True
        return _run_cell(shell, line, cell)

    shell.register_magic_function(scoville, "cell")
    if _with_debug_info not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(_with_debug_info)
