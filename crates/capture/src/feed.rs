//! The link between the capturing thread and its consumer. Capture never waits for the consumer.

use crate::{Ending, Event, EventKind, Unplaced};
use scoville_machine::Interpreter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

/// With this much copied stack waiting, further samples are counted as lost.
const MAX_BACKLOG_BYTES: usize = 128 << 20;

/// What the consumer has learnt that capture should act on.
pub enum Command {
    /// Read this process's script frames with every sample.
    ReadScripts {
        pid: u32,
        interpreter: Box<dyn Interpreter>,
    },
    /// This thread's samples are of little use unless it is paused.
    PauseThread {
        pid: u32,
        tid: u32,
    },
    /// The copy of this paused thread's stack was too small.
    CopyMore {
        tid: u32,
    },
    /// This part of a paused thread's stack lies inside one huge frame, and no walk reads it.
    LeaveOut {
        tid: u32,
        range: std::ops::Range<u64>,
    },
    Stop,
}

/// A recording in progress.
pub struct Session {
    /// The process that was launched or attached to.
    pub pid: u32,
    pub start_ns: u64,
    /// `perf` or `pause`.
    pub sampler: &'static str,
    pub(crate) link: Link,
    pub(crate) worker: JoinHandle<Ending>,
}

pub(crate) struct Link {
    batches: Receiver<Batch>,
    commands: Sender<Command>,
    backlog: Arc<AtomicUsize>,
}

struct Batch {
    events: Vec<Event>,
    until_ns: u64,
    bytes: usize,
}

impl Session {
    /// The next events and the time up to which they run; `None` once the recording has ended.
    pub fn next_events(&self) -> Option<(Vec<Event>, u64)> {
        match self.link.batches.recv_timeout(Duration::from_secs(1)) {
            Ok(batch) => {
                self.link.backlog.fetch_sub(batch.bytes, Relaxed);
                Some((batch.events, batch.until_ns))
            }
            Err(RecvTimeoutError::Timeout) => Some((Vec::new(), self.start_ns)),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    pub fn send(&self, command: Command) {
        // After the recording has ended there is nothing left to steer.
        let _ = self.link.commands.send(command);
    }

    pub fn finish(self) -> Ending {
        let ending = self.worker.join().unwrap_or(Ending::NotSeen);
        crate::system::restore_signals();
        ending
    }
}

/// Capture's end of the link.
pub(crate) struct Feed {
    batches: Sender<Batch>,
    pub commands: Receiver<Command>,
    backlog: Arc<AtomicUsize>,
    events: Vec<Event>,
    bytes: usize,
    /// All CPU time that was passed on, placed or not.
    pub charged_ns: u64,
}

pub(crate) fn link() -> (Feed, Link) {
    let (batch_sender, batches) = channel();
    let (command_sender, commands) = channel();
    let backlog = Arc::new(AtomicUsize::new(0));
    let feed =
        Feed { batches: batch_sender, commands, backlog: backlog.clone(), events: Vec::new(), bytes: 0, charged_ns: 0 };
    (feed, Link { batches, commands: command_sender, backlog })
}

impl Feed {
    pub fn push(&mut self, mut event: Event) {
        match &event.kind {
            EventKind::Sample(snapshot) => {
                let weight_ns = snapshot.weight_ns;
                self.charged_ns += weight_ns;
                if self.backlog.load(Relaxed) + self.bytes < MAX_BACKLOG_BYTES {
                    self.bytes += snapshot.stack.size();
                } else {
                    self.events.push(Event { kind: EventKind::Lost(1), ..event });
                    event.kind = EventKind::Unplaced { weight_ns, cause: Unplaced::Unsampled };
                }
            }
            EventKind::Unplaced { weight_ns, .. } => self.charged_ns += weight_ns,
            _ => {}
        }
        self.events.push(event);
    }

    /// Passes on a notice or a finding that is about no thread.
    pub fn tell(&mut self, kind: EventKind) {
        self.push(Event { time_ns: 0, pid: 0, tid: 0, kind });
    }

    /// Whether the consumer may want to answer what is waiting with a [`Command`].
    pub fn has_news(&self) -> bool {
        self.events.iter().any(|event| matches!(event.kind, EventKind::Map(_) | EventKind::Notice(_)))
    }

    /// False once nobody is listening.
    pub fn send(&mut self, until_ns: u64) -> bool {
        let bytes = std::mem::take(&mut self.bytes);
        self.backlog.fetch_add(bytes, Relaxed);
        self.batches.send(Batch { events: std::mem::take(&mut self.events), until_ns, bytes }).is_ok()
    }
}
