# shellcheck shell=bash
# Linux arm64: a cross compiler, and an emulator with a kernel to boot.

unpack_qemu() (
    unpack_debian qemu qemu-system-arm debian-installer-12-netboot-arm64 && cd "$SCOVILLE_TOOLS/qemu" &&
        mv usr/lib/debian-installer/images/12/arm64/text/debian-installer/arm64/linux kernel && rm -r usr/lib/debian-installer
)

debian gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross cpio
once qemu unpack_qemu
conda python-arm64 --platform linux-aarch64 --no-deps python=3.12
cross_build aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc
