"""A profiler that answers in the lines you wrote.

with scoville.profile("fit.scov") as profile:
    with scoville.span("fit"):
        ...
print(profile)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._binary import VERSION as __version__
from ._binary import Error
from ._recording import profile
from ._spans import span

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["Error", "__version__", "profile", "span"]


def load_ipython_extension(shell: InteractiveShell) -> None:
    """`%load_ext scoville` calls this."""
    from . import _magic

    _magic.register(shell)
