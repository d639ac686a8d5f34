//! The functions of `wrapped.rs` that every build of the library has.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

mod exec;
mod guards;
mod listed;
mod shell;
mod signals;
mod threads;
mod verdict;
