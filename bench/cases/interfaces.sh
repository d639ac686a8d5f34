#!/usr/bin/env bash
# Time and memory of each view and export: for PyTorch, a parallel build, a large C++ binary and an hour of windows. And the packages.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp tests/workloads/python/overhead.py tests/workloads/cost/{train.py,templates.cpp,templates.mk} "$work"
script=$PWD/bench/interfaces.py
cd "$work"
python3 -B "$script" "$@"
