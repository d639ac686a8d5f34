"""`python -m scoville` is the command."""

import os
import signal
import sys

from . import _binary


def main() -> None:
    try:
        binary = _binary.find()
    except _binary.Error as error:
        print(f"scoville: {error}", file=sys.stderr)
        sys.exit(125)
    if sys.platform == "win32":
        import subprocess

        sys.exit(subprocess.call([binary, *sys.argv[1:]]))
    # Python ignores these, and the profiled program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(binary, [binary, *sys.argv[1:]])


if __name__ == "__main__":
    main()
