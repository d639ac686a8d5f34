//! Has Julia describe the code that it compiles, through gdb's JIT interface.

use crate::LaunchSettings;
use std::ffi::OsString;

/// It is harmless to any other program, so it is always set: Julia may be behind any wrapper.
const VARIABLE: &str = "ENABLE_GDBLISTENER";

pub enum Settings {
    Set,
    LeftAsItIs,
    Attached,
}

impl Settings {
    pub fn new(is_launch: bool) -> Self {
        match is_launch {
            false => Self::Attached,
            true if cfg!(target_os = "linux") && std::env::var_os(VARIABLE).is_none() => Self::Set,
            true => Self::LeftAsItIs,
        }
    }
}

impl LaunchSettings for Settings {
    fn environment(&self) -> Vec<(OsString, OsString)> {
        if matches!(self, Self::Set) { vec![(VARIABLE.into(), "1".into())] } else { Vec::new() }
    }

    fn notice(&self) -> Option<String> {
        match self {
            Self::Set => Some(format!("set {VARIABLE}=1, so that Julia describes its compiled code")),
            Self::LeftAsItIs => None,
            Self::Attached => Some(format!(
                "Julia describes the code that it compiles only if it was started with {VARIABLE}=1, or under scoville"
            )),
        }
    }
}
