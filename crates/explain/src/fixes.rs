//! The fix for a cause: that of the line's language, or else a general one.

use scoville_runtimes::advice::{self, code::*};

const GENERAL: [(&str, &str); 22] = [
    (
        POINTER_CHASING,
        "keep the items in an array in the order in which they are visited, or follow several chains at once",
    ),
    (CACHE_MISSES, "make the data smaller, or visit it in the order in which it lies"),
    (FALSE_SHARING, "keep each thread's data 64 bytes apart, or add up in a local variable and store once"),
    (CONTENDED_ATOMIC, "give each thread a value of its own, and combine them at the end"),
    (NOT_VECTORIZED, "let the compiler optimize fully, and tell it that the arrays do not overlap"),
    (NARROW_VECTORS, "compile for this CPU, if the program runs only on such CPUs"),
    (DEPENDENCY_CHAIN, "keep several partial sums, which changes the rounding"),
    (MATH_CALL, "call it less often: keep the results that repeat, or use a vectorized math library"),
    (RUNTIME_CHECKS, "check the range once before the loop"),
    (BRANCH_MISSES, "replace the loop's unpredictable condition with arithmetic or a select, or sort the data by it"),
    (ALLOCATION, "allocate once outside the loop, and reuse that memory"),
    (COPYING, "work on the data where it lies, and reserve a buffer's whole size before it grows"),
    (SMALL_IO, "collect the data in a buffer, and read, write or flush less often"),
    (EXCEPTIONS, "test for the common failure first, and keep exceptions for the rare ones"),
    (SERIALIZATION, "convert less data, or convert it once"),
    (PAGE_FAULTS, "reuse memory, or touch less of it; record with `--measure touched` to see where"),
    (KERNEL, "make fewer system calls, or move less data through them"),
    (RUNTIME_CALLS, "give its variables native types"),
    (IMPORTS, "import less, or only where it is needed"),
    (COMPILING, "have the JIT keep its compiled code between runs, if it can"),
    (GARBAGE_COLLECTION, "make or keep fewer objects; `--mine --phase gc` shows the lines"),
    (DISPATCH, "give the values there concrete types, and avoid untyped globals"),
];

pub fn of(code: &str, language: &str) -> String {
    let general = || GENERAL.iter().find(|&&(known, _)| known == code).map(|&(_, fix)| fix);
    advice::fix(code, language).or_else(general).unwrap_or_default().to_owned()
}
