"""Says which of IPython's cells each temporary file stands for."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def _python_cells(shell: Any) -> Iterator[dict[str, object]]:
    for file in list(linecache.cache):
        label = shell.compile.format_code_name(file)
        number = label and re.search(r"\d+", label[1])
        if number:
            text = "".join(linecache.getlines(file))
            # What ran has calls in place of magics.
            typed = "".join(shell.history_manager.input_hist_raw[int(number[0]) :][:1])
            if len(typed.rstrip().splitlines()) == len(text.rstrip().splitlines()) and "get_ipython()" in text:
                text = typed
            yield {"file": file, "name": f"In [{number[0]}]", "lines_before": 0, "text": text}


def _cython_cells(shell: Any) -> Iterator[dict[str, object]]:
    """`%%cython` writes the rest of its cell to a file beside the module."""
    from IPython.paths import get_ipython_cache_dir

    inputs = enumerate(shell.history_manager.input_hist_raw)
    numbers = {cell.lstrip().partition("\n")[2].strip(): number for number, cell in inputs if "%%cython" in cell}
    for name in [name for name in list(sys.modules) if name.startswith("_cython_magic_")]:
        source = Path(get_ipython_cache_dir(), "cython", f"{name}.pyx")
        number = source.is_file() and numbers.get(source.read_text(encoding="utf-8").strip())
        if number:
            yield {"file": str(source), "name": f"In [{number}]", "lines_before": 1}


def known() -> list[dict[str, object]]:
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    # Before 8.5, IPython does not say which cell a file is.
    if not hasattr(getattr(shell, "compile", None), "format_code_name"):
        return []
    return [*_python_cells(shell), *_cython_cells(shell)]
