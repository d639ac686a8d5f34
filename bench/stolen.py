"""Spins under 60 different functions, and prints the percentage of the time taken from it."""

import time
from collections.abc import Callable


def spin() -> None:
    start = last = time.monotonic_ns()
    stolen = 0
    while last - start < 1e9:
        now = time.monotonic_ns()
        stolen += now - last if now - last > 3000 else 0
        last = now
    print(f"{100 * stolen / (last - start):.3f}")


# Unused functions stand between the used ones, so that those lie apart in memory, as in a real program.
scope: dict[str, Callable[[], None]] = {"level0": spin}
for level in range(1, 61):
    others = "".join(f"def other{level}_{number}(): return {number}\n" for number in range(20))
    exec(compile(f"def level{level}(): level{level - 1}()\n{others}", f"file{level}.py", "exec"), scope)  # noqa: S102
scope["level60"]()
