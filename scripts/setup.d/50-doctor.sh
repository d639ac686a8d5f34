# shellcheck shell=bash
debian gdb cmake
