//! The C library's signs, and the fixes for gcc and clang.

use crate::advice::{Advice, Sign, Under, code::*};

#[rustfmt::skip]
const ALLOCATOR: &[&str] = &[
    "malloc", "calloc", "realloc", "free", "cfree", "__libc_malloc", "__libc_calloc", "__libc_realloc", "__libc_free",
    "posix_memalign", "aligned_alloc", "_int_malloc", "_int_free", "mi_malloc*", "mi_free", "_rjem_*", "tc_malloc", "tc_free",
];
#[rustfmt::skip]
const MATH: &[&str] = &[
    "pow", "powf", "exp", "expf", "exp2", "log", "logf", "log2", "log10", "sin", "sinf", "cos", "cosf", "tan", "tanh", "tanhf",
    "sincos", "sincosf", "atan", "atan2", "atan2f", "acos", "asin", "hypot", "fmod", "cbrt", "erf", "__ieee754_*", "__pow*",
    "__exp*", "__log*", "__sin*", "__cos*", "__tan*", "__atan*",
];

pub static ADVICE: Advice = Advice {
    signs: &[
        Sign { under: Under::CompiledLine, ..Sign::of(ALLOCATION, "allocating and freeing", ALLOCATOR) },
        Sign {
            under: Under::CompiledLine,
            within: "/libm",
            ..Sign::of(MATH_CALL, "a function of the math library", MATH)
        },
        Sign::of(COPYING, "copying memory", &["memcpy", "memmove", "__memcpy*", "__memmove*"]),
        Sign::of(
            EXCEPTIONS,
            "throwing and unwinding",
            &["__cxa_throw", "__cxa_rethrow", "_Unwind_RaiseException", "_Unwind_Resume"],
        ),
    ],
    fixes: &[
        (
            NOT_VECTORIZED,
            "compile with `-O3 -march=native -ffp-contract=off`, and mark pointers that do not overlap `restrict`",
        ),
        (
            NARROW_VECTORS,
            "compile with `-march=native -ffp-contract=off` if it runs only on such CPUs, or give the function `target_clones`",
        ),
        (
            DEPENDENCY_CHAIN,
            "keep several partial sums, or add `#pragma omp simd reduction(+:VARIABLE)` and `-fopenmp-simd`; either changes the rounding",
        ),
        (FALSE_SHARING, "give each thread's data `alignas(64)`, or add up in a local variable and store once"),
    ],
    ..Advice::of(&["c", "c++"])
};
