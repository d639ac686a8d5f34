//! Has Node list its compiled code in a perf map, and removes the files that it then writes.

use crate::{Command, LaunchSettings};
use rustc_hash::FxHashSet;
use scoville_binary::sniff;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const VARIABLE: &str = "NODE_OPTIONS";
/// These make files, so they are set only for a command that is plainly Node's.
const FLAGS: &str = "--perf-basic-prof --interpreted-frames-native-stack";

#[derive(Default)]
pub struct Settings {
    /// Where Node leaves its log, if we gave it the flags.
    folder: Option<PathBuf>,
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
        let Some(command) = command.filter(|_| cfg!(target_os = "linux")) else { return Self::default() };
        let options = std::env::var_os(VARIABLE).unwrap_or_default();
        let has_own = command.arguments.iter().chain([&options]).any(|word| word.to_string_lossy().contains("--perf-"));
        if has_own || !is_node(Path::new(command.program)) {
            return Self::default();
        }
        Self { folder: Some(command.working_dir.unwrap_or(Path::new(".")).to_owned()), ..Self::default() }
    }
}

impl LaunchSettings for Settings {
    fn environment(&self) -> Vec<(OsString, OsString)> {
        if self.folder.is_none() {
            return Vec::new();
        }
        let mut options = std::env::var_os(VARIABLE).unwrap_or_default();
        options.push(format!(" {FLAGS}"));
        vec![(VARIABLE.into(), options)]
    }

    fn notice(&self) -> Option<String> {
        Some(match self.folder {
            Some(_) => format!("added `{FLAGS}` to {VARIABLE}, so that Node names its code"),
            None => format!("Node names its code only if it was started with `{FLAGS}`, or as `scoville node`"),
        })
    }

    fn on_load(&mut self, pid: u32) {
        self.processes.insert(pid);
    }

    fn on_process_end(&mut self, pid: u32) {
        let (true, Some(folder)) = (self.processes.remove(&pid), &self.folder) else { return };
        let _ = std::fs::remove_file(format!("/tmp/perf-{pid}.map"));
        let is_its_log = |path: &PathBuf| {
            path.file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| name.starts_with("isolate-0x") && name.ends_with(&format!("-{pid}-v8.log")))
        };
        for log in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_its_log) {
            let _ = std::fs::remove_file(log);
        }
    }

    fn clean_up(&mut self) {
        for pid in self.processes.clone() {
            self.on_process_end(pid);
        }
    }
}
