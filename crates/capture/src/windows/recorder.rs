//! The capture loop.

use super::process::Process;
use super::process_tree::ProcessTree;
use super::sys::{self, MILLISECOND, Pace};
use crate::feed::{self, Feed};
use crate::{Options, Outcome};
use scoville_events::Command;
use scoville_launch::Ending;
use scoville_launch::windows::console;
use scoville_profile::text;
use std::panic::{AssertUnwindSafe, catch_unwind};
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
    tree: ProcessTree,
    period_ns: u64,
    deadline_ns: u64,
    feed: Feed,
}

impl Recorder {
    pub fn new(
        mut root: Process,
        child: Option<Child>,
        tree: ProcessTree,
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
            tree,
            period_ns,
            deadline_ns,
            feed,
        }
    }

    pub fn run(mut self) -> Outcome {
        let failure = catch_unwind(AssertUnwindSafe(|| self.sample())).err().map(|panic| text::from_panic(&*panic));
        if let Some(cause) = &failure {
            self.feed.notify(format!("sampling has stopped: {cause}"));
            self.feed.send(sys::now_ns());
            // The program's shell still waits for us.
            self.processes.clear();
            while self.child.is_some() && !self.is_done(sys::now_ns()) {
                std::thread::sleep(Duration::from_nanos(SEND_EVERY));
            }
        }
        Outcome { ending: self.ending, failure }
    }

    fn sample(&mut self) {
        // SAFETY: The calls take no pointers. A sampler that waited for a core would leave a thread suspended meanwhile.
        unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) };
        self.search_processes(self.child.is_some());
        let start_ns = sys::now_ns();
        let (mut search, mut last_tick_ns, mut next_send_ns) = (Pace::default(), start_ns, 0);
        loop {
            let now_ns = sys::now_ns();
            feed::panic_if_a_test_asks(now_ns - start_ns);
            let interval_ns =
                (now_ns - std::mem::replace(&mut last_tick_ns, now_ns)).min(self.period_ns + LONGEST_DELAY);
            search.run(5 * MILLISECOND, || self.search_processes(true));
            self.processes.retain_mut(|process| {
                let has_ended = process.handle.has_ended();
                if has_ended {
                    process.close(&mut self.feed)
                } else {
                    process.tick(interval_ns, &mut self.feed)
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
            // However long a tick takes, the program gets time to run between two.
            let rest_ns = (now_ns + self.period_ns).saturating_sub(sys::now_ns()).max(self.period_ns / 2);
            std::thread::sleep(Duration::from_nanos(rest_ns));
        }
        for process in &mut self.processes {
            process.close(&mut self.feed);
        }
        self.feed.send(sys::now_ns());
    }

    fn search_processes(&mut self, from_birth: bool) {
        for pid in self.tree.members(self.root) {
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
                self.feed.notify(notice);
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
