//! Switches on, through the environment, what a JIT needs to describe its code, and tidies up after it.

use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::{Image, sniff};
use scoville_capture::{Launch, Target};
use scoville_profile::ModuleId;
use std::path::{Path, PathBuf};

/// Harmless to any other program, so it is always set: Julia may be behind any wrapper.
const JULIA_SWITCH: &str = "ENABLE_GDBLISTENER";
/// These make files, so they are set only for a command that is plainly Node's.
const NODE_SWITCHES: &str = "--perf-basic-prof --interpreted-frames-native-stack";

/// What a binary says about the JIT in it.
#[derive(Clone, Copy)]
pub struct Traits {
    pub gdb_descriptor: Option<u64>,
    pub keeps_frame_pointers: bool,
    is_julia: bool,
    is_node: bool,
}

#[derive(Default)]
pub struct Switches {
    is_launch: bool,
    set_for_julia: bool,
    /// Where Node leaves its log, if we made it write one.
    node_folder: Option<PathBuf>,
    node_processes: FxHashSet<u32>,
    traits: FxHashMap<ModuleId, Traits>,
    has_announced: [bool; 2],
}

fn is_node_command(launch: &Launch) -> bool {
    let program = Path::new(&launch.program);
    let found = Some(program.to_owned()).filter(|path| path.is_file()).or_else(|| sniff::on_path(program));
    let start = found.map(|path| sniff::start_of(&path)).unwrap_or_default();
    let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    program.file_name().is_some_and(|name| name == "node" || name == "nodejs")
        || (first_line.starts_with(b"#!") && first_line.ends_with(b"node"))
}

impl Switches {
    /// A variable that the user has set keeps its value.
    pub fn set(target: &mut Target) -> Self {
        let Target::Launch(launch) = target else { return Self::default() };
        let set_for_julia = cfg!(target_os = "linux") && std::env::var_os(JULIA_SWITCH).is_none();
        launch.environment.extend(set_for_julia.then(|| (JULIA_SWITCH.into(), "1".into())));
        let mut options = std::env::var_os("NODE_OPTIONS").unwrap_or_default();
        let has_own = launch.arguments.iter().chain([&options]).any(|word| word.to_string_lossy().contains("--perf-"));
        let set_for_node = cfg!(target_os = "linux") && is_node_command(launch) && !has_own;
        if set_for_node {
            options.push(format!(" {NODE_SWITCHES}"));
            launch.environment.push(("NODE_OPTIONS".into(), options));
        }
        let node_folder = set_for_node.then(|| launch.working_dir.clone().unwrap_or_else(|| ".".into()));
        Self { is_launch: true, set_for_julia, node_folder, ..Self::default() }
    }

    pub fn traits_of(&mut self, module: ModuleId, image: &Image) -> &Traits {
        self.traits.entry(module).or_insert_with(|| {
            let (is_julia, is_node) =
                (image.exported("ijl_gc_collect").is_some(), image.exported("node_module_register").is_some());
            Traits {
                gdb_descriptor: image.exported(scoville_stack::jit::gdb::DESCRIPTOR),
                keeps_frame_pointers: is_julia || is_node,
                is_julia,
                is_node,
            }
        })
    }

    /// Says, once for each runtime, what was set or what the user could set.
    pub fn announce(&mut self, pid: u32, traits: Traits, notice: &mut impl FnMut(&str)) {
        if traits.is_node && self.node_folder.is_some() {
            self.node_processes.insert(pid);
        }
        if !(traits.is_julia || traits.is_node)
            || std::mem::replace(&mut self.has_announced[usize::from(traits.is_node)], true)
        {
            return;
        }
        notice(&match (traits.is_julia, self.set_for_julia, self.node_folder.is_some()) {
            (true, true, _) => format!("set {JULIA_SWITCH}=1, so that Julia describes the code that it compiles"),
            (true, false, _) if self.is_launch => return,
            (true, false, _) => format!(
                "Julia describes the code that it compiles only if it was started with {JULIA_SWITCH}=1, or under scoville"
            ),
            (false, _, true) => format!("added `{NODE_SWITCHES}` to NODE_OPTIONS, so that Node names its code"),
            (false, _, false) => {
                format!("Node names its code only if it was started with `{NODE_SWITCHES}`, or as `scoville node`")
            }
        });
    }

    pub fn on_process_end(&mut self, pid: u32) {
        let Some(folder) = self.node_folder.as_ref().filter(|_| self.node_processes.remove(&pid)) else { return };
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

    /// Also removes the files of processes that outlive the recording.
    pub fn clean_up(mut self) {
        self.node_processes.clone().into_iter().for_each(|pid| self.on_process_end(pid));
    }
}
