//! The capture loop.

use super::console;
use super::family::Family;
use super::process::Process;
use super::sys::{self, MILLISECOND, Pace};
use crate::feed::Feed;
use crate::{Command, Ending, EventKind, Options};
use std::process::Child;
use std::time::Duration;
use windows_sys::Win32::System::Threading::{GetCurrentThread, SetThreadPriority, THREAD_PRIORITY_TIME_CRITICAL};

const SEND_EVERY: u64 = 10 * MILLISECOND;
/// When we wake later than this, one sample no longer stands for the time that we missed.
const LONGEST_DELAY: u64 = 20 * MILLISECOND;

pub struct Recorder {
    root: u32,
    child: Option<Child>,
    ending: Ending,
    processes: Vec<Process>,
    family: Family,
    period_ns: u64,
    deadline_ns: u64,
    feed: Feed,
}

impl Recorder {
    pub fn new(
        mut root: Process,
        child: Option<Child>,
        family: Family,
        options: Options,
        start_ns: u64,
        feed: Feed,
    ) -> Self {
        root.from_birth = child.is_some();
        let (period_ns, deadline_ns) = (options.period_ns(), options.deadline_ns(start_ns));
        Self {
            root: root.pid,
            child,
            ending: Ending::NotSeen,
            processes: vec![root],
            family,
            period_ns,
            deadline_ns,
            feed,
        }
    }

    pub fn run(mut self) -> Ending {
        // SAFETY: The calls take no pointers. A sampler that waited for a core would leave a thread suspended meanwhile.
        unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) };
        self.search_processes(self.child.is_some());
        let (mut search, mut last_beat_ns, mut next_send_ns) = (Pace::default(), sys::now_ns(), 0);
        loop {
            let now_ns = sys::now_ns();
            let interval_ns =
                (now_ns - std::mem::replace(&mut last_beat_ns, now_ns)).min(self.period_ns + LONGEST_DELAY);
            search.run(5 * MILLISECOND, || self.search_processes(true));
            self.processes.retain_mut(|process| {
                let has_ended = process.handle.has_ended();
                if has_ended {
                    process.close(&mut self.feed)
                } else {
                    process.beat(interval_ns, &mut self.feed)
                }
                !has_ended
            });
            if self.is_done(now_ns) {
                break;
            }
            if now_ns >= next_send_ns || self.feed.has_news() {
                if !self.feed.send(sys::now_ns()) {
                    break;
                }
                next_send_ns = now_ns + SEND_EVERY;
            }
            // However long a beat takes, the program gets time to run between two.
            let rest_ns = (now_ns + self.period_ns).saturating_sub(sys::now_ns()).max(self.period_ns / 2);
            std::thread::sleep(Duration::from_nanos(rest_ns));
        }
        self.processes.iter_mut().for_each(|process| process.close(&mut self.feed));
        self.feed.send(sys::now_ns());
        self.ending
    }

    fn search_processes(&mut self, from_birth: bool) {
        for pid in self.family.members(self.root) {
            if self.processes.iter().all(|known| known.pid != pid)
                && let Some(mut process) = Process::open(pid).ok().filter(Process::is_running)
            {
                process.from_birth = from_birth;
                self.processes.push(process);
            }
        }
    }

    fn is_done(&mut self, now_ns: u64) -> bool {
        let status = self.child.as_mut().and_then(|child| child.try_wait().ok()?);
        if let Some(code) = status.and_then(|status| status.code()) {
            (self.child, self.ending) = (None, Ending::Exited(code));
            self.search_processes(true);
            if !console::was_interrupted() && self.processes.iter().any(|process| !process.handle.has_ended()) {
                let notice = "the program left processes running; recording until they end (Ctrl-C stops recording)";
                self.feed.tell(EventKind::Notice(notice.to_owned()));
            }
        } else if self.processes.is_empty() {
            self.search_processes(true);
        }
        let must_stop = self.feed.commands.try_iter().any(|command| matches!(command, Command::Stop));
        // A program that we started decides for itself what Ctrl-C means.
        let is_over = self.child.is_none() && (self.processes.is_empty() || console::was_interrupted());
        is_over || must_stop || now_ns >= self.deadline_ns
    }
}
