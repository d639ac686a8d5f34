//! What each of our parsers must do with any input. A check panics when that does not hold.
//!
//! `tests/quick.rs` tries each for a moment, and `scripts/fuzz` for as long as you like, guided by coverage.

mod cython;
mod imports;
mod jit;
mod names;
mod profile;
mod timeline;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Pieces that the parser looks for, with `|` between them.
    pub words: &'static [u8],
}

impl Target {
    pub fn words(&self) -> impl Iterator<Item = &'static [u8]> {
        self.words.split(|&byte| byte == b'|')
    }
}

pub const TARGETS: [Target; 8] = [
    profile::TARGET,
    imports::PERF_DATA,
    imports::PPROF,
    timeline::VIPS,
    jit::DUMP,
    jit::PERF_MAP,
    names::TARGET,
    cython::TARGET,
];
