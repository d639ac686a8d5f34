//! The link between the sampler thread and its consumer. The sampler never waits for the consumer.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "other systems record less, or nothing"))]

use scoville_events::{Command, Event, EventKind, Host, Sampled, Unplaced};
use scoville_launch::Ending;
use scoville_profile::{Finding, text};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// With this many copied bytes waiting, further samples are counted as lost.
const MAX_BACKLOG_BYTES: usize = 128 << 20;

/// What is known once a recording has begun.
pub struct Started {
    /// The process that was launched or attached to.
    pub pid: u32,
    pub start_ns: u64,
    /// `perf`, `agent`, `bpf`, `outside` or `pause`.
    pub sampler: &'static str,
    pub period_ns: u64,
    pub command: Vec<OsString>,
    pub working_dir: PathBuf,
    pub counts_heap: bool,
    pub counts_touched: bool,
    /// Whether switches come from looking at threads now and then.
    pub polls_states: bool,
    /// What the user must be told before the first [`Command::ReadScripts`] is sent.
    pub script_warning: Option<String>,
    /// For a program that loads the agent itself: the paths of its library and of its channel.
    pub agent_paths: Option<[String; 2]>,
}

pub struct Outcome {
    pub ending: Ending,
    /// Why sampling stopped before the recording did.
    pub failure: Option<String>,
}

/// A recording in progress.
pub struct Session {
    pub started: Started,
    pub host: Box<dyn Host>,
    pub(crate) link: Link,
    pub(crate) worker: JoinHandle<Outcome>,
    /// Gives Ctrl-C back to the calling thread.
    pub(crate) restore_signals: fn(),
}

pub(crate) struct Link {
    batches: Receiver<Batch>,
    commands: Sender<Command>,
    backlog: Backlog,
    /// When the consumer ended the recording. The sampler learns of that some milliseconds later.
    end_ns: Arc<AtomicU64>,
}

struct Batch {
    events: Vec<Event>,
    until_ns: u64,
    bytes: usize,
}

impl Batch {
    /// What came later takes no time.
    fn end_by(&mut self, end_ns: u64) {
        self.until_ns = self.until_ns.min(end_ns);
        for event in self.events.iter_mut().filter(|event| event.time_ns > end_ns) {
            event.time_ns = end_ns;
            if let EventKind::Wait(wait) = &mut event.kind {
                wait.since_ns = wait.since_ns.min(end_ns);
            }
        }
    }
}

/// How many copied bytes the consumer has yet to take.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<AtomicUsize>);

impl Backlog {
    pub fn is_above(&self, share: f64) -> bool {
        self.0.load(Relaxed) as f64 > MAX_BACKLOG_BYTES as f64 * share
    }

    /// How many times the rate should be halved, so that the limit is not reached.
    pub fn strain(&self) -> u32 {
        (self.0.load(Relaxed) / (MAX_BACKLOG_BYTES / 8)).saturating_sub(1).min(6) as u32
    }

    pub fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }

    pub fn remove(&self, bytes: usize) {
        self.0.fetch_sub(bytes, Relaxed);
    }
}

pub(crate) fn rate_lowered() -> Event {
    let message = "scoville got too little CPU time to keep up, so for a while it took fewer samples, evenly spread. \
                   Each stands for more time.";
    Event::finding(Finding::new("rate-lowered", message).with_fix("For the full rate, leave scoville a free core."))
}

