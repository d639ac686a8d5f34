//! The decoders of symbols. A name is never longer than its symbol, but for C++'s and Rust's, which have a bound.

use crate::Target;
use scoville_binary::without_clone_suffix;
use scoville_runtimes::{cpp, cython, julia, nim, rust};

const SEEDS: [&str; 8] = [
    "__pyx_fuse_0_1__pyx_pw_5hotcy_1m_3Acc_1add",
    "X5BX5Deq___mang_u32",
    "cafXC3XA9___a_1",
    "_ZN4mang5plus_E3int",
    "japi1_YY.showYY.12_45.1",
    "_ZZ4mainENKUlvE_clEv.constprop.0",
    "_ZN4core3fmt5write17h0123456789abcdefE",
    "_RNvCs1234_3app4main",
];

pub const TARGET: Target = Target {
    name: "names",
    check,
    seeds: || SEEDS.map(Vec::from).into(),
    words: "__|_ZN|X5B|eq|colon|99999999999999999999|é|計|__pyx_|__pyx_fuse_|pw_|pf_|gb_|julia_|jfptr_|NOT.|#|;"
        .as_bytes(),
};

fn check(bytes: &[u8]) {
    let symbol = &*String::from_utf8_lossy(bytes);
    let ours = [
        nim::symbols::procedure(symbol),
        julia::symbols::symbol(symbol).map(|(name, _)| name),
        cython::decode(symbol, "m", |name| name.len() % 2 == 0).map(|decoded| decoded.name),
    ];
    assert!(ours.iter().flatten().all(|name| name.len() <= symbol.len()));
    let symbol = without_clone_suffix(symbol);
    let longest = 8192 + 4 * symbol.len();
    assert!([cpp::demangle(symbol), rust::demangle(symbol)].iter().flatten().all(|name| name.len() <= longest));
}
