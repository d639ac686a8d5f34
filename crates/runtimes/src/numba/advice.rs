//! Numba's allocator, and its fixes. A line of Python has these causes only under a JIT.

use crate::advice::{Advice, Sign, Under, code::*};

pub static ADVICE: Advice = Advice {
    signs: &[Sign {
        under: Under::CompiledLine,
        ..Sign::of(ALLOCATION, "allocating and freeing arrays", &["NRT_MemInfo_alloc*", "NRT_MemInfo_call_dtor"])
    }],
    fixes: &[
        (DEPENDENCY_CHAIN, "give the function `fastmath=True`, which changes the rounding"),
        (COMPILING, "have the JIT cache its code if it can, as Numba does with `cache=True`"),
        (NOT_VECTORIZED, "pass contiguous arrays, and index them from 0 with the loop's own variable"),
        (ALLOCATION, "make the array once before the loop, and fill it in place"),
    ],
    ..Advice::of(&[super::LANGUAGE])
};
