//! The thread that reads the watched threads. It starts with the first of them.

use super::frames::FrameReader;
use super::running::Running;
use crate::linux::scripts;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

/// Reading takes at most one part in this many of a CPU. With more to read, all threads are read less often.
const TIME_SHARE: u64 = 5;
/// A thread that is read on its own CPU is read so seldom that it loses about one part in this many of its time.
const DISPLACED_SHARE: u64 = 33;
/// A thread that runs no script is read this often. Once it has not been wanted for as long, it is looked at no more often.
const WITHOUT_SCRIPT_NS: u64 = 20 * MILLISECOND;
/// A reading stands for at most so many rounds. A thread that was missed for longer may have been anywhere.
const HEAVIEST_ROUNDS: u64 = 32;

#[derive(Clone)]
struct Wanted {
    pid: u32,
    native: Option<Range<u64>>,
    asked_ns: u64,
}

/// What the two threads share.
#[derive(Default)]
struct Desk {
    wanted: FxHashMap<u32, Wanted>,
    events: Vec<Event>,
}

fn lock(desk: &Mutex<Desk>) -> MutexGuard<'_, Desk> {
    desk.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Reader {
    scripts: scripts::Shared,
    period_ns: u64,
    desk: Arc<Mutex<Desk>>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    pub fn new(scripts: scripts::Shared, period_ns: u64) -> Self {
        Self { scripts, period_ns, desk: Arc::default(), thread: None }
    }

    /// `native` is the part of its stack to read too. Without it, the last one stays.
    pub fn watch(&mut self, pid: u32, tid: u32, native: Option<Range<u64>>) {
        let mut desk = lock(&self.desk);
        let (wanted, now_ns) =
            (desk.wanted.entry(tid).or_insert(Wanted { pid, native: None, asked_ns: 0 }), sys::now_ns());
        let was_idle = std::mem::replace(&mut wanted.asked_ns, now_ns) + WITHOUT_SCRIPT_NS <= now_ns;
        wanted.native = native.or(wanted.native.take());
        match &self.thread {
            Some(thread) if was_idle => thread.thread().unpark(),
            Some(_) => {}
            None => {
                let (desk, scripts, period_ns) = (Arc::downgrade(&self.desk), self.scripts.clone(), self.period_ns);
                let thread = std::thread::Builder::new().name("reader".into());
                let started = thread.spawn(move || run(&desk, scripts, period_ns));
                self.thread = started.inspect_err(|error| log::debug!("cannot start the reader: {error}")).ok();
            }
        }
    }

    pub fn forget(&mut self, tid: u32) {
        lock(&self.desk).wanted.remove(&tid);
    }

    /// Returns the time up to which it has given every event. A panic of the thread goes on here.
    pub fn take(&mut self, out: &mut Vec<Event>) -> u64 {
        if let Some(Err(panic)) = self.thread.take_if(|thread| thread.is_finished()).map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
        let mut desk = lock(&self.desk);
        out.append(&mut desk.events);
        sys::now_ns()
    }
}

struct Watched {
    running: Running,
    /// Its CPU time at its last reading.
    weighed_ns: Option<u64>,
    due_ns: u64,
    /// As of its last reading.
    runs_script: bool,
}

/// It ends once the [`Reader`] is gone.
fn run(desk: &Weak<Mutex<Desk>>, scripts: scripts::Shared, period_ns: u64) {
    sys::ask_for_prompt_wakeups();
    let (mut frames, mut threads) = (FrameReader::new(scripts), FxHashMap::<u32, Watched>::default());
    let mut round_ns = period_ns;
    while let Some(desk) = desk.upgrade() {
        let (began_ns, spent_ns, wanted) = (sys::now_ns(), sys::own_cpu_ns(), lock(&desk).wanted.clone());
        threads.retain(|tid, _| wanted.contains_key(tid));
        let mut rest_ns = 1000 * MILLISECOND;
        for (&tid, Wanted { pid, native, asked_ns }) in &wanted {
            let new = || Watched { running: Running::new(tid), weighed_ns: None, due_ns: 0, runs_script: false };
            let thread = threads.entry(tid).or_insert_with(new);
            let is_idle = !thread.runs_script && asked_ns + WITHOUT_SCRIPT_NS <= began_ns;
            rest_ns = rest_ns.min(if is_idle { WITHOUT_SCRIPT_NS } else { thread.due_ns.saturating_sub(began_ns) });
            if began_ns < thread.due_ns || !thread.running.look() {
                continue;
            }
            // An event gets its time under the lock, so that `take` has every one up to its own time.
            let mut emit = |kind| {
                let mut desk = lock(&desk);
                desk.events.push(Event::new(sys::now_ns(), *pid, tid, kind));
            };
            let before_ns = sys::own_cpu_ns();
            let mut reading = frames.read((*pid, tid), &mut thread.running, native.clone(), &mut emit);
            let cpu_ns = thread.running.cpu_ns;
            let weighed_ns = thread.weighed_ns.get_or_insert(cpu_ns);
            reading.weight_ns = cpu_ns.saturating_sub(*weighed_ns).min(HEAVIEST_ROUNDS * round_ns);
            *weighed_ns = cpu_ns.max(*weighed_ns);
            thread.runs_script = reading.is_of_a_script();
            if !thread.runs_script {
                thread.due_ns = began_ns + WITHOUT_SCRIPT_NS;
            } else if frames.displaces(tid) {
                let rest_ns = (sys::own_cpu_ns() - before_ns) * DISPLACED_SHARE;
                thread.due_ns = began_ns + rest_ns.min(HEAVIEST_ROUNDS / 2 * round_ns);
            }
            rest_ns = rest_ns.min(thread.due_ns.saturating_sub(began_ns));
            emit(EventKind::Reading(reading.into()));
        }
        frames.settle();
        drop(desk);
        round_ns = period_ns.max((sys::own_cpu_ns() - spent_ns) * TIME_SHARE);
        let rest_ns = rest_ns.max(round_ns);
        std::thread::park_timeout(Duration::from_nanos((began_ns + rest_ns).saturating_sub(sys::now_ns())));
    }
}
