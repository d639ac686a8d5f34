//! Rust's checks, and its fixes.

use crate::advice::{Advice, code::*};

pub static ADVICE: Advice = Advice {
    failed_checks: &[
        "*::panic_bounds_check",
        "core::slice::index::slice_*",
        "*::panic_const_add_overflow",
        "*::panic_const_mul_overflow",
    ],
    fixes: &[
        (RUNTIME_CHECKS, "iterate with `zip` or `chunks_exact`, or cut the slices to the loop's length before it"),
        (NOT_VECTORIZED, "iterate over slices with `zip`, and build with `opt-level = 3` and `-C target-cpu=native`"),
        (NARROW_VECTORS, "set `RUSTFLAGS='-C target-cpu=native'` if it runs only on such CPUs"),
        (DEPENDENCY_CHAIN, "keep an array of partial sums over `chunks_exact(8)`, which changes the rounding"),
        (FALSE_SHARING, "give each thread's data `#[repr(align(64))]`, or add up in a local variable and store once"),
        (ALLOCATION, "make the buffer once outside the loop and `clear` it, or use `with_capacity`"),
        (COPYING, "borrow the data in place of `clone` or `to_vec`"),
        (SMALL_IO, "wrap the file in a `BufWriter` or a `BufReader`, and flush once"),
    ],
    ..Advice::of(&[super::NAME])
};
