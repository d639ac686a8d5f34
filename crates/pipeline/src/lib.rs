//! From events to stored samples. It reaches a process only through a `Host`, so a live recording, a
//! `perf.data` file and a test all drive the same code.
//!
//! Internal to scoville: this API may change in any release.

mod copies;
mod detect;
mod heap;
mod holders;
mod interpreter_binary;
mod interpreters;
mod jit;
mod joining;
mod libraries;
mod modules;
mod off_cpu;
mod pipeline;
mod placed;
mod pools;
mod scheduled;
mod spans;
mod spinning;
mod stacks;
mod steering;
mod subjects;
mod tasks;
mod threads;

pub use pipeline::{Output, Pipeline, Setup};
