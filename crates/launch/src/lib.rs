//! Starts a program as if scoville were not there, passes signals on to it, and sees it end.
//!
//! Internal to scoville: this API may change in any release.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod linux;
mod target;
pub mod timed;
#[cfg(windows)]
pub mod windows;

pub use target::{Ending, Launch, StartError, Target};

/// By Linux's numbers.
pub fn signal_name(signal: i32) -> String {
    const NAMES: [&str; 31] = [
        "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM",
        "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF",
        "WINCH", "IO", "PWR", "SYS",
    ];
    NAMES.get((signal as usize).wrapping_sub(1)).map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}
