# shellcheck shell=bash
# The agent's library is compiled by a build script, so cargo's own checks pass it by.
rustfmt --check --edition 2024 crates/agent/library/lib.rs
rustc crates/vm/src/lib.rs --edition 2024 --crate-name scoville_vm --crate-type rlib --emit metadata --out-dir target/agent-lint
for build in sampler heap; do
    clippy-driver crates/agent/library/lib.rs --edition 2024 --crate-type cdylib -Cpanic=abort --emit metadata \
        --cfg "$build" --extern scoville_vm=target/agent-lint/libscoville_vm.rmeta --out-dir target/agent-lint \
        -D warnings -D clippy::undocumented_unsafe_blocks
done
debian clang-tidy
clang-tidy --quiet --warnings-as-errors='*' \
    --checks='bugprone-*,cert-*,-bugprone-easily-swappable-parameters,-clang-analyzer-security.insecureAPI.*' \
    include/scoville.h -- -xc
