//! Switches on, through the environment, what a JIT needs to describe its code, and tidies up after it.

use crate::RUNTIMES;
use scoville_events::HiddenOption;
use std::ffi::{OsStr, OsString};

pub struct Command<'a> {
    pub program: &'a OsStr,
    /// Whether the user accepts other code from a JIT, in return for its lines.
    pub wants_jit_lines: bool,
}

/// One runtime's settings for one recording. A variable that the user has set keeps its value.
pub trait LaunchSettings {
    fn environment(&self) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// For an option that would harm a program if it stayed in the environment.
    fn hidden_option(&self) -> Option<&'static HiddenOption> {
        None
    }

    /// What was set, or what the user could set. It is said once, when a process first loads the runtime.
    fn notice(&self) -> Option<String>;

    fn on_load(&mut self, _pid: u32) {}

    fn on_process_end(&mut self, _pid: u32) {}

    /// The recording is over, though some processes may run on.
    fn clean_up(&mut self) {}
}

struct Entry {
    /// An index into [`RUNTIMES`].
    runtime: usize,
    settings: Box<dyn LaunchSettings>,
    was_loaded: bool,
}

/// The settings of every runtime.
pub struct Settings(Vec<Entry>);

impl Settings {
    /// There is no `command` when attaching.
    pub fn new(command: Option<&Command>) -> Self {
        let entry = |runtime: usize| {
            Some(Entry { runtime, settings: RUNTIMES[runtime].launch_settings(command)?, was_loaded: false })
        };
        Self((0..RUNTIMES.len()).filter_map(entry).collect())
    }

    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        self.0.iter().flat_map(|entry| entry.settings.environment()).collect()
    }

    pub fn hidden_option(&self) -> Option<&'static HiddenOption> {
        self.0.iter().find_map(|entry| entry.settings.hidden_option())
    }

    /// Hears that a process has loaded the runtime with this index. May return a line for the user.
    pub fn on_load(&mut self, runtime: usize, pid: u32) -> Option<String> {
        let entry = self.0.iter_mut().find(|entry| entry.runtime == runtime)?;
        entry.settings.on_load(pid);
        if std::mem::replace(&mut entry.was_loaded, true) { None } else { entry.settings.notice() }
    }

    pub fn on_process_end(&mut self, pid: u32) {
        for entry in &mut self.0 {
            entry.settings.on_process_end(pid);
        }
    }

    pub fn clean_up(self) {
        for mut entry in self.0 {
            entry.settings.clean_up();
        }
    }
}
