//! Where events come from: a running program on Linux or Windows, or a `perf.data` file.
//!
//! Internal to scoville: this API may change in any release.

#![allow(unsafe_code)]

mod counter;
mod dump;
mod feed;
#[cfg(target_os = "linux")]
mod linux;
pub mod machine;
mod mapping;
mod options;
pub mod perf_data;
mod perf_record;
mod rank;
#[cfg(not(any(target_os = "linux", all(windows, target_arch = "x86_64"))))]
mod unsupported;
#[cfg(all(windows, target_arch = "x86_64"))]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::{dump, family_of, preflight, start};
pub use rank::own_rank;
#[cfg(not(any(target_os = "linux", all(windows, target_arch = "x86_64"))))]
pub use unsupported::start;
#[cfg(all(windows, target_arch = "x86_64"))]
pub use windows::start;

pub use counter::Counter;
pub use dump::Dumped;
#[cfg(not(target_os = "linux"))]
pub use dump::dump;
pub use feed::{Outcome, Session, Started};
pub use options::{Options, Sampler};
