//! Threads that do nothing but empty the kernel's rings.
//!
//! Beside a hundred busy threads, the sampler gets a hundredth of a core, and one round of its work can take seconds.
//! A drainer needs less than its share. It waits at most until each of those threads has had a turn, and not at all
//! where it may be a real-time thread.

use super::buffer::Buffer;
use super::inbox::SharedInbox;
use crate::linux::sys;
use rustix::event::{PollFd, PollFlags, poll};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{BorrowedFd, RawFd};
use std::thread::JoinHandle;

/// The scheduler shares the CPUs out by thread, so a large machine needs several.
const RINGS_EACH: usize = 8;

#[derive(Default)]
pub struct Drainers {
    /// They end when it closes.
    lifeline: Option<PipeWriter>,
    threads: Vec<JoinHandle<()>>,
}

impl Drainers {
    /// Without them, the sampler still empties the rings.
    pub fn start(buffers: &[Buffer]) -> Self {
        let mut drainers = Self::default();
        if let Err(error) = drainers.spawn(buffers) {
            log::info!("cannot start a thread to empty the perf buffers: {error}");
        }
        drainers
    }

    fn spawn(&mut self, buffers: &[Buffer]) -> io::Result<()> {
        let (watched, lifeline) = io::pipe()?;
        self.lifeline = Some(lifeline);
        for buffers in buffers.chunks(RINGS_EACH) {
            let rings: Vec<_> = buffers.iter().map(|buffer| (buffer.fd, buffer.inbox.clone())).collect();
            let (thread, watched) = (std::thread::Builder::new().name("drainer".into()), watched.try_clone()?);
            self.threads.push(thread.spawn(move || drain(rings, &watched))?);
        }
        Ok(())
    }
}

impl Drop for Drainers {
    fn drop(&mut self) {
        self.lifeline = None;
        for thread in self.threads.drain(..) {
            // A panic has been printed, and the sampler has done the thread's work since.
            let _ = thread.join();
        }
    }
}

fn drain(mut rings: Vec<(RawFd, SharedInbox)>, lifeline: &PipeReader) {
    sys::ask_for_prompt_wakeups();
    if sys::ask_for_real_time() {
        rings.iter().for_each(|(_, inbox)| inbox.lock().pacing = None);
    }
    loop {
        // SAFETY: The inbox beside each descriptor keeps it open.
        let watch = |&(fd, _): &_| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN);
        let mut fds: Vec<_> = rings.iter().map(watch).chain([PollFd::new(lifeline, PollFlags::IN)]).collect();
        if let Err(error) = rustix::io::retry_on_intr(|| poll(&mut fds, None)) {
            return log::info!("cannot watch the perf buffers: {error}");
        }
        let mut answers = fds.iter().map(PollFd::revents);
        // A ring whose threads have all ended would wake us without end.
        rings.retain(|(_, inbox)| {
            let answer = answers.next().unwrap_or(PollFlags::HUP);
            if answer.contains(PollFlags::IN) {
                inbox.lock().fill();
            }
            answer.difference(PollFlags::IN).is_empty()
        });
        if answers.any(|answer| !answer.is_empty()) {
            return;
        }
    }
}
