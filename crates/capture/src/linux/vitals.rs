//! What /proc says of the program besides its samples: command lines, parents, and waits for a CPU.

use super::procfs::{self, CachedFile};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{Event, EventKind, ThreadTable};

/// A linker's command line can be far longer, and says no more after this.
const LONGEST_COMMAND: usize = 16 << 10;

#[derive(Default)]
pub struct Vitals {
    /// The processes whose command line has changed, and has not been read since.
    unread: FxHashSet<u32>,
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
            EventKind::Exec => _ = self.unread.insert(pid),
            EventKind::Sample(_) | EventKind::Unplaced { .. } => _ = self.have_run.insert(tid),
            EventKind::Exit => {
                self.unread.remove(&tid);
                self.queued_ns.remove(&tid);
                self.have_run.remove(&tid);
            }
            _ => {}
        }
    }

    /// A command line is empty until its exec is complete, so such a process is read again.
    pub fn read_commands(&mut self, time_ns: u64, table: &ThreadTable, emit: &mut impl FnMut(Event)) {
        self.unread.retain(|&pid| {
            let Ok(mut line) = procfs::command_line(pid) else { return false };
            if line.is_empty() {
                return true;
            }
            line.truncate(LONGEST_COMMAND);
            emit(Event::new(time_ns, pid, pid, EventKind::Command(line)));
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
