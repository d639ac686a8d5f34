"""Named stretches of a thread's time."""

from __future__ import annotations

import functools
import sys
import time
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from . import _agent

_Function = TypeVar("_Function", bound=Callable[..., Any])
_BEGIN, _END, _CALL = 0, 4, 7
_LONGEST_NAME = 255

# None while nothing records.
mark = _agent.outer_mark()


class span:
    """Marks a block or a function, for `--span NAME` and the timeline. It does nothing unless it is recorded.

    A block must end on the thread that began it, and must not `await` or `yield`. A decorated coroutine or generator
    may: a coroutine is in the span until it returns, and a generator whenever it runs.
    """

    __slots__ = ("_mark", "name")

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        self._mark = mark
        if mark is not None:
            name = _encoded(self.name)
            mark(_BEGIN, name, len(name), 0)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._mark is not None:
            self._mark(_END, b"", 0, 0)

    def __call__(self, function: _Function) -> _Function:
        import inspect

        name = self.name
        if inspect.isasyncgenfunction(function):
            raise TypeError("scoville.span cannot decorate an asynchronous generator; decorate what it calls")

        async def wrapped_coroutine(*arguments: Any, **keywords: Any) -> Any:
            began = time.monotonic_ns()
            try:
                return await function(*arguments, **keywords)
            finally:
                if mark is not None:
                    text = _encoded(name)
                    mark(_CALL, text, len(text), time.monotonic_ns() - began)

        def wrapped_generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from _in_steps(name, function(*arguments, **keywords)))

        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            with span(name):
                return function(*arguments, **keywords)

        chosen: Callable[..., Any] = wrapper
        if inspect.iscoroutinefunction(function):
            wrapped_coroutine.__code__ = _named(wrapped_coroutine.__code__, _encoded(name))
            chosen = wrapped_coroutine
        elif inspect.isgeneratorfunction(function):
            chosen = wrapped_generator
        return cast(_Function, functools.wraps(function)(chosen))


def _encoded(name: object) -> bytes:
    return str(name).encode(errors="backslashreplace")[:_LONGEST_NAME]


@functools.lru_cache(maxsize=4096)
def _named(code: types.CodeType, name: bytes) -> types.CodeType:
    """Tasks take turns on one thread, so a frame with the span's name tells which samples are in it."""
    frame = f"<span {name.decode(errors='replace')}>"
    if sys.version_info >= (3, 11):
        return code.replace(co_name=frame, co_qualname=frame)
    return code.replace(co_name=frame)


def _in_steps(name: str, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Runs a generator, with a span around each step."""
    step: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            with span(name):
                given = step(value)
        except StopIteration as end:
            return end.value
        try:
            step, value = steps.send, (yield given)
        except BaseException as error:  # noqa: BLE001 - it is thrown on in the next step
            step, value = steps.throw, error
