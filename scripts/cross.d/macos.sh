# shellcheck shell=bash
# macOS, where scoville only reads profiles. With no Apple SDK it can be checked, though not linked or run.

use_std aarch64-apple-darwin
cargo check --locked --profile cross --target aarch64-apple-darwin --bin scoville
