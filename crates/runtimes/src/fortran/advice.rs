//! Fortran's checks, and its fixes.

use crate::advice::{Advice, code::*};

pub static ADVICE: Advice = Advice {
    failed_checks: &["_gfortran_runtime_error*"],
    fixes: &[
        (RUNTIME_CHECKS, "compile without `-fcheck=bounds`; a wrong index then goes unnoticed"),
        (
            NOT_VECTORIZED,
            "compile with `-O3 -march=native -ffp-contract=off`, and declare any assumed-shape arguments `contiguous`",
        ),
        (NARROW_VECTORS, "compile with `-march=native -ffp-contract=off` if it runs only on such CPUs"),
        (DEPENDENCY_CHAIN, "add `!$omp simd reduction(+:VARIABLE)` and `-fopenmp-simd`, which changes the rounding"),
    ],
    ..Advice::of(&[super::NAME])
};
