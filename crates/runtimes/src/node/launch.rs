//! Has Node list its compiled code in a perf map, and removes that file afterwards.

use crate::{Command, LaunchSettings};
use rustc_hash::FxHashSet;
use scoville_binary::sniff;
use scoville_events::HiddenOption;
use std::path::Path;

/// With it, V8 also opens a log in the working directory, and writes that to stdout if it cannot.
static OPTION: HiddenOption = HiddenOption {
    program: "node",
    symbol: "node_module_register",
    variable: "NODE_OPTIONS",
    text: "--perf-basic-prof --interpreted-frames-native-stack",
    // The first four are the user's own wish for these files. With the last, V8 never starts.
    unless: "--perf --prof --log --ll --run",
    discarded: "-v8.log",
};

#[derive(Default)]
pub struct Settings {
    /// The option slows Node's start, so it is given only for a command that is plainly Node's.
    is_given: bool,
    processes: FxHashSet<u32>,
}

fn is_node(program: &Path) -> bool {
    let found = Some(program.to_owned()).filter(|path| path.is_file()).or_else(|| sniff::on_path(program));
    let start = found.map(|path| sniff::start_of(&path)).unwrap_or_default();
    let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    program.file_name().is_some_and(|name| name == "node" || name == "nodejs")
        || (first_line.starts_with(b"#!") && first_line.ends_with(b"node"))
}

impl Settings {
    pub fn new(command: Option<&Command>) -> Self {
        let is_given = cfg!(target_os = "linux") && command.is_some_and(|command| is_node(Path::new(command.program)));
        Self { is_given, ..Self::default() }
    }
}

impl LaunchSettings for Settings {
    fn hidden_option(&self) -> Option<&'static HiddenOption> {
        self.is_given.then_some(&OPTION)
    }

    fn notice(&self) -> Option<String> {
        let flags = OPTION.text;
        (!self.is_given)
            .then(|| format!("Node names its code only if it was started with `{flags}`, or as `scoville node`"))
    }

    fn on_load(&mut self, pid: u32) {
        self.processes.insert(pid);
    }

    fn on_process_end(&mut self, pid: u32) {
        if self.processes.remove(&pid) && self.is_given {
            let _ = std::fs::remove_file(format!("/tmp/perf-{pid}.map{}", HiddenOption::MAP_SUFFIX));
        }
    }

    fn clean_up(&mut self) {
        for pid in self.processes.clone() {
            self.on_process_end(pid);
        }
    }
}
