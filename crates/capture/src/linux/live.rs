//! What the sampler thread asks of a source that watches running processes.

use super::pause::Tracing;
use super::procfs;
use rustc_hash::FxHashSet;
use scoville_events::{Event, EventKind, Source};

pub trait LiveSource: Source + Send {
    /// The longest that it can wait between two polls, where that is shorter than usual.
    fn poll_every_ns(&self) -> Option<u64> {
        None
    }

    /// Begins to watch the target's processes that it does not get by inheritance.
    fn follow(&mut self, _tree: &ProcessTree, _out: &mut Vec<Event>) {}

    fn on_process_end(&mut self, _pid: u32) {}

    /// Whether samples of its own will yet stand for this thread's time in the kernel.
    fn times_kernel(&self, _tid: u32) -> bool {
        false
    }

    /// Hears of time in the kernel that no sample stands for.
    fn on_kernel_time(&mut self, _event: &Event) {}

    /// The source that traces threads has more duties.
    fn tracing(&mut self) -> Option<&mut dyn Tracing> {
        None
    }
}

/// The target and its descendants.
pub struct ProcessTree {
    pub pid: u32,
    /// Further processes to attach to.
    pub others: Vec<u32>,
    /// Whether we started it.
    pub is_child: bool,
    /// Whether this is the first search of the recording.
    pub is_first: bool,
    /// Children of ours that are no part of the target.
    pub helpers: Vec<u32>,
}

impl ProcessTree {
    pub fn for_each(&self, reach: impl FnMut(u32)) {
        let known = [&[self.pid], &self.others[..]].concat();
        let roots = if self.is_child { vec![std::process::id()] } else { known.clone() };
        for_each_process(&known, &roots, &self.helpers, reach);
    }
}

/// Reaches the known processes, and all that descend from the roots.
pub fn for_each_process(known: &[u32], roots: &[u32], helpers: &[u32], mut reach: impl FnMut(u32)) {
    /// A process may fork just before it is reached, so the search is repeated a few times.
    const PASSES: usize = 8;
    let (mut reached, mut found) = (FxHashSet::default(), known.to_vec());
    for _ in 0..PASSES {
        found.into_iter().filter(|&pid| reached.insert(pid)).for_each(&mut reach);
        found = procfs::descendants(roots, helpers);
        if found.iter().all(|pid| reached.contains(pid)) {
            break;
        }
    }
}

/// Introduces a thread that began before we were looking.
pub fn introduce(time_ns: u64, pid: u32, tid: u32, out: &mut Vec<Event>) {
    out.push(Event::new(time_ns, pid, tid, EventKind::Start { parent_pid: pid, parent_tid: 0 }));
    if let Some(name) = procfs::name(tid) {
        out.push(Event::new(time_ns, pid, tid, EventKind::Name(name)));
    }
}

/// Describes the code of a running process as it is now.
pub fn introduce_code(time_ns: u64, pid: u32, out: &mut Vec<Event>) {
    let Some(tid) = procfs::live_thread(pid) else { return };
    for entry in procfs::code_maps(tid) {
        out.push(Event::new(time_ns, pid, tid, EventKind::Map(entry.mapping().into())));
    }
}
