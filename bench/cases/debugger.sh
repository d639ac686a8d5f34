#!/usr/bin/env bash
# How long `cy next` takes in an unoptimised Cython module. The loop counter shows that the steps were made.
scoville=$(realpath "${SCOVILLE:?set SCOVILLE to the binary to measure}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R tests/workloads/cython/src/. "$work"
cd "$work"
python=$SCOVILLE_TOOLS/cython-3/bin/python
"$python" -m cython -X show_performance_hints=False hotcy/_kernels.pyx
gcc -O0 -g -shared -fPIC -I"$SCOVILLE_TOOLS/python-3.12/include/python3.12" hotcy/_kernels.c -o hotcy/_kernels.so

cat >commands <<'END'
cy break smooth
cy run
python
import timeit
times = sorted(timeit.repeat(lambda: gdb.execute("cy next", to_string=True), repeat=41, number=1))
print(f"cy next: {times[20] * 1000:.0f} ms, at most {times[-1] * 1000:.0f} ms")
gdb.execute("cy print i")
end
END
program="import array, hotcy._kernels as kernels; kernels.smooth(array.array('d', range(99)), 9)"
"$scoville" debug -x commands --batch -- "$python" -c "$program" | grep -A1 '^cy next'
