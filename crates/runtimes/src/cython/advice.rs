//! Cython's checks, its use of the GIL, and its fixes.

use crate::advice::{Advice, Sign, Under, code::*};

const GIL: &[&str] = &["PyGILState_Ensure", "PyGILState_Release", "__Pyx_ErrOccurredWithGIL"];

pub static ADVICE: Advice = Advice {
    signs: &[Sign {
        under: Under::LineOf("cython"),
        fix: Some("declare the functions that it calls `noexcept`, and move any `with gil` out of the loop"),
        ..Sign::of(GIL_IN_LOOP, "taking the GIL and giving it back", GIL)
    }],
    failed_checks: &["__Pyx_RaiseBufferIndexError*"],
    fixes: &[
        (
            RUNTIME_CHECKS,
            "give the function `@cython.boundscheck(False)` and `@cython.wraparound(False)`; a wrong or negative index then goes unnoticed",
        ),
        (
            NOT_VECTORIZED,
            "declare its memoryviews contiguous, as in `double[::1]`, and add `-O3` to `extra_compile_args`",
        ),
        (
            NARROW_VECTORS,
            "add `-march=native` and `-ffp-contract=off` to `extra_compile_args` if it runs only on such CPUs",
        ),
        (RUNTIME_CALLS, "give its variables C types; `scoville annotate --generated` shows the calls"),
        (ALLOCATION, "allocate once before the loop, and reuse that memory"),
    ],
    ..Advice::of(&["cython"])
};
