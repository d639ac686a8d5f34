//! The signs in Ruby's core methods.

use crate::advice::{Advice, Sign, code::*};

pub static ADVICE: Advice = Advice {
    signs: &[
        Sign {
            fix: Some("keep the items in a `Set` or a `Hash`"),
            ..Sign::of(
                LINEAR_SEARCH,
                "comparing an array's items one by one",
                &["Array#include?", "Array#index", "Array#find_index"],
            )
        },
        Sign {
            fix: Some("test for the common failure first, or pass `exception: false`"),
            ..Sign::of(EXCEPTIONS, "raising exceptions", &["Kernel#raise", "rb_raise", "rb_exc_raise"])
        },
        Sign::of(SERIALIZATION, "marshalling", &["Marshal.dump", "Marshal.load"]),
    ],
    fixes: &[(COPYING, "append with `<<` in place of `+=`"), (SMALL_IO, "leave `sync` off, and flush once")],
    ..Advice::of(&[super::NAME])
};
