//! Starts and stops sampling in a process whose threads are running already.
//!
//! A thread cannot be given an alternate stack from outside, nor be rid of one, so here the signal comes on its own.

use super::{IS_ACTIVE, after_fork, limits, scripts, signal, threads, workspace};
use crate::shared::layout::{Channel, THREADS};
use crate::shared::limit;
use crate::shared::status::Status;
use crate::{channel, sys};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

pub fn start_as_guest(channel: &'static Channel) -> Option<()> {
    static FOLLOWS_FORKS: AtomicBool = AtomicBool::new(false);
    channel::own_pid();
    limits::note_seccomp_mode();
    Status::own().filter(|status| status.sandbox == channel.settings.sandbox.load(Relaxed))?;
    let follows_forks = FOLLOWS_FORKS.swap(true, Relaxed) || sys::pthread_atfork(0, 0, after_fork) == 0;
    (follows_forks && limit::most_timers() > 0 && workspace::wait_until_free()).then_some(())?;
    scripts::forget();
    threads::GUEST_SINCE_NS.store(sys::clock_ns(sys::CLOCK_MONOTONIC), SeqCst);
    signal::install().then_some(())?;
    IS_ACTIVE.store(true, SeqCst);
    threads::start_main(channel);
    wait_for_a_walker(channel);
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

pub fn stop_as_guest() {
    IS_ACTIVE.store(false, SeqCst);
    // Without our handler, a late signal could end the process.
    if threads::stop_all() {
        signal::uninstall();
    }
    threads::free_all();
}
