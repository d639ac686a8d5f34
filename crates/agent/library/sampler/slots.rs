//! What the library keeps for each thread that may be sent the signal. A later thread takes over one that is left.
//!
//! The handler finds a slot by the thread's id. The thread pointer may be anything while the program runs.

use super::clocks::Clocks;
use super::timers::Timer;
use crate::shared::layout::{Channel, THREADS, ThreadEntry};
use crate::shared::limit;
use crate::workspace::Memo;
use crate::{channel, sys};
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// Further threads of a process are not sampled.
const MOST_THREADS: usize = 4096;
/// A program's handler that asks for an alternate stack, and was given none, runs on this one.
pub const STACK_BYTES: usize = 256 << 10;
/// How many slots a new thread looks at for one whose thread has ended.
const SLOTS_TO_TRY: usize = 8;
/// Owners besides a thread, which is the process id above the thread id.
pub const FREE: u64 = 0;
pub const PROMISED: u64 = 1;

/// Whether threads may be sampled.
pub static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// Whether the program has loaded the library itself.
pub static IS_GUEST: AtomicBool = AtomicBool::new(false);

pub fn is_active() -> bool {
    IS_ACTIVE.load(SeqCst)
}

pub fn is_guest() -> bool {
    IS_GUEST.load(Relaxed)
}

/// Times are 0 until the thing happens. See [`ThreadEntry`].
#[derive(Default)]
pub struct State {
    /// As it was when the thread got ready.
    pub thread_pointer: u64,
    pub timed_ns: u64,
    pub served_ns: u64,
    pub clocks: Clocks,
    pub memo: Memo,
}

pub struct Slot {
    pub stack: AtomicUsize,
    pub timer: Timer,
    pub watch: Timer,
    /// The routine of a thread that is about to start, and its argument.
    start: [AtomicUsize; 2],
    state: UnsafeCell<MaybeUninit<State>>,
}

// SAFETY: Only the owner's handler uses the state, once whoever claimed the slot has set it.
unsafe impl Sync for Slot {}

static SLOTS: [Slot; MOST_THREADS] = [const {
    Slot {
        stack: AtomicUsize::new(0),
        timer: Timer::none(),
        watch: Timer::none(),
        start: [const { AtomicUsize::new(0) }; _],
        state: UnsafeCell::new(MaybeUninit::zeroed()),
    }
}; _];
/// They lie apart from their slots, so that a search reads little memory.
static OWNERS: [AtomicU64; MOST_THREADS] = [const { AtomicU64::new(FREE) }; _];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static NEXT_TO_TRY: AtomicUsize = AtomicUsize::new(0);

pub fn used() -> &'static [Slot] {
    &SLOTS[..SLOTS_USED.load(SeqCst).min(MOST_THREADS)]
}

pub fn of(tid: u64) -> Option<&'static Slot> {
    let owner = channel::remembered_pid()? << 32 | tid;
    used().iter().zip(&OWNERS).find(|(_, own)| own.load(Relaxed) == owner).map(|(slot, _)| slot)
}

pub fn own() -> Option<&'static Slot> {
    of(sys::tid())
}

/// The slot is [`PROMISED`].
pub fn claim() -> Option<&'static Slot> {
    let (used, pid) = (used(), sys::pid());
    let has_ended = |owner: u64| sys::signal_thread(pid, owner & 0xffff_ffff, 0) == Err(sys::ESRCH);
    for _ in 0..SLOTS_TO_TRY.min(used.len()) {
        let slot = &used[NEXT_TO_TRY.fetch_add(1, Relaxed) % used.len()];
        let owner = slot.owner().load(SeqCst);
        if slot.stack.load(SeqCst) != 0
            && (owner == FREE || (owner >> 32 == pid && has_ended(owner)))
            && slot.owner().compare_exchange(owner, PROMISED, SeqCst, SeqCst).is_ok()
        {
            slot.delete_timers();
            return Some(slot);
        }
    }
    if used.len() as u64 >= limit::most_timers() {
        return None;
    }
    let slot = SLOTS.get(SLOTS_USED.fetch_add(1, SeqCst))?;
    slot.owner().store(PROMISED, SeqCst);
    slot.stack.store(sys::map_stack(STACK_BYTES)?, SeqCst);
    Some(slot)
}

