"""`%%scoville`, for IPython and Jupyter."""

from __future__ import annotations

import argparse
import ast
import html
import os
import shlex
import textwrap
import zlib
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from . import _binary
from ._recording import profile

# A notebook keeps its outputs, so a larger report goes to a file.
_LARGEST_REPORT = 950_000
# An untrusted notebook drops the frame, and so shows the sentence. A style reaches every open notebook.
_IF_UNTRUSTED = (
    "<style>iframe + style + .scoville-untrusted { display: none }</style>"
    '<p class="scoville-untrusted">Trust this notebook, or run the cell again, to see the scoville report.</p>'
)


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


def _show_report(path: str, options: list[str]) -> None:
    page = _binary.run("export", path, "--format=html", "--output=-", *options)
    style = "width:100%;height:640px;border:0;resize:vertical"
    frame = f'<iframe sandbox="allow-scripts" title="scoville" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    if len(frame) <= _LARGEST_REPORT:
        shown = {"text/html": frame + _IF_UNTRUSTED, "text/plain": "<the scoville report>"}
        display(shown, raw=True)  # type: ignore[no-untyped-call]
        return
    # A later cell overwrites the profile, and must not overwrite what this cell names.
    saved = f"{os.path.splitext(path)[0]}.{zlib.crc32(page.encode()):08x}.html"
    _binary.run("export", path, "--format=html", f"--output={saved}", *options)
    print(f"The report is too large to keep in a notebook. Open {saved} in a browser.")


def _options_of_report(words: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--measure")
    parser.add_argument("--own", action="append", default=[])
    parser.add_argument("--raw", action="store_true")
    given = parser.parse_known_args(words)[0]
    measure = [f"--measure={given.measure}"] if given.measure else []
    return [*measure, *(f"--own={glob}" for glob in given.own), *["--raw"] * given.raw]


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
            _show_report(recording.path, _options_of_report(options))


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
