//! From events to stored samples. It reaches a process only through a `Host`, so a live recording, a
//! `perf.data` file and a test all drive the same code.
//!
//! Internal to scoville: this API may change in any release.

mod detect;
mod heap;
mod interpreters;
mod jit;
mod modules;
mod off_cpu;
mod pipeline;
mod spans;
mod stacks;
mod steering;
mod threads;

pub use pipeline::{Output, Pipeline, Setup};