pub fn start(timer: &Timer, first_ns: u64, interval_ns: u64) {
    timer.set(first_ns, interval_ns);
    // The process may have retired meanwhile, and missed this timer.
    if !is_active() {
        timer.delete();
    }
}

/// Deletes every timer, and tells scoville to close the perf events. It does not wait for that.
pub fn silence_all() {
    // A child of a raw `clone` has its parent's slots, and may have timers of its own with the same ids.
    let pid = sys::pid();
    for slot in used() {
        let owner = slot.owner().load(SeqCst);
        if owner >> 32 == pid {
            slot.delete_timers();
            channel::get().map(|channel| slot.entry(channel).owner.compare_exchange(owner, 0, SeqCst, SeqCst));
        }
    }
}

impl Slot {
    pub fn owner(&self) -> &'static AtomicU64 {
        &OWNERS[(&raw const *self as usize - SLOTS.as_ptr() as usize) / size_of::<Self>() % MOST_THREADS]
    }

    pub fn tid(&self) -> u64 {
        self.owner().load(Relaxed) & 0xffff_ffff
    }

    pub fn is_main(&self) -> bool {
        self.owner().load(Relaxed) >> 32 == self.tid()
    }

    pub fn set_start(&self, routine: usize, argument: usize) {
        self.start[0].store(routine, SeqCst);
        self.start[1].store(argument, SeqCst);
    }

    pub fn start(&self) -> (usize, usize) {
        (self.start[0].load(SeqCst), self.start[1].load(SeqCst))
    }

    pub fn delete_timers(&self) {
        self.timer.delete();
        self.watch.delete();
    }

    /// Gives a slot that is [`PROMISED`] to a thread of this process, which gets no signal of ours yet.
    pub fn give_to(&self, tid: u64, state: State) {
        // An earlier thread may have had the same id.
        if let Some(stale) = of(tid) {
            stale.delete_timers();
            stale.owner().store(FREE, SeqCst);
        }
        // SAFETY: No handler finds a slot that is promised.
        unsafe { (*self.state.get()).write(state) };
        self.owner().store(sys::pid() << 32 | tid, SeqCst);
    }

    /// # Safety
    /// Only the owner may call it, at a time when its handler cannot begin.
    #[expect(clippy::mut_from_ref, reason = "the caller vouches for it")]
    pub unsafe fn state(&self) -> &mut State {
        // SAFETY: Zeroes are a valid state, and the caller vouches for the rest.
        unsafe { (*self.state.get()).assume_init_mut() }
    }

    /// A thread with a like id may have taken it.
    pub fn entry<'a>(&self, channel: &'a Channel) -> &'a ThreadEntry {
        &channel.threads[self.tid() as usize % THREADS]
    }

    /// Tells scoville that the thread may be sent the signal.
    pub fn publish(&self, state: &State, channel: &Channel) {
        let entry = self.entry(channel);
        entry.thread_pointer.store(state.thread_pointer, Relaxed);
        entry.ready_ns.store(sys::clock_ns(sys::CLOCK_MONOTONIC), SeqCst);
        entry.timed_ns.store(state.timed_ns, Relaxed);
        entry.served_ns.store(state.served_ns, Relaxed);
        for word in entry.interpreters.iter().chain([&entry.should_serve, &entry.guess, &entry.has_other_stack]) {
            word.store(0, Relaxed);
        }
        for word in &entry.left_out {
            word.store(0, Relaxed);
        }
        entry.owner.store(self.owner().load(Relaxed), SeqCst);
        // The process may have retired meanwhile, and missed this entry.
        if !is_active() {
            entry.owner.store(0, SeqCst);
        }
    }
}
