# shellcheck shell=bash
debian build-essential clang lld mold llvm elfutils dwz nim xz-utils openssl tmux zsh fish libc6-dbg python3 python3-venv python3-dev
conda nim-2 nim=2
