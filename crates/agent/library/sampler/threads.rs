//! Gets each thread ready for the signal as it starts. What a thread leaves behind is taken over by a later one.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::clocks::{self, Clocks};
use super::scripts::Hints;
use super::signal_stack::Stack;
use super::{has_mode, is_active, signal};
use crate::shared::layout::{Channel, Refusal, THREADS, ThreadEntry, mode};
use crate::shared::syscall::syscall;
use crate::shared::{limit, number};
use crate::{arch, call_next, channel, next, sys};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

/// Further threads of a process are not sampled.
const MOST_THREADS: usize = 4096;
/// A program's handler that asks for an alternate stack, and was given none, runs on this one.
const STACK_BYTES: usize = 256 << 10;
/// How many slots a new thread looks at for one whose thread has ended.
const SLOTS_TO_TRY: usize = 8;
/// Values of [`Slot::owner`] besides a thread's.
const FREE: u64 = 0;
const PROMISED: u64 = 1;

/// What a thread has that outlives it.
pub struct Slot {
    /// The process id above the thread id.
    pub owner: AtomicU64,
    stack: AtomicUsize,
    /// One more than the id of its CPU timer.
    pub timer: AtomicU32,
    routine: AtomicUsize,
    argument: AtomicUsize,
}

static SLOTS: [Slot; MOST_THREADS] = [const {
    Slot {
        owner: AtomicU64::new(FREE),
        stack: AtomicUsize::new(0),
        timer: AtomicU32::new(0),
        routine: AtomicUsize::new(0),
        argument: AtomicUsize::new(0),
    }
}; _];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static NEXT_TO_TRY: AtomicUsize = AtomicUsize::new(0);
/// Once scoville has asked for an interpreter to be walked, every new thread serves its own samples.
pub static SERVES_NEW_THREADS: AtomicBool = AtomicBool::new(false);

/// When the latest recording began, in a program that loaded the library itself. Otherwise 0.
pub static GUEST_SINCE_NS: AtomicU64 = AtomicU64::new(0);

pub fn is_guest() -> bool {
    GUEST_SINCE_NS.load(Relaxed) != 0
}

/// A thread's own state. All zeroes is that of a thread that is not sampled.
pub struct State {
    pub slot: Option<&'static Slot>,
    pub clocks: Clocks,
    pub timed_ns: u64,
    pub served_ns: u64,
    /// The workspace that it had last.
    pub workspace: usize,
    pub hints: Hints,
}

const _: () = assert!(channel::STORAGE_BYTES + size_of::<State>() <= arch::THREAD_BYTES);

/// Only the handler may change it once the thread is ready, and the handler never interrupts itself.
pub fn state() -> *mut State {
    (arch::thread_storage().1 + channel::STORAGE_BYTES) as *mut State
}

pub fn own_stack() -> Option<Stack> {
    // SAFETY: The state is this thread's, and only this field is read, which the handler leaves alone.
    let slot = unsafe { (*state()).slot }?;
    Some(Stack::new(slot.stack.load(Relaxed), STACK_BYTES))
}

fn used_slots() -> &'static [Slot] {
    &SLOTS[..SLOTS_USED.load(SeqCst).min(MOST_THREADS)]
}

impl Slot {
    fn claim() -> Option<&'static Self> {
        let (used, pid) = (used_slots(), sys::pid());
        let is_left = |owner: u64| {
            owner == FREE || (owner >> 32 == pid && sys::signal_thread(pid, owner & 0xffff_ffff, 0).is_err())
        };
        for _ in 0..SLOTS_TO_TRY.min(used.len()) {
            let slot = &used[NEXT_TO_TRY.fetch_add(1, Relaxed) % used.len()];
            let owner = slot.owner.load(SeqCst);
            if slot.stack.load(SeqCst) != 0
                && is_left(owner)
                && slot.owner.compare_exchange(owner, PROMISED, SeqCst, SeqCst).is_ok()
            {
                clocks::delete_timer(slot);
                return Some(slot);
            }
        }
        if used.len() as u64 >= limit::most_timers() {
            return None;
        }
        let slot = SLOTS.get(SLOTS_USED.fetch_add(1, SeqCst))?;
        slot.owner.store(PROMISED, SeqCst);
        let guard = sys::getpagesize() as usize;
        let start = sys::map_anonymous(guard + STACK_BYTES)?;
        // SAFETY: `mprotect` touches only the first page of the new mapping.
        let _ = unsafe { syscall(number::MPROTECT, [start, guard, 0]) };
        slot.stack.store(start + guard, SeqCst);
        Some(slot)
    }
}

impl State {
    pub fn owner(&self) -> u64 {
        self.slot.map_or(0, |slot| slot.owner.load(Relaxed))
    }

