# shellcheck shell=bash
# Rust's standard library for another target, built from source, so that the installed toolchain stays as it is.

build_std() {
    local target=$1 version=$2 sysroot="$SCOVILLE_TOOLS/std-$1"
    local crate="$sysroot/build" libraries="$sysroot/lib/rustlib/$target/lib"
    conda rust-src --no-deps "rust-src=$version" &&
        rm -rf "$sysroot" && mkdir -p "$crate/src" "$libraries" && touch "$crate/src/lib.rs" &&
        printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n[profile.release]\nopt-level = 1\n' >"$crate/Cargo.toml" &&
        RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zforce-unstable-if-unmarked \
            __CARGO_TESTS_ONLY_SRC_ROOT="$SCOVILLE_TOOLS/rust-src/lib/rustlib/src/rust/library" \
            cargo build --quiet --release -Zbuild-std=std,panic_abort --target "$target" \
            --manifest-path "$crate/Cargo.toml" --target-dir "$crate/target" &&
        cp "$crate/target/$target/release/deps/"*.rlib "$libraries" &&
        rm -r "$libraries"/libempty-* "$crate"
}

# use_std TARGET: a standard library from rustup is used as it is.
use_std() {
    local prefix="CARGO_TARGET_${1//-/_}"
    if [ ! -d "$(rustc --print target-libdir --target "$1")" ]; then
        once "std-$1" build_std "$1" "$(rustc -V | cut -d' ' -f2)"
        export "${prefix^^}_RUSTFLAGS=--sysroot=$SCOVILLE_TOOLS/std-$1"
    fi
}

# cross_build TARGET COMPILER: builds target/TARGET/cross/scoville.
cross_build() {
    local prefix="CARGO_TARGET_${1//-/_}"
    export "${prefix^^}_LINKER=$2"
    use_std "$1"
    cargo build --locked --profile cross --target "$1" --bin scoville
}
