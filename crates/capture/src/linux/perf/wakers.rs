//! The kernel's own record of which thread woke which, for those who may read its tracepoints.
//!
//! It costs something at each wake-up, and 50 ms to close. So it starts only once threads have run side by side beside a
//! third, which is when timing alone can no longer tell a waker. It rests while wake-ups come too fast. It does not start
//! then either: threads that have been given an event of their own no longer trade clocks, which makes each switch dear.

use super::attr::{self, Stream};
use super::buffer::Buffer;
use crate::linux::read_tracefs;
use crate::linux::sys::{self, MILLISECOND, check};
use crate::perf_record::Identity;
use perf_event_open_sys::{bindings as perf, ioctls};
use scoville_events::{Event, EventKind, Fields, State, ThreadTable};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

const FORMAT: &str = "events/sched/sched_waking/format";
/// Samples of different threads that follow each other, before it starts.
const LEAST_TURNS: u32 = 20;
/// One for each thread and CPU.
const MOST_EVENTS: usize = 1024;
/// After so many wake-ups, it rests until this long after the first of them.
const BURST: u32 = 1000;
const BURST_NS: u64 = 200 * MILLISECOND;

#[derive(Default)]
pub struct Wakers {
    last_tid: u32,
    turns: u32,
    has_tried: bool,
    events: Vec<OwnedFd>,
    burst: u32,
    burst_began_ns: u64,
    is_resting: bool,
}

/// The tracepoint's id, and where its record has the thread that is woken.
fn layout(format: &str) -> Option<(u64, usize)> {
    let id = format.lines().find_map(|line| line.strip_prefix("ID: "))?.parse().ok()?;
    let field = format.split_once("pid_t pid;")?.1.split_once("offset:")?.1;
    Some((id, field.split_once(';')?.0.parse().ok()?))
}

/// `None` if an interrupt did the waking, since it only borrowed the thread. In a PID namespace, the record has the wrong ids.
pub fn decode(record: &[u8], offset: usize, identity: Identity) -> Option<Event> {
    const IN_AN_INTERRUPT: u8 = 0x08 | 0x10 | 0x40;
    let number_at = |offset| Fields(record.get(offset..)?).u32();
    let is_sound = record.get(2)? & IN_AN_INTERRUPT == 0 && number_at(4)? == identity.tid;
    Some(identity.event(EventKind::Wakes { tid: number_at(offset).filter(|_| is_sound)? }))
}

impl Wakers {
    pub fn observe(&mut self, event: &Event) {
        match event.kind {
            EventKind::Sample(_) if std::mem::replace(&mut self.last_tid, event.tid) != event.tid => {
                self.turns = self.turns.saturating_add(1);
            }
            EventKind::Switch { state: State::Blocked, .. } if !self.has_tried => {
                self.burst = self.burst.saturating_add(1)
            }
            EventKind::Wakes { .. } => self.burst = self.burst.saturating_add(1),
            _ => {}
        }
    }

    pub fn review(&mut self, buffers: &mut [Buffer], table: &ThreadTable) {
        if !self.has_tried && self.burst < BURST && self.turns >= LEAST_TURNS && table.threads.len() >= 3 {
            self.has_tried = true;
            if let Err(error) = self.start(buffers, table) {
                log::info!("the kernel does not tell wakers: {error}");
            }
        }
        let now_ns = sys::now_ns();
        if now_ns >= self.burst_began_ns + BURST_NS * u64::from(self.burst / BURST).max(1) {
            (self.burst, self.burst_began_ns) = (0, now_ns);
        }
        let must_rest = self.burst >= BURST;
        if std::mem::replace(&mut self.is_resting, must_rest) != must_rest {
            let switch = if must_rest { ioctls::DISABLE } else { ioctls::ENABLE };
            // SAFETY: Each descriptor is an open perf event, and neither request takes a pointer.
            let switched = self.events.iter().try_for_each(|it| check(unsafe { switch(it.as_raw_fd(), 0) }).map(drop));
            switched.unwrap_or_else(|error| log::debug!("the events of wakers were not switched: {error}"));
        }
    }

    fn start(&mut self, buffers: &mut [Buffer], table: &ThreadTable) -> io::Result<()> {
        let (config, offset) =
            layout(&read_tracefs(FORMAT)?).ok_or(io::Error::other("its tracepoint has an unknown format"))?;
        let mut threads: Vec<_> = table.threads.iter().map(|(&tid, thread)| (thread.start_ns, tid)).collect();
        threads.sort_unstable();
        let mut attr = perf::perf_event_attr { type_: perf::PERF_TYPE_TRACEPOINT, config, ..attr::raw_event() };
        attr.set_inherit(1);
        for (_, tid) in threads.into_iter().take(MOST_EVENTS / buffers.len()) {
            for buffer in buffers.iter_mut() {
                match buffer.start_on(tid, attr, Stream::Wakers { offset }) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                    event => self.events.push(event?),
                }
            }
        }
        Ok(())
    }
}

impl Drop for Wakers {
    /// The report is made meanwhile.
    fn drop(&mut self) {
        let events = std::mem::take(&mut self.events);
        if !events.is_empty() {
            let closing = std::thread::Builder::new().name("closing".into()).spawn(|| drop(events));
            closing.map(drop).unwrap_or_else(|error| log::debug!("no thread closes the events of wakers: {error}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wake_up_by_the_thread_itself_counts() {
        let format =
            "name: sched_waking\nID: 358\n\tfield:int common_pid;\toffset:4;\n\tfield:pid_t pid;\toffset:8;\tsize:4;";
        assert_eq!(layout(format), Some((358, 8)));
        let woken = |flags: u8, tid| {
            let event = decode(&[0, 0, flags, 0, 7, 0, 0, 0, 9, 0, 0, 0], 8, Identity { tid, ..Identity::default() });
            event.is_some_and(|event| matches!(event.kind, EventKind::Wakes { tid: 9 }))
        };
        assert_eq!([woken(1, 7), woken(9, 7), woken(1, 3)], [true, false, false]);
    }
}
