//! The signs and the fixes that C++ adds to C's.

use crate::advice::{Advice, Sign, Under, code::*};

pub static ADVICE: Advice = Advice {
    signs: &[Sign {
        under: Under::CompiledLine,
        ..Sign::of(ALLOCATION, "allocating and freeing", &["operator new*", "operator delete*"])
    }],
    failed_checks: &["std::__throw_out_of_range*", "std::__glibcxx_assert_fail*"],
    fixes: &[
        (ALLOCATION, "make the object once outside the loop and reuse it, or call `reserve` first"),
        (COPYING, "pass a reference or move the value, and call `reserve` before a container grows"),
        (RUNTIME_CHECKS, "check the size once before the loop, and index with `[]`, which checks nothing"),
        (
            EXCEPTIONS,
            "test for the common failure first, or use a function that returns an error, such as `std::from_chars`",
        ),
    ],
    ..Advice::of(&[super::NAME])
};
