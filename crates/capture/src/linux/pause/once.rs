//! Pauses one running thread once. The end of our own thread releases one that never stopped.

use super::ptrace::{self, Context};
use super::stop::Stop;
use crate::linux::sys;
use scoville_events::Registers;
use std::io;
use std::time::Duration;

/// The thread goes on when this is dropped.
pub struct Paused {
    tid: u32,
    context: Option<Context>,
    /// The signal that it was about to be given.
    signal: i32,
}

impl Paused {
    /// Asks the thread to stop, which it does when it next has a CPU.
    pub fn ask(tid: u32) -> io::Result<Self> {
        ptrace::seize(tid, false)?;
        ptrace::interrupt(tid);
        Ok(Self { tid, context: None, signal: 0 })
    }

    /// Its registers and its thread pointer, if it stops by the deadline.
    pub fn wait(&mut self, deadline_ns: u64) -> Option<(Registers, Option<u64>)> {
        let mut status = 0;
        loop {
            // SAFETY: The call writes one integer to `status`.
            match unsafe { libc::waitpid(self.tid as i32, &raw mut status, libc::__WALL | libc::WNOHANG) } {
                0 if sys::now_ns() < deadline_ns => std::thread::sleep(Duration::from_micros(100)),
                1.. => break,
                _ => return None,
            }
        }
        match Stop::of(self.tid, status) {
            Stop::Ended => return None,
            Stop::Signal(signal) => self.signal = signal,
            _ => {}
        }
        self.context = Context::of(self.tid);
        self.context.map(|context| (context.registers(), context.thread_pointer()))
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        if let Some(context) = &mut self.context {
            context.restart_broken_call();
        }
        ptrace::detach_with(self.tid, self.signal);
    }
}
