"""Leaves the GIL free, then holds it on each of two threads, then enters an interpreter with a GIL of its own."""

import sys
import threading

import stage

sys.setswitchinterval(0.125)
stage.introduce()
stage.pause()
stage.pause(stage.write_with_gil)
thread = threading.Thread(target=stage.pause, args=[stage.write_with_gil], kwargs={"main": threading.get_ident()})
thread.start()
thread.join()

if sys.version_info >= (3, 12):
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    script = f"import os; os.write(1, b'self={threading.get_ident()}\\n' + b' ' * (2 << 20) + b'\\n')"
    interpreters.run_string(interpreters.create(), script)
