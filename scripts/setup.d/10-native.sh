# shellcheck shell=bash
debian build-essential clang lld mold llvm elfutils dwz nim xz-utils openssl tmux zsh fish libc6-dbg python3 python3-venv python3-dev
# What builds programs that cannot take the agent, and runtimes with signals of their own.
debian gfortran musl-tools libclang-rt-dev default-jdk-headless
[ "$(uname -m)" != x86_64 ] || debian libc6-i386 runsc
conda nim-2 nim=2
