# shellcheck shell=bash
# macOS, where scoville only reads profiles. With no Apple SDK it can be checked, though not linked or run.

use_std aarch64-apple-darwin
# The one C library, that of HTTPS, needs the SDK's headers. A check needs none of its code, so none is compiled.
CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true \
    cargo check --locked --profile cross --target aarch64-apple-darwin --bin scoville
