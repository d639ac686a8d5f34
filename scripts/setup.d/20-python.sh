# shellcheck shell=bash
for version in 3.9 3.10 3.11 3.12 3.13 3.14 3.15; do
    conda "python-$version" "python=$version"
done
for version in 3.13 3.14; do
    conda "python-${version}t" "python=$version" python-freethreading
done
conda uv uv
debian libpython3.11-testsuite ninja-build pkg-config
venv cython-3 "$SCOVILLE_TOOLS/python-3.12/bin/python" 'cython>=3.1,<4' meson-python setuptools pytest scikit-image==0.26.0
venv cython-3.0 "$SCOVILLE_TOOLS/python-3.11/bin/python" 'cython==3.0.*' setuptools
venv cython-0.29 "$SCOVILLE_TOOLS/python-3.10/bin/python" 'cython==0.29.*' setuptools
venv notebook "$SCOVILLE_TOOLS/python-3.12/bin/python" ipykernel nbclient pytest pytest-xdist cython setuptools
