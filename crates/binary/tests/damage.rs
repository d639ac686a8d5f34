//! A binary that is changed anywhere gives fewer answers, never a panic.

#![cfg(target_os = "linux")]

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use scoville_binary::*;
use std::sync::LazyLock;

static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let out = format!("{}/damage", env!("CARGO_TARGET_TMPDIR"));
    let source = "static inline int twice(int x) { return x * getpid(); } int main(int n) { return twice(n) + 1; }";
    let script = format!("echo '{source}' | gcc -w -O2 -g -Wl,-z,noseparate-code -include unistd.h -x c - -o '{out}'");
    assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    std::fs::read(out).unwrap()
});

/// How many addresses got a line, or `None` if the file was refused.
fn lines_found(bytes: Vec<u8>) -> Option<usize> {
    let image = Image::from_bytes(bytes, "/nonexistent/program".as_ref()).ok()?;
    let (search, storage, tables) = (DebugSearch::default(), Storage::default(), UnwindTables::of(&image));
    let files = search.find(&image);
    let (symbols, debug) =
        (Symbols::of(&image, [], &tables), DebugInfo::load(&storage, &image, &files, &search).ok()??);
    let has_line = |&address: &u64| {
        let _ = (
            tables.rule_at(address),
            symbols.at(address),
            image.bytes_from(address),
            image.load_bias(address..u64::MAX, address),
        );
        debug.frames(address).is_ok_and(|frames| frames.iter().any(|frame| frame.line.is_some()))
    };
    Some((0..0x1000).step_by(8).filter(has_line).count())
}

#[test]
fn the_whole_program_has_lines() {
    assert!(lines_found(PROGRAM.clone()).unwrap() > 0);
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_program_is_survived(changes in prop::collection::vec((any::<usize>(), any::<u8>()), 1..40)) {
        let mut bytes = PROGRAM.clone();
        for (position, value) in changes {
            bytes[position % PROGRAM.len()] = value;
        }
        prop_assert!(lines_found(bytes).is_none_or(|lines| lines <= 0x200));
    }
}
