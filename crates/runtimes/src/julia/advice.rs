//! Julia's allocator, its checks, and its fixes.

use crate::advice::{Advice, Sign, Under, code::*};

#[rustfmt::skip]
const ALLOCATOR: &[&str] = &[
    "ijl_gc_pool_alloc*", "ijl_gc_small_alloc", "ijl_gc_big_alloc*", "ijl_gc_managed_malloc", "ijl_alloc_array_*", "ijl_new_array",
    "jl_alloc_genericmemory*", "ijl_alloc_string",
];

pub static ADVICE: Advice = Advice {
    signs: &[
        Sign { under: Under::LineOf(super::NAME), ..Sign::of(ALLOCATION, "allocating and collecting", ALLOCATOR) },
        Sign {
            under: Under::LineOf(super::NAME),
            ..Sign::of(EXCEPTIONS, "throwing", &["ijl_throw", "record_backtrace"])
        },
    ],
    failed_checks: &["*bounds_error*", "*throw_boundserror*"],
    fixes: &[
        (ALLOCATION, "use `@views` for slices, and write into an array made beforehand with `.=`"),
        (RUNTIME_CHECKS, "loop over `eachindex`, or add `@inbounds`; a wrong index then goes unnoticed"),
        (
            NOT_VECTORIZED,
            "put `@inbounds @simd` before the loop, if its indices are right and its passes are independent",
        ),
        (DEPENDENCY_CHAIN, "put `@simd` before the loop, which changes the rounding"),
        (COPYING, "use `@views` for slices, and `sizehint!` before an array grows"),
        (DISPATCH, "pass globals as arguments or make them `const`, and give fields and containers concrete types"),
        (COMPILING, "`scoville report --compiled` lists the methods to precompile or to specialize less"),
    ],
    ..Advice::of(&[super::NAME])
};
