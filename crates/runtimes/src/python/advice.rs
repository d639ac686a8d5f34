//! The signs in CPython, NumPy and pandas.

use crate::advice::{Advice, Reach, Sign, Under, code::*};

const NUMPY: &str = "/_multiarray_umath";
#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "PyArray_Scalar", "double_add", "double_subtract", "double_multiply", "double_true_divide", "double_richcompare", "float_add",
    "float_subtract", "float_multiply", "float_richcompare", "long_add", "long_subtract", "long_multiply", "long_richcompare",
    "int_add", "int_richcompare", "ubyte_add", "ubyte_richcompare", "array_item", "get_item_pointer",
];
#[rustfmt::skip]
const WITHOUT_BLAS: &[&str] = &[
    "*_matmul_inner_noblas", "LONG_matmul", "INT_matmul", "HALF_matmul", "UBYTE_matmul", "ULONG_matmul", "SHORT_matmul", "LONG_dot", "INT_dot",
];
const SEARCHES: &[&str] =
    &["list_contains", "tuplecontains", "tuple_contains", "list_index", "list_index_impl", "list_count"];
const PICKLING: &[&str] = &["_pickle_*", "ForkingPickler.dumps", "_Pickler.dump", "_Unpickler.load"];

pub static ADVICE: Advice = Advice {
    signs: &[
        Sign {
            fix: Some("keep the items in a `set` or a `dict`"),
            ..Sign::of(LINEAR_SEARCH, "comparing a sequence's items one by one", SEARCHES)
        },
        Sign {
            within: NUMPY,
            reach: Reach::WholeLine,
            fix: Some(
                "compute on the whole array at once, or compile the loop with Numba or with Cython's memoryviews",
            ),
            ..Sign::of(ELEMENT_LOOP, "handling an array's elements one at a time", SCALARS)
        },
        Sign {
            within: NUMPY,
            fix: Some("give the array a numeric type with `astype`"),
            ..Sign::of(
                OBJECT_ARRAY,
                "an array of Python objects",
                &[
                    "PyUFunc_OO_O",
                    "PyUFunc_O_O*",
                    "OBJECT_add",
                    "OBJECT_less",
                    "OBJECT_greater",
                    "OBJECT_equal",
                    "OBJECT_matmul",
                ],
            )
        },
        Sign {
            within: NUMPY,
            fix: Some("make both arrays contiguous `float32` or `float64`, which rounds large integers"),
            ..Sign::of(NO_BLAS, "a product that NumPy computes without BLAS", WITHOUT_BLAS)
        },
        Sign {
            within: "/pandas/",
            reach: Reach::AroundCallbacks,
            fix: Some("compute on whole columns, or loop over `itertuples()`"),
            ..Sign::of(ROW_LOOP, "pandas's handling of one row at a time", &["*apply_series_generator", "*iterrows"])
        },
        Sign {
            fix: Some(
                "send less between processes: return a summary, or share an array through `multiprocessing.shared_memory`",
            ),
            ..Sign::of(SERIALIZATION, "pickling and unpickling", PICKLING)
        },
        Sign {
            within: "/json/",
            fix: Some("convert less, or use a faster library such as `orjson`"),
            ..Sign::of(SERIALIZATION, "reading and writing JSON", &["*raw_decode", "*iterencode", "*_iterencode*"])
        },
        Sign {
            within: "/re/_compiler.py",
            fix: Some("call `re.compile` once for each pattern, and keep the result"),
            ..Sign::of(COMPILING, "compiling regular expressions", &["compile"])
        },
        Sign {
            under: Under::AnImport,
            fix: Some(
                "unless this was a first run, write the .pyc files with `python -m compileall`, or set PYTHONPYCACHEPREFIX to a folder that can be written",
            ),
            ..Sign::of(NO_BYTECODE_CACHE, "compiling sources that have no cached bytecode", &["*source_to_code"])
        },
    ],
    fixes: &[
        (COPYING, "collect the pieces in a list and join them once, and use views in place of copies"),
        (SMALL_IO, "read or write through a buffered file, and flush once"),
    ],
    ..Advice::of(&[super::NAME, "cython"])
};
