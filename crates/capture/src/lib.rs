//! Events from the operating system, in time order. Nothing after this crate knows which sampler ran.
//!
//! Internal to scoville: this API may change in any release.

#![allow(unsafe_code)]

mod event;
mod feed;
#[cfg(target_os = "linux")]
mod linux;
mod request;
#[cfg(all(windows, target_arch = "x86_64"))]
mod windows;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(all(windows, target_arch = "x86_64"))]
use windows as system;

pub use event::*;
pub use feed::{Command, Session};
#[cfg(target_os = "linux")]
pub use linux::allowance;
pub use request::*;
pub use system::{
    ProcessMemory, boot_id, describe, host_name, mappings_in, now_ns, own_vdso, path_through, perf_map, signal_name,
    start,
};
