//! Starts and stops sampling in a process whose threads are running already.
//!
//! A thread cannot be given an alternate stack from outside, nor be rid of one, so here the signal comes on its own.

use super::slots::{self, FREE, IS_ACTIVE, IS_GUEST, PROMISED, State};
use super::timers::EVERY_TICK_NS;
use super::{scripts, signal, threads};
use crate::shared::layout::{Channel, SIGNAL, THREADS};
use crate::shared::limit;
use crate::shared::status::Status;
use crate::{channel, sandbox, sys, workspace};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

pub fn start_as_guest(channel: &'static Channel, has_interpreter: bool) -> Option<()> {
    static FOLLOWS_FORKS: AtomicBool = AtomicBool::new(false);
    (!sandbox::is_entered()).then_some(())?;
    channel::own_pid();
    sandbox::note_seccomp_mode();
    Status::own().filter(|status| status.sandbox == channel.settings.sandbox.load(Relaxed))?;
    let follows_forks = FOLLOWS_FORKS.swap(true, Relaxed) || sys::pthread_atfork(0, 0, threads::after_fork) == 0;
    (follows_forks && limit::most_timers() > 0 && workspace::wait_until_free()).then_some(())?;
    scripts::forget();
    IS_GUEST.store(true, SeqCst);
    signal::install().then_some(())?;
    IS_ACTIVE.store(true, SeqCst);
    threads::get_ready(slots::claim()?, channel, 0);
    if has_interpreter {
        wait_for_a_walker(channel);
    }
    Some(())
}

/// A short block would be over before scoville has said how to read its frames.
fn wait_for_a_walker(channel: &Channel) {
    const NAP_NS: u64 = 250_000;
    const MOST_NAPS: u32 = 4000;
    let offered = &channel.threads[sys::tid() as usize % THREADS].interpreters;
    for _ in 0..MOST_NAPS {
        if offered[0].load(SeqCst) != 0 || channel::get().is_none() {
            break;
        }
        sys::nap(NAP_NS);
    }
    scripts::adopt(channel, offered);
}

/// Gives a running thread a timer. It finds its thread pointer at its first signal.
pub fn add_thread(tid: u64) -> Option<()> {
    (slots::is_active() && slots::of(tid).is_none()).then_some(())?;
    let slot = slots::claim()?;
    slot.give_to(tid, State::default());
    slot.timer.create(tid, SIGNAL).then(|| slots::start(&slot.timer, EVERY_TICK_NS, EVERY_TICK_NS))
}

pub fn stop_as_guest() {
    IS_ACTIVE.store(false, SeqCst);
    // Without our handler, a late signal could end the process.
    if !sandbox::is_entered() && threads::stop_all() {
        signal::uninstall();
    }
    for slot in slots::used() {
        // One that is promised belongs to a thread that is about to start.
        let _ = slot.owner().try_update(SeqCst, SeqCst, |owner| (owner != PROMISED).then_some(FREE));
    }
}
