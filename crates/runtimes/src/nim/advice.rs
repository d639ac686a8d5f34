//! Nim's checks, its allocator, and its fixes.

use crate::advice::{Advice, Sign, Under, code::*};

const ALLOCATOR: &[&str] =
    &["rawAlloc", "rawDealloc", "newSeqPayload*", "nimNewObj*", "alignedDealloc", "deallocShared"];

pub static ADVICE: Advice = Advice {
    signs: &[Sign { under: Under::LineOf(super::NAME), ..Sign::of(ALLOCATION, "allocating and freeing", ALLOCATOR) }],
    failed_checks: &["raiseIndexError*", "raiseOverflow*", "raiseRangeError*"],
    fixes: &[
        (
            RUNTIME_CHECKS,
            "put `{.push checks: off.}` and `{.pop.}` around the proc, or build with `-d:danger`; a wrong index or an overflow then goes unnoticed",
        ),
        (
            NOT_VECTORIZED,
            "take the arrays as `openArray` or `ptr UncheckedArray`, and build with `--passC:-march=native --passC:-ffp-contract=off`",
        ),
        (NARROW_VECTORS, "build with `--passC:-march=native --passC:-ffp-contract=off` if it runs only on such CPUs"),
        (ALLOCATION, "make fewer strings and seqs: reuse one with `setLen`, and take parts of one with `toOpenArray`"),
        (COPYING, "pass a slice with `toOpenArray`, or use `move`, `sink` or `lent`"),
    ],
    ..Advice::of(&[super::NAME])
};
