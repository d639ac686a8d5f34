"""Times every command on large recordings. bench/cases/interfaces.sh runs this in a folder of workloads."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import compare, run
from sampling import PYTHON, RUBY, SCOVILLE, TOOLS, after_exit, printed

VIEWS = ("", "--mine", "--procedures", "--stacks", "--threads", "--processes", "--modules", "--measure elapsed", "--json -n 0 --stacks")
FORMATS = ("html", "pprof", "firefox", "speedscope", "folded", "flamegraph", "trace")
COMMANDS = [f"report {view} {{0}}" for view in VIEWS] + [f"export --format {name} -o exported {{0}}" for name in FORMATS]
COMMANDS += ["annotate {0}", "annotate --asm {0}", "explain {0}", "timeline {0}", "timeline --svg exported {0}", "diff {0} {0}"]


def seconds_and_mebibytes(arguments: str) -> str:
    started = time.perf_counter()
    with subprocess.Popen([SCOVILLE, *shlex.split(arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return f"{time.perf_counter() - started:6.2f} s {usage.ru_maxrss / 1024:5.0f} MiB" if status == 0 else f"{'refused':>18}"


def time_commands(*profiles: str) -> None:
    for command in COMMANDS:
        figures = "  ".join(seconds_and_mebibytes(command.format(profile)) for profile in profiles)
        print(f"  {command.replace(' {0}', '').replace(' -o exported', ''):34} {figures}", flush=True)


def record(title: str, *commands: str) -> None:
    names = [f"{index}.scov" for index in range(len(commands))]
    ends = "  ".join(f"{after_exit(command, f'{SCOVILLE} -o {name}'):6.2f} s{'':10}" for name, command in zip(names, commands, strict=True))
    sizes = "  ".join(f"{Path(name).stat().st_size / 1000:15.0f} KB" for name in names)
    print(f"{title}\n  {'from the exit to the summary':34} {ends}\n  {'the profile':34} {sizes}")
    time_commands(*names)


def torch() -> None:
    record("training with PyTorch, and for ten times as long", *(f"{TOOLS}/torch/bin/python train.py {seconds}" for seconds in (2, 20)))


def build() -> None:
    record("a parallel build of C++, and one of ten times the files", *(f"make -s -B -j4 -f templates.mk FILES={files}" for files in (2, 20)))
    record(f"what that has built, of {Path('templates').stat().st_size >> 20} MiB", "./templates")


def windows() -> None:
    run(f"{SCOVILLE} --every 5 -o window.%t {PYTHON} -c 'import runpy; [runpy.run_path(\"overhead.py\") for _ in range(14)]'")
    copies = [shutil.copy(min(Path().glob("window.*")), f"copy.{index}") for index in range(720)]
    print("six minutes of windows of 5 s, and an hour")
    time_commands(" ".join(copies[:72]), " ".join(copies))


def packages() -> None:
    """Each program times its second block, since the first loads the package's code."""
    repository = Path(__file__).parent.parent
    paths = f"PATH={Path(SCOVILLE).parent}:$PATH PYTHONPATH={repository}/python RUBYLIB={repository}/ruby/lib JULIA_LOAD_PATH={repository}/julia:@stdlib"
    programs = {
        "Python": f"{PYTHON} -B -c 'import scoville, timeit\ndef block():\n with scoville.profile(): pass\nblock(); print(timeit.timeit(block, number=1))'",
        "Ruby": f"{RUBY} -rscoville -e 'Scoville.profile {{}}; began = Time.now; Scoville.profile {{}}; p Time.now - began'",
        "Julia": f"{TOOLS}/julia-1.12/bin/julia -e 'using Scoville; block() = Scoville.@profile nothing; block(); println(@elapsed block())'",
    }
    compare("seconds to record an empty block from inside", {name: printed(f"{paths} {program}") for name, program in programs.items()})


PARTS = {part.__name__: part for part in (torch, build, windows, packages)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
