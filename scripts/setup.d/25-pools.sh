# shellcheck shell=bash
# Libraries that work on threads of their own, or switch stacks.
debian libomp-dev libtbb-dev libopenblas-dev libvips-dev
venv science "$SCOVILLE_TOOLS/python-3.12/bin/python" numpy pandas scikit-learn polars pyarrow numba tbb gevent jinja2
