//! The agent: the library that is loaded into a program for `--heap` and for named spans, and the reader of
//! what it sends.
//!
//! `library/` is that library. It is compiled by `build.rs`, embedded here, and served from memory.
//! Internal to scoville: this API may change in any release.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod agent;
mod holder;
mod layout;
mod message;
mod reader;

pub use agent::Agent;
pub use message::{Messages, ProcMaps};

/// What a process's list of mappings calls the library.
pub const LIBRARY_PATH: &str = "/memfd:scoville-agent";