impl Session {
    /// The next events and the time up to which they run; `None` once the recording has ended.
    pub fn next_events(&self) -> Option<(Vec<Event>, u64)> {
        match self.link.batches.recv_timeout(Duration::from_secs(1)) {
            Ok(mut batch) => {
                batch.end_by(self.link.end_ns.load(Relaxed));
                self.link.backlog.remove(batch.bytes);
                Some((batch.events, batch.until_ns))
            }
            Err(RecvTimeoutError::Timeout) => Some((Vec::new(), self.started.start_ns)),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    pub fn send(&self, command: Command) {
        // After the recording has ended there is nothing left to steer.
        let _ = self.link.commands.send(command);
    }

    /// Ends the recording from any thread, at the moment that it is called.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        let (commands, end_ns) = (self.link.commands.clone(), self.link.end_ns.clone());
        let (then_ns, then) = (self.host.now_ns(), Instant::now());
        move || {
            end_ns.store(then_ns.saturating_add(then.elapsed().as_nanos() as u64), Relaxed);
            let _ = commands.send(Command::Stop);
        }
    }

    pub fn finish(self) -> Outcome {
        let outcome = self.worker.join();
        (self.restore_signals)();
        outcome.unwrap_or_else(|panic| Outcome { ending: Ending::NotSeen, failure: Some(text::from_panic(&*panic)) })
    }
}

/// The sampler's end of the link.
pub(crate) struct Feed {
    batches: Sender<Batch>,
    pub commands: Receiver<Command>,
    pub backlog: Backlog,
    events: Vec<Event>,
    bytes: usize,
    /// All CPU time that was passed on, placed or not.
    pub charged_ns: u64,
}

pub(crate) fn link() -> (Feed, Link) {
    let (batch_sender, batches) = channel();
    let (command_sender, commands) = channel();
    let backlog = Backlog::default();
    let feed =
        Feed { batches: batch_sender, commands, backlog: backlog.clone(), events: Vec::new(), bytes: 0, charged_ns: 0 };
    (feed, Link { batches, commands: command_sender, backlog, end_ns: Arc::new(u64::MAX.into()) })
}

impl Feed {
    pub fn push(&mut self, mut event: Event) {
        match &mut event.kind {
            EventKind::Sample(sample) if sample.sampled == Sampled::Cpu => {
                let weight_ns = sample.weight;
                self.charged_ns += weight_ns;
                if self.backlog.is_above(1.0) {
                    self.events.push(Event { kind: EventKind::Lost { cpu: None, records: 1 }, ..event });
                    event.kind = EventKind::Unplaced { weight_ns, cause: Unplaced::Unsampled };
                }
            }
            EventKind::Unplaced { weight_ns, .. } => self.charged_ns += *weight_ns,
            EventKind::Overflow(overflow) if self.backlog.is_above(1.0) => overflow.snapshot = None,
            _ => {}
        }
        let bytes = event.kind.size();
        self.bytes += bytes;
        self.backlog.add(bytes);
        self.events.push(event);
    }

    pub fn notify(&mut self, line: impl Into<String>) {
        self.push(Event::general(EventKind::Notice(line.into())));
    }

    /// Whether the consumer may want to answer what is waiting with a [`Command`].
    pub fn has_news(&self) -> bool {
        self.events.iter().any(|event| matches!(event.kind, EventKind::Map(_) | EventKind::Notice(_)))
    }

    /// False once nobody is listening.
    pub fn send(&mut self, until_ns: u64) -> bool {
        let (events, bytes) = (std::mem::take(&mut self.events), std::mem::take(&mut self.bytes));
        self.batches.send(Batch { events, until_ns, bytes }).is_ok()
    }
}

/// Lets a test see what becomes of a recording whose sampler has a bug. Release builds leave it out.
pub(crate) fn panic_if_a_test_asks(elapsed_ns: u64) {
    static IS_ASKED: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::env::var_os("SCOVILLE_TEST_SAMPLER_PANIC").is_some());
    if cfg!(debug_assertions) && elapsed_ns > 200_000_000 && *IS_ASKED {
        panic!("a test asked for this");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_time_passes_after_the_end() {
        let events = [5, 20].map(|time_ns| Event::new(time_ns, 1, 1, EventKind::Exit)).into();
        let mut batch = Batch { events, until_ns: 30, bytes: 0 };
        batch.end_by(10);
        assert_eq!((batch.events[0].time_ns, batch.events[1].time_ns, batch.until_ns), (5, 10, 10));
    }
}
