# shellcheck shell=bash
# Root folders with other glibcs, older kernels, and the wheel's program to run on them.

# unpack_release RELEASE FOLDER PACKAGE...: packages of another Debian release, through package lists of its own.
unpack_release() (
    work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT && cd "$work" && mkdir -p lists/partial "$2" || exit
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >sources.list
    apt=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
        -o "Dir::Cache=$work" -o Dir::State::Status=/dev/null -o APT::Sandbox::User=root)
    apt-get "${apt[@]}" update || exit
    for package in "${@:3}"; do
        # This one only names the kernel's package.
        [[ $package != linux-image-* ]] || package=$(apt-cache "${apt[@]}" depends "$package" | awk '/Depends/ { print $2 }')
        apt-get "${apt[@]}" download "$package" && dpkg -x "$package"_*.deb "$2" || exit
    done
)

make_kernel() {
    local folder="$SCOVILLE_TOOLS/linux-$1"
    unpack_release "$2" "$folder/package" linux-image-cloud-amd64 && mv "$folder"/package/boot/vmlinuz-* "$folder/kernel" &&
        rm -r "$folder/package"
}

# make_root VERSION [RELEASE]: glibc comes from that Debian release, or else from conda-forge.
make_root() {
    local root="$SCOVILLE_TOOLS/root-$1"
    rm -rf "$root"
    if [ $# = 2 ]; then
        unpack_release "$2" "$root" libc6 || return
        [ -e "$root/lib64" ] || { ln -s usr/lib "$root/lib" && ln -s usr/lib64 "$root/lib64"; }
    else
        conda "glibc-$1" --no-deps "sysroot_linux-64=$1" &&
            cp -al "$SCOVILLE_TOOLS/glibc-$1/x86_64-conda-linux-gnu/sysroot" "$root" || return
    fi
    mkdir -p "$root/usr/lib" "$root/usr/bin" && { [ -e "$root/bin" ] || ln -s usr/bin "$root/bin"; } &&
        ln -sf "$SCOVILLE_TOOLS/programs/bin/bash" "$root/bin/sh" && ln -sf bash "$SCOVILLE_TOOLS/programs/bin/sh" &&
        cp -L "$SCOVILLE_TOOLS/programs/lib/libgcc_s.so.1" "$(dirname "$(find "$root/" -name libc.so.6 -print -quit)")"
}

debian cpio
# conda-forge links its programs for glibc 2.17, so they run in every root.
conda programs bash coreutils grep python=3.12 pandas
for version in 2.17 2.28 2.34; do once "root-$version" make_root "$version"; done
once root-2.31 make_root 2.31 bullseye
once root-2.41 make_root 2.41 trixie
once linux-5.10 make_kernel 5.10 bullseye
once linux-6.1 make_kernel 6.1 bookworm
once qemu-x86 unpack_debian qemu-x86 qemu-system-x86

PROFILE=${PROFILE:-dev} scripts/build-wheel
mkdir -p "$SCOVILLE_TOOLS/wheel"
install target/wheels/scoville "$SCOVILLE_TOOLS/wheel"
