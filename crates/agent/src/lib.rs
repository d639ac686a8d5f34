//! The agent: the library that is loaded into a program, and the reader of what it sends.
//!
//! `library/` is that library. It is compiled by `build.rs`, embedded here, and served from memory.
//! Internal to scoville: this API may change in any release.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod agent;
mod holder;
mod message;
mod reader;
mod sample;
#[path = "../shared/mod.rs"]
mod shared;
mod thread;

pub use agent::{Agent, LeftOut};
pub use message::{Messages, Note, NoteKind};
pub use shared::layout::{QUIET_AFTER_EXEC_NS, QUIET_AFTER_FORK_NS, Refusal, SIGNAL, mode};
pub use shared::stack;
pub use thread::ReadyThread;
