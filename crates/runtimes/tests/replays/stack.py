"""Prints its addresses and its own stack, then sleeps in that stack."""
import ctypes
import sys
import threading
import time


def stack(frame):
    while frame:
        yield f"{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}:{frame.f_lineno}"
        frame = frame.f_back


class Größe:
    def __init__(self):
        sorted([1], key=self.key)

    def key(self, _):
        runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
        print(sys.version_info[1], threading.get_ident(), runtime, runtime + 800)
        time.sleep(print("|".join(stack(sys._getframe())), flush=True) or 60)


def descend(depth):
    return descend(depth - 1) if depth else Größe()


def outer():
    yield descend(2)


list(outer())
