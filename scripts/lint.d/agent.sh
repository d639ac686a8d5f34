# shellcheck shell=bash
# The agent's library is compiled by a build script, so cargo's own checks pass it by.
rustfmt --check --edition 2024 crates/agent/library/lib.rs
clippy-driver crates/agent/library/lib.rs --edition 2024 --crate-type cdylib -Cpanic=abort --emit metadata \
    --out-dir target/agent-lint -D warnings -D clippy::undocumented_unsafe_blocks
debian clang-tidy
clang-tidy --quiet --warnings-as-errors='*' \
    --checks='bugprone-*,cert-*,-bugprone-easily-swappable-parameters,-clang-analyzer-security.insecureAPI.*' \
    include/scoville.h -- -xc
