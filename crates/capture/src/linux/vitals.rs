//! What /proc says of the program besides its samples: command lines, parents, and waits for a CPU.

use super::procfs::{self, CachedFile};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{Event, EventKind, ThreadTable};
use scoville_profile::text;

/// A linker's command line can be far longer, and says no more after this.
const LONGEST_COMMAND: usize = 16 << 10;

const TITLE_EVERY_NS: u64 = 200_000_000;

fn rank_of(pid: u32) -> Option<u32> {
    let environment = std::fs::read(procfs::thread_file(pid, "environ")).ok()?;
    let value_of = |name: &str| {
        let mut entries = environment.split(|&byte| byte == 0);
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")).map(text::from_bytes)
    };
    crate::rank::rank_by(value_of)
}

#[derive(Default)]
pub struct Vitals {
    /// The processes whose command line may have changed, and has not been read since.
    unread: FxHashSet<u32>,
    /// By process, its command line, and when that was read. A server may write a title over it.
    titles: FxHashMap<u32, (Vec<u8>, u64)>,
    /// By thread, how long it had waited for a CPU when it was last read.
    queued_ns: FxHashMap<u32, u64>,
    /// Only a thread that has run can have ended such a wait.
    have_run: FxHashSet<u32>,
}

impl Vitals {
    pub fn observe(&mut self, &Event { pid, tid, ref kind, .. }: &Event) {
        match *kind {
            EventKind::Start { parent_tid, .. } => {
                self.unread.extend((tid == pid).then_some(pid));
                self.queued_ns.extend((parent_tid != 0).then_some((tid, 0)));
            }
            EventKind::Exec => {
                self.titles.remove(&pid);
                self.unread.insert(pid);
            }
            EventKind::Sample(_) | EventKind::Unplaced { .. } | EventKind::Wait(_) => {
                self.have_run.insert(tid);
                self.unread.extend(self.titles.contains_key(&pid).then_some(pid));
            }
            EventKind::Exit => {
                self.unread.remove(&tid);
                self.titles.remove(&tid);
                self.queued_ns.remove(&tid);
                self.have_run.remove(&tid);
            }
            _ => {}
        }
    }

    /// A command line is empty until its exec is complete, so such a process is read again.
    pub fn read_commands(&mut self, time_ns: u64, table: &ThreadTable, emit: &mut impl FnMut(Event)) {
        self.unread.retain(|&pid| {
            if self.titles.get(&pid).is_some_and(|(_, read_ns)| time_ns < read_ns + TITLE_EVERY_NS) {
                return true;
            }
            let Ok(mut line) = procfs::command_line(pid) else { return false };
            if line.is_empty() {
                return true;
            }
            line.truncate(LONGEST_COMMAND);
            let before = self.titles.insert(pid, (line.clone(), time_ns));
            if before.as_ref().is_none_or(|(before, _)| *before != line) {
                emit(Event::new(time_ns, pid, pid, EventKind::Command(line)));
            }
            if before.is_some() {
                return false;
            }
            rank_of(pid).into_iter().for_each(|rank| emit(Event::new(time_ns, pid, pid, EventKind::Rank(rank))));
            let was_running =
                table.processes.get(&pid).is_some_and(|it| it.exec_ns.is_none() && it.forked_from.is_none());
            if let Some(parent) = was_running
                .then(|| procfs::parent_of(pid))
                .flatten()
                .filter(|parent| table.processes.contains_key(parent))
            {
                emit(Event::new(
                    time_ns,
                    pid,
                    pid,
                    EventKind::Parent { pid: parent, is_forked: procfs::is_forked(pid) },
                ));
            }
            false
        });
    }

    /// Threads wait side by side, so the longest wait since the last reading stands for all.
    pub fn read_queues(&mut self) -> Option<Event> {
        let waited = |tid| {
            let queued_ns = CachedFile::new(tid, "schedstat").queued_ns()?;
            Some(queued_ns.saturating_sub(self.queued_ns.insert(tid, queued_ns).unwrap_or(queued_ns)))
        };
        let weight_ns = self.have_run.drain().filter_map(waited).max()?;
        Some(Event::general(EventKind::Queued { weight_ns }))
    }
}
