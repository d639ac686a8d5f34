# shellcheck shell=bash
# Linux arm64: a cross compiler, and an emulator with a kernel to boot.

# Unpacked rather than installed, since Debian's emulator conflicts with newer builds of qemu's other tools.
unpack_qemu() (
    mkdir -p "$SCOVILLE_TOOLS/qemu/packages" && cd "$SCOVILLE_TOOLS/qemu/packages" &&
        apt-get install -s --no-install-recommends qemu-system-arm | awk '/^Inst/ { print $2 }' |
        xargs apt-get download -qq -o APT::Sandbox::User=root qemu-system-arm debian-installer-12-netboot-arm64 &&
        for package in *.deb; do dpkg -x "$package" .. || exit; done &&
        cd .. && mv usr/lib/debian-installer/images/12/arm64/text/debian-installer/arm64/linux kernel &&
        rm -r packages usr/lib/debian-installer
)

debian gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross cpio
once qemu unpack_qemu
conda python-arm64 --platform linux-aarch64 --no-deps python=3.12
cross_build aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc
