//! Reads the names that scripts give their threads, which the system knows only in part, if at all.

use super::live::LiveSource;
use super::scripts;
use super::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, ScriptWalk, Source, ThreadTable};
use scoville_vm::Text;

/// A thread may be named after it has started, so it is asked again after this long, and then ever more rarely.
const FIRST_REST_NS: u64 = 50 * MILLISECOND;
const MOST_PER_ROUND: usize = 16;

struct Named {
    name: Option<Text<Vec<u8>>>,
    due_ns: u64,
    rest_ns: u64,
}

pub struct ThreadNames {
    scripts: scripts::Shared,
    threads: FxHashMap<u32, Named>,
    /// The threads to ask about, each with its process.
    wanted: FxHashMap<u32, u32>,
}

impl ThreadNames {
    pub fn new(scripts: scripts::Shared) -> Self {
        Self { scripts, threads: FxHashMap::default(), wanted: FxHashMap::default() }
    }
}

impl Source for ThreadNames {
    fn observe(&mut self, &mut Event { time_ns, pid, tid, ref kind }: &mut Event, _: &mut Vec<Event>) {
        if let EventKind::Exit = kind {
            self.threads.remove(&tid);
            self.wanted.remove(&tid);
        }
        let has_frames = |walk: &ScriptWalk| walk.result.as_ref().is_ok_and(|stack| !stack.frames.is_empty());
        // The main thread keeps the name of its process.
        if tid != pid
            && kind.snapshot().is_some_and(|snapshot| snapshot.scripts.iter().any(has_frames))
            && self.threads.get(&tid).is_none_or(|thread| thread.due_ns <= time_ns)
        {
            self.wanted.insert(tid, pid);
        }
    }

    fn caught_up(&mut self, _: &ThreadTable, out: &mut Vec<Event>) {
        for (tid, pid) in self.wanted.extract_if(|_, _| true).take(MOST_PER_ROUND) {
            let (name, now_ns) = (self.scripts.lock().thread_name((pid, tid)), sys::now_ns());
            let thread = self.threads.entry(tid).or_insert(Named { name: None, due_ns: 0, rest_ns: FIRST_REST_NS });
            (thread.due_ns, thread.rest_ns) = (now_ns.saturating_add(thread.rest_ns), thread.rest_ns.saturating_mul(2));
            if let Some(name) = name.filter(|name| thread.name.as_ref() != Some(name)) {
                thread.name = Some(name.clone());
                out.push(Event::new(now_ns, pid, tid, EventKind::ScriptName(name.into())));
            }
        }
    }
}

impl LiveSource for ThreadNames {}
