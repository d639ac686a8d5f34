# shellcheck shell=bash
debian gdb cmake
# Debian 12's gdb cannot call a program's functions on a CPU with AMX.
conda gdb gdb=18