    /// Its entry, which it takes back if a thread with a like id has taken it.
    pub fn entry<'a>(&self, channel: &'a Channel) -> &'a ThreadEntry {
        let entry = &channel.threads[self.owner() as u32 as usize % THREADS];
        if entry.owner.load(Relaxed) != self.owner() {
            self.publish(entry);
        }
        entry
    }

    fn publish(&self, entry: &ThreadEntry) {
        entry.thread_pointer.store(arch::thread_storage().0 as u64, Relaxed);
        entry.ready_ns.store(sys::clock_ns(sys::CLOCK_MONOTONIC), SeqCst);
        entry.timed_ns.store(self.timed_ns, Relaxed);
        entry.served_ns.store(self.served_ns, Relaxed);
        for word in entry.interpreters.iter().chain([&entry.should_serve, &entry.guess]) {
            word.store(0, Relaxed);
        }
        for word in &entry.left_out {
            word.store(0, Relaxed);
        }
        entry.owner.store(self.owner(), SeqCst);
        // The process may have retired meanwhile, and missed this entry.
        if !is_active() {
            entry.owner.store(0, SeqCst);
        }
    }
}

/// Call it in the thread itself, at a time when it gets no signal of ours.
fn get_ready(slot: &'static Slot, channel: &Channel) {
    slot.owner.store(sys::pid() << 32 | sys::tid(), SeqCst);
    // SAFETY: The state is this thread's. The handler does not run before the last step, which ends the borrow.
    let state = unsafe { &mut *state() };
    state.slot = Some(slot);
    if !is_guest() && !Stack::new(slot.stack.load(Relaxed), STACK_BYTES).offer() {
        return super::retire(Refusal::TinySignalStack);
    }
    let now_ns = sys::clock_ns(sys::CLOCK_MONOTONIC);
    let is_served = has_mode(channel, mode::SERVES_ALL) || SERVES_NEW_THREADS.load(Relaxed);
    let wants_timer = has_mode(channel, mode::MAY_USE_TIMERS) && (is_served || has_mode(channel, mode::TIMES_ALL));
    let has_timer = wants_timer && clocks::create_timer(slot);
    state.clocks = if has_timer { Clocks::starting_now() } else { Clocks::default() };
    state.timed_ns = if has_timer { now_ns } else { 0 };
    state.served_ns = if has_timer && is_served { now_ns } else { 0 };
    state.publish(&channel.threads[state.owner() as u32 as usize % THREADS]);
    if has_timer {
        clocks::start_timer(slot, clocks::EVERY_TICK_NS);
    } else if has_mode(channel, mode::MAY_USE_TIMERS) && sys::tid() == sys::pid() && clocks::create_timer(slot) {
        clocks::start_timer(slot, clocks::DOZING_NS);
    }
}

pub fn start_main(channel: &Channel) {
    if let Some(slot) = Slot::claim() {
        get_ready(slot, channel);
    }
}

/// Gives a running thread a timer. It gets ready at its first signal.
#[cfg(heap)]
pub fn add_thread(tid: u64) -> Option<()> {
    let owner = sys::pid() << 32 | tid;
    (is_active() && slot_of(owner).is_none()).then_some(())?;
    let slot = Slot::claim()?;
    slot.owner.store(owner, SeqCst);
    clocks::create_timer(slot).then(|| clocks::start_timer(slot, clocks::EVERY_TICK_NS))
}

fn slot_of(owner: u64) -> Option<&'static Slot> {
    used_slots().iter().find(|slot| slot.owner.load(SeqCst) == owner)
}

/// Call it first in the handler. False for a thread that was not ready for this recording; it may be from now on.
pub fn meet() -> bool {
    // SAFETY: The state is this thread's, and the signal is blocked while its handler runs.
    if unsafe { (*state()).timed_ns } >= GUEST_SINCE_NS.load(Relaxed) {
        return true;
    }
    if let Some((slot, channel)) = slot_of(sys::pid() << 32 | sys::tid()).zip(channel::get()).filter(|_| is_active()) {
        get_ready(slot, channel);
    }
    false
}

/// Their timers are deleted already.
#[cfg(heap)]
pub fn free_all() {
    for slot in used_slots() {
        // One that is promised belongs to a thread that is about to start.
        let _ = slot.owner.try_update(SeqCst, SeqCst, |owner| (owner != PROMISED).then_some(FREE));
    }
}

/// The child has one thread and no timers. It is sampled if there is a `channel`.
pub fn after_fork(channel: Option<&Channel>) {
    // SAFETY: As in `own_stack`.
    let own = unsafe { (*state()).slot };
    for slot in used_slots() {
        slot.timer.store(0, Relaxed);
        slot.owner.store(if own.is_some_and(|own| core::ptr::eq(own, slot)) { PROMISED } else { FREE }, Relaxed);
    }
    if let Some(channel) = channel
        && let Some(slot) = own.or_else(Slot::claim)
    {
        get_ready(slot, channel);
    }
}

