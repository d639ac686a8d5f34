# shellcheck shell=bash
debian clang lld mold llvm elfutils dwz cmake nim xz-utils openssl libc6-dbg libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0 libboost-context1.74.0
# What builds and runs programs that cannot take the agent.
debian musl-tools libclang-rt-dev
[ "$(uname -m)" != x86_64 ] || debian libc6-i386 runsc
conda nim-2 nim=2
