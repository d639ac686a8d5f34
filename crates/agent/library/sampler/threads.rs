//! Gets a process and each of its threads ready for the signal, and ends that again.

use super::clocks::Clocks;
use super::slots::{self, FREE, IS_ACTIVE, PROMISED, Slot, State, is_active, is_guest};
use super::timers::EVERY_TICK_NS;
use super::{scripts, signal, signal_stack};
use crate::shared::file::File;
use crate::shared::layout::{
    CHUNK_BYTES, Channel, QUIET_AFTER_EXEC_NS, QUIET_AFTER_FORK_NS, Refusal, SIGNAL, kind, mode,
};
use crate::shared::limit;
use crate::shared::status::Status;
use crate::thread::{self, with_thread};
use crate::{arch, channel, sandbox, sys};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

pub fn start(channel: &'static Channel) {
    channel::own_pid();
    sandbox::note_seccomp_mode();
    if !channel.has_mode(mode::SAMPLES) {
        return;
    }
    // Since the check before the exec, a tracer may have come, or the process may be the first in a PID namespace.
    // Reading the status is costly, and scoville does that itself before it sends a first signal.
    let is_placed_elsewhere = match channel.has_mode(mode::TIMES_ALL | mode::HEAP) {
        true => Status::own().is_none_or(|status| status.sandbox != channel.settings.sandbox.load(Relaxed)),
        false => sys::parent_pid() == 0,
    };
    if is_placed_elsewhere {
        return thread::report(sys::pid(), Refusal::Sandboxed);
    }
    if limit::most_timers() == 0 {
        return thread::report(sys::pid(), Refusal::Limited);
    }
    if channel.has_mode(mode::TELLS_ALL) {
        with_thread(|thread| {
            let [first, second] = sys::thread_name();
            thread.write(channel, kind::STARTED, &[sys::parent_pid(), first, second], 0, |_| 0);
            let read = |room: &mut [u8]| File::open(c"/proc/self/maps", false).map_or(0, |file| file.read(room));
            thread.write(channel, kind::LAID_OUT, &[], CHUNK_BYTES / 2, read);
        });
    }
    if signal::install() && sys::pthread_atfork(0, 0, after_fork) == 0 {
        IS_ACTIVE.store(true, SeqCst);
        slots::claim().inspect(|slot| get_ready(slot, channel, QUIET_AFTER_EXEC_NS));
    }
}

/// Call it in the thread itself. No timer signals the thread before it has run for `quiet_ns`.
pub fn get_ready(slot: &'static Slot, channel: &Channel, quiet_ns: u64) {
    let (tid, thread_pointer) = (sys::tid(), arch::thread_storage().0 as u64);
    if !is_guest() && !signal_stack::offer(slot.stack.load(Relaxed)) {
        return retire(Refusal::TinySignalStack);
    }
    // A new thread of an interpreter is known to need the library, and may be over before scoville has seen it.
    let is_served = channel.has_mode(mode::SERVES_ALL) || (quiet_ns == 0 && scripts::has_interpreter());
    let wants_timer = channel.has_mode(mode::MAY_USE_TIMERS) && (is_served || channel.has_mode(mode::TIMES_ALL));
    let has_timer = wants_timer && slot.timer.create(tid, SIGNAL);
    let mut state = State { thread_pointer, ..State::default() };
    if has_timer && quiet_ns == 0 {
        (state.clocks, state.timed_ns) = (Clocks::starting_now(), sys::clock_ns(sys::CLOCK_MONOTONIC));
        state.served_ns = if is_served { state.timed_ns } else { 0 };
    }
    slot.give_to(tid, state);
    // SAFETY: The slot is this thread's, and nothing signals the thread before it is published.
    slot.publish(unsafe { slot.state() }, channel);
    if has_timer {
        slots::start(&slot.timer, quiet_ns.max(EVERY_TICK_NS), EVERY_TICK_NS);
        signal::watch_for_glibc(slot, quiet_ns);
    }
}

/// For a thread that is about to be made.
pub fn promise_a_slot() -> Option<&'static Slot> {
    (is_active() && channel::get().is_some() && !sandbox::look_for_a_filter()).then(slots::claim).flatten()
}

pub fn start_thread(slot: &'static Slot) {
    match channel::get().filter(|_| is_active() && signal::install()) {
        Some(channel) => get_ready(slot, channel, 0),
        None => slot.owner().store(FREE, SeqCst),
    }
}

/// The thread could not be made.
pub fn give_up(slot: &Slot) {
    slot.owner().store(FREE, SeqCst);
    signal::install();
}

/// scoville forgets a thread that begins a program without the library. Call this if the exec has failed.
pub fn publish_again() {
    if let Some((slot, channel)) = slots::own().zip(channel::get()).filter(|_| is_active()) {
        let entry = slot.entry(channel);
        entry.ready_ns.store(sys::clock_ns(sys::CLOCK_MONOTONIC), SeqCst);
        let _ = entry.owner.compare_exchange(0, slot.owner().load(SeqCst), SeqCst, SeqCst);
    }
}

/// The child has one thread and no timers.
pub extern "C" fn after_fork() {
    let own_stack = signal_stack::own().map(|stack| stack.start);
    let own = slots::used().iter().find(|slot| Some(slot.stack.load(Relaxed)) == own_stack);
    for slot in slots::used() {
        slot.timer.forget();
        slot.watch.forget();
        slot.owner().store(if own.is_some_and(|own| core::ptr::eq(own, slot)) { PROMISED } else { FREE }, Relaxed);
    }
    if sandbox::look_for_a_filter() {
        return IS_ACTIVE.store(false, SeqCst);
    }
    channel::own_pid();
    let parent = sys::parent_pid();
    let Some(channel) = channel::get().filter(|_| is_active() && parent != 0) else {
        return IS_ACTIVE.store(false, SeqCst);
    };
    if channel.has_mode(mode::TELLS_ALL) {
        with_thread(|thread| thread.write(channel, kind::FORKED, &[parent], 0, |_| 0));
    }
    own.or_else(slots::claim).inspect(|slot| get_ready(slot, channel, QUIET_AFTER_FORK_NS));
}

/// Ends sampling in this process for good. When it returns, no more signals come.
pub fn retire(refusal: Refusal) {
    if IS_ACTIVE.swap(false, SeqCst) {
        stop_all();
        thread::report(sys::pid(), refusal);
    }
}

/// Deletes every timer, and waits a while for scoville to close the perf events. False if it has not.
pub fn stop_all() -> bool {
    const NAP_NS: u64 = 1_000_000;
    let mut naps_left = 500;
    slots::silence_all();
    for slot in slots::used() {
        let has_clock = |channel: &Channel| {
            let entry = slot.entry(channel);
            entry.owner.load(SeqCst) == 0 && entry.has_clock.load(SeqCst) != 0
        };
        while naps_left > 0 && channel::get().is_some_and(has_clock) {
            sys::nap(NAP_NS);
            naps_left -= 1;
        }
    }
    naps_left > 0
}
