//! What scoville and the library inside a program are both compiled from. It uses neither `std` nor the C library.

#![allow(dead_code, reason = "each side uses its own part")]

pub mod file;
pub mod layout;
pub mod limit;
pub mod loadable;
pub mod number;
pub mod stack;
pub mod status;
pub mod syscall;
