//! From events to stored observations. It infers nothing, and reaches a process only through a `Host`. So a live
//! recording, a `perf.data` file and a test all drive the same code.
//!
//! Internal to scoville: this API may change in any release.

mod blame;
mod census;
mod copies;
mod detect;
mod dump;
mod heap;
mod interpreter_binary;
mod interpreters;
mod jit;
mod lasting;
mod later;
mod libraries;
mod modules;
mod moment;
mod operands;
mod output;
mod pipeline;
mod process;
mod scheduler;
mod spans;
mod spinning;
mod stacks;
mod steering;
mod store;
mod subjects;
mod threads;

pub use dump::Dumper;
pub use output::Output;
pub use pipeline::{Pipeline, Setup};
