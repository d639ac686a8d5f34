# shellcheck shell=bash
cargo fmt --all --check
cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
