//! Looks at blocked threads without stopping or tracing them: /proc says where each stands, and its stack is still.

use super::live::LiveSource;
use super::memory::ProcessMemory;
use super::stack::StackPlan;
use super::sys::{self, MILLISECOND};
use super::syscall::Syscall;
use super::{procfs, scripts};
use rustc_hash::FxHashMap;
use scoville_events::{
    Arch, Event, EventKind, Memory, Origin, Region, Registers, Snapshot, Source, State, UserStack, Wait,
};

const MOST_PER_ROUND: usize = 64;
/// A wait shorter than this may end before its stack is read.
const LOOK_EVERY_NS: u64 = 3 * MILLISECOND;
const POLL_EVERY_NS: u64 = 5 * MILLISECOND;

pub struct Blocked {
    scripts: scripts::Shared,
    /// The threads whose current wait has not been looked at: their process, and when it began.
    unseen: FxHashMap<u32, (u32, u64)>,
    /// It stands in for the kernel's switch records, where there are none.
    poller: Option<Poller>,
}

#[derive(Default)]
struct Poller {
    threads: FxHashMap<u32, Polled>,
    next_poll_ns: u64,
}

struct Polled {
    pid: u32,
    /// Where it was blocked at the last look, and how much it had run by then.
    blocked: Option<(Syscall, Option<u64>)>,
}

impl Poller {
    /// Makes up switch events by looking at every thread now and then. It cannot see a thread being ready.
    fn poll(&mut self, out: &mut Vec<Event>) {
        let began_ns = sys::now_ns();
        if began_ns < self.next_poll_ns {
            return;
        }
        for (&tid, thread) in &mut self.threads {
            let call = Syscall::of(tid).filter(|call| call.number >= 0);
            let blocked = call.map(|call| (call, procfs::CachedFile::new(tid, "schedstat").cpu_ns()));
            if blocked != thread.blocked {
                let state = if blocked.is_some() { State::Blocked } else { State::Running };
                out.push(Event::new(sys::now_ns(), thread.pid, tid, EventKind::Switch { cpu: None, state }));
                thread.blocked = blocked;
            }
        }
        self.next_poll_ns = began_ns + POLL_EVERY_NS.max((sys::now_ns() - began_ns).min(20 * MILLISECOND) * 10);
    }
}

/// On x86-64, a thread's control block lies above its stack. glibc's `tcbhead_t` points to itself in two fields.
fn thread_pointer_in(stack: &Region) -> Option<u64> {
    const ALIGNMENT: u64 = 64;
    const SELF_FIELD: u64 = 16;
    let addresses = stack.start.next_multiple_of(ALIGNMENT)..stack.start + stack.bytes.len() as u64;
    let is_block =
        |&address: &u64| stack.u64_at(address) == Ok(address) && stack.field(address, SELF_FIELD) == Ok(address);
    addresses.step_by(ALIGNMENT as usize).find(is_block)
}

impl Blocked {
    pub fn new(scripts: scripts::Shared, has_switch_records: bool) -> Self {
        let poller = (!has_switch_records).then(Poller::default);
        Self { scripts, unseen: FxHashMap::default(), poller }
    }

    fn snapshot(&mut self, pid: u32, tid: u32, registers: Registers, out: &mut Vec<Event>) -> Snapshot {
        let (memory, mut scripts) = (ProcessMemory(tid), self.scripts.lock());
        let (sp, mut plan) = (registers.get(Arch::HOST.stack_pointer()).unwrap_or(0), StackPlan::generous(pid, tid));
        let mut thread_pointer = scripts.thread_pointer(tid);
        let mut stack = plan.copy(memory, sp, thread_pointer);
        // A runtime may keep a megabyte of its own between a thread's frames and the top of its stack.
        while thread_pointer.is_none() && pid != tid {
            thread_pointer = thread_pointer_in(&stack.current);
            if thread_pointer.is_some() || !plan.grow_beyond(stack.current.bytes.len()) {
                break;
            }
            stack = plan.copy(memory, sp, None);
        }
        let mut snapshot = Snapshot::new(Origin::Blocked, UserStack::Copied { registers, stack });
        if let Some(pointer) = thread_pointer {
            let mut emit = |kind| out.push(Event::new(sys::now_ns(), pid, tid, kind));
            snapshot.scripts = scripts.walk((pid, tid), pointer, &mut emit);
        }
        snapshot
    }
}

impl Source for Blocked {
    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        let Event { time_ns, pid, tid, .. } = *event;
        match (&event.kind, &mut self.poller) {
            (EventKind::Start { .. } | EventKind::Exec, Some(poller)) => {
                poller.threads.insert(tid, Polled { pid, blocked: None });
            }
            // A new thread waits for its first turn. One that we attach to may have been blocked all along.
            (EventKind::Start { .. }, None) => {
                self.unseen.insert(tid, (pid, time_ns));
                out.push(Event::new(time_ns, pid, tid, EventKind::Switch { cpu: None, state: State::Ready }));
            }
            (EventKind::Switch { cpu: None, state: State::Ready }, _) => {}
            (EventKind::Switch { state: State::Blocked, .. }, _) => _ = self.unseen.insert(tid, (pid, time_ns)),
            (EventKind::Switch { .. } | EventKind::Sample(_), _) => _ = self.unseen.remove(&tid),
            (EventKind::Exit, poller) => {
                self.unseen.remove(&tid);
                self.scripts.lock().forget_thread(pid, tid);
                if let Some(poller) = poller {
                    poller.threads.remove(&tid);
                }
            }
            _ => {}
        }
    }

    /// The event is stamped after the reading, so a thread that woke meanwhile is seen to have woken first.
    fn caught_up(&mut self, out: &mut Vec<Event>) {
        let due: Vec<_> = self.unseen.extract_if(|_, _| true).take(MOST_PER_ROUND).collect();
        for (tid, (pid, since_ns)) in due {
            if let Some(call) = Syscall::of(tid) {
                let wait =
                    Wait { since_ns, reason: call.reason(), snapshot: self.snapshot(pid, tid, call.registers(), out) };
                out.push(Event::new(sys::now_ns(), pid, tid, EventKind::Wait(wait.into())));
            }
        }
        if let Some(poller) = &mut self.poller {
            poller.poll(out);
        }
    }
}

impl LiveSource for Blocked {
    fn poll_every_ns(&self) -> Option<u64> {
        Some(LOOK_EVERY_NS)
    }
}
