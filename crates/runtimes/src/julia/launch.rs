//! Has Julia describe the code that it compiles, through gdb's JIT interface.
//!
//! Its registry serves too, but only while the process lives, and only in a build that has its symbols.

use crate::LaunchSettings;
use std::ffi::OsString;

/// It is harmless to any other program, so it is always set: Julia may be behind any wrapper.
const VARIABLE: &str = "ENABLE_GDBLISTENER";
pub const IF_SILENT: &str = "Start Julia with ENABLE_GDBLISTENER=1, or under scoville.";

pub struct Settings;

impl Settings {
    pub fn unless_set() -> Option<Self> {
        (cfg!(target_os = "linux") && std::env::var_os(VARIABLE).is_none()).then_some(Self)
    }
}

impl LaunchSettings for Settings {
    fn environment(&self) -> Vec<(OsString, OsString)> {
        vec![(VARIABLE.into(), "1".into())]
    }

    fn notice(&self) -> Option<String> {
        Some(format!("set {VARIABLE}=1, so that Julia describes its compiled code"))
    }
}
