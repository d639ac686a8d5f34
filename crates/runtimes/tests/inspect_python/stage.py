"""Holds a fixture still while the test reads it."""

import ctypes
import os
import sys
import threading

# More than a pipe holds, so the write cannot return before the test has read it.
PADDING = b" " * (2 << 20) + b"\n"


def introduce():
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    print(sys.version_info[1], runtime, flush=True)


def pause(write=os.write, **facts):
    """Tells the test some numbers, and stays inside one call of `write` until it has looked."""
    facts["self"] = threading.get_ident()
    text = " ".join(f"{name}={value}" for name, value in facts.items())
    write(1, text.encode() + b"\n" + PADDING)


def write_with_gil(file, data):
    ctypes.PyDLL(None).write(file, data, ctypes.c_size_t(len(data)))
