# shellcheck shell=bash
debian python3-dev libpython3.11-testsuite clang libomp-dev libtbb-dev libopenblas-dev libvips-dev libvips-tools openmpi-bin libopenmpi-dev ruby-rack pypy3
install_pythons
install_cython
install_science
venv servers "$SCOVILLE_TOOLS/python-3.12/bin/python" fastapi httpx setproctitle
venv handover "$SCOVILLE_TOOLS/python-3.12/bin/python" pandas scikit-learn duckdb 'dask[array]' jax
venv generators "$SCOVILLE_TOOLS/python-3.12/bin/python" pythran mypy pybind11 setuptools
conda torch python=3.12 pytorch-cpu
venv cython-3.0 "$SCOVILLE_TOOLS/python-3.11/bin/python" 'cython==3.0.*' setuptools
venv cython-0.29 "$SCOVILLE_TOOLS/python-3.10/bin/python" 'cython==0.29.*' setuptools
venv notebook "$SCOVILLE_TOOLS/python-3.12/bin/python" ipykernel nbclient pytest pytest-xdist cython setuptools
# A notebook's cell shows the HTML report.
install_browsers
# Debian 12's gdb cannot call a program's functions on a CPU with AMX.
conda gdb gdb=18