/// Deletes every timer, and waits a while for scoville to close the perf clocks. False if it has not.
pub fn stop_all() -> bool {
    const NAP_NS: u64 = 1_000_000;
    let mut naps_left = 500;
    let entry_of = |slot: &Slot| {
        let owner = slot.owner.load(SeqCst);
        Some((owner, &channel::get()?.threads[owner as u32 as usize % THREADS]))
    };
    for slot in used_slots() {
        clocks::delete_timer(slot);
        if let Some((owner, entry)) = entry_of(slot) {
            let _ = entry.owner.compare_exchange(owner, 0, SeqCst, SeqCst);
        }
    }
    for slot in used_slots() {
        while naps_left > 0
            && entry_of(slot)
                .is_some_and(|(_, entry)| entry.owner.load(SeqCst) == 0 && entry.has_clock.load(SeqCst) != 0)
        {
            sys::nap(NAP_NS);
            naps_left -= 1;
        }
    }
    naps_left > 0
}

/// A thread's own start.
#[repr(C)]
struct Start {
    argument: usize,
    routine: usize,
}

extern "C" fn prepare(slot: &'static Slot) -> Start {
    let start = Start { argument: slot.argument.load(SeqCst), routine: slot.routine.load(SeqCst) };
    match channel::get().filter(|_| is_active() && signal::install()) {
        Some(channel) => get_ready(slot, channel),
        None => slot.owner.store(FREE, SeqCst),
    }
    start
}

/// It jumps to the thread's own routine, so that it leaves no frame on the stack.
#[unsafe(naked)]
extern "C" fn trampoline() {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!(
        ".cfi_startproc", "push rax", ".cfi_adjust_cfa_offset 8", "call {}", "pop rcx", ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax", "jmp rdx", ".cfi_endproc",
        sym prepare
    );
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!(
        ".cfi_startproc", "str x30, [sp, -16]!", ".cfi_adjust_cfa_offset 16", ".cfi_rel_offset x30, 0", "bl {}",
        "ldr x30, [sp], 16", ".cfi_adjust_cfa_offset -16", ".cfi_restore x30", "mov x16, x1", "br x16", ".cfi_endproc",
        sym prepare
    );
}

/// `create` gets a routine and its argument, and returns 0 if it has made the thread.
fn with_trampoline(routine: usize, argument: usize, create: impl FnOnce(usize, usize) -> i32) -> i32 {
    // Another library's constructor may run before ours, and start threads.
    crate::start_once();
    let slot = if is_active() && channel::get().is_some() { Slot::claim() } else { None };
    let Some(slot) = slot else { return create(routine, argument) };
    slot.routine.store(routine, SeqCst);
    slot.argument.store(argument, SeqCst);
    let error = create(trampoline as *const () as usize, &raw const *slot as usize);
    if error != 0 {
        slot.owner.store(FREE, SeqCst);
        signal::install();
    }
    error
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(thread: usize, attributes: usize, routine: usize, argument: usize) -> i32 {
    const EAGAIN: i32 = 11;
    with_trampoline(
        routine,
        argument,
        |routine, argument| call_next!(next::PTHREAD_CREATE, (thread: usize, attributes: usize, routine: usize, argument: usize) -> i32, EAGAIN),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn thrd_create(thread: usize, routine: usize, argument: usize) -> i32 {
    const THRD_ERROR: i32 = 2;
    with_trampoline(
        routine,
        argument,
        |routine, argument| call_next!(next::THRD_CREATE, (thread: usize, routine: usize, argument: usize) -> i32, THRD_ERROR),
    )
}

/// These make a thread by a call that passes no hook. glibc's first thread replaces our handler, so it is put back.
macro_rules! reinstalling_after {
    ($($name:ident $symbol:literal),*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(first: usize, second: usize, third: usize, fourth: usize) -> i32 {
            static NEXT: next::Next = next::Next::new($symbol);
            let result = call_next!(NEXT, (first: usize, second: usize, third: usize, fourth: usize) -> i32, -1);
            if is_active() {
                signal::install();
            }
            result
        }
    )*};
}

reinstalling_after!(
    aio_read c"aio_read", aio_read64 c"aio_read64", aio_write c"aio_write", aio_write64 c"aio_write64",
    aio_fsync c"aio_fsync", aio_fsync64 c"aio_fsync64", lio_listio c"lio_listio", lio_listio64 c"lio_listio64",
    getaddrinfo_a c"getaddrinfo_a", mq_notify c"mq_notify", timer_create c"timer_create"
);
