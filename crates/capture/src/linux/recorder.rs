//! The sampler thread's loop: serves stops and signals at once, and decides when the recording ends.

use super::live::ProcessTree;
use super::stream::Stream;
use super::sys::{self, MILLISECOND};
use crate::{Options, Outcome, feed};
use scoville_launch::linux::Supervisor;
use scoville_profile::text;
use std::time::Duration;

/// A little more than the time between two pauses of a busy thread at the default rate.
const SHORT_WAIT: u64 = 3 * MILLISECOND / 2;

/// A drain that comes this late has waited for a CPU. The sampler is then no longer pushy, until so many have not.
const LATE_NS: u64 = 50 * MILLISECOND;
const TIMELY_DRAINS: u32 = 8;

/// Why the sampler thread ended.
enum Break {
    Done,
    Suspend(i32),
}

pub struct Recorder {
    supervisor: Supervisor,
    stream: Stream,
    tree: ProcessTree,
    start_ns: u64,
    deadline_ns: u64,
    /// A shell that execs scoville passes on the CPU time of its earlier children.
    earlier_children_ns: u64,
}

/// Passes a wait status on to the source that traces threads.
fn tell_tracer(stream: &mut Stream) -> impl FnMut(u32, i32) -> bool {
    |tid, status| {
        let Some((tracing, out)) = stream.tracing() else { return false };
        let is_traced = tracing.tracer().tracees.contains_key(&tid);
        // Only a tracee's stops are the tracer's business.
        if is_traced || !libc::WIFSTOPPED(status) || status >> 16 != 0 {
            tracing.on_status(tid, status, out);
        }
        is_traced
    }
}

impl Recorder {
    pub fn new(supervisor: Supervisor, stream: Stream, tree: ProcessTree, options: Options, start_ns: u64) -> Self {
        let (deadline_ns, earlier_children_ns) = (options.deadline_ns(start_ns), sys::children_cpu_ns());
        Self { supervisor, stream, tree, start_ns, deadline_ns, earlier_children_ns }
    }

    pub fn run(mut self) -> Outcome {
        let failure = self.sample_to_the_end().err();
        if let Some(cause) = &failure {
            self.stream.abandon_sources();
            self.stream.feed.notify(format!("sampling has stopped: {cause}"));
            self.stream.feed.send(sys::now_ns());
            self.supervise_to_the_end();
        } else {
            let has_whole_total = self.supervisor.is_child && !self.supervisor.has_children;
            let cpu_ns = sys::children_cpu_ns().saturating_sub(self.earlier_children_ns);
            self.stream.close(has_whole_total.then_some((self.supervisor.pid, cpu_ns)));
        }
        Outcome { ending: self.supervisor.ending, failure }
    }

    /// A tracer that stopped would freeze its tracees. Ending its thread releases them all, and unlike
    /// detaching, wakes none. So each stretch between two suspensions has a thread of its own.
    fn sample_to_the_end(&mut self) -> Result<(), String> {
        let mut is_first = true;
        loop {
            let reason = std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().name("sampler".into());
                let running = thread.spawn_scoped(scope, || self.sample(is_first));
                let running = running.map_err(|error| format!("cannot start a thread: {error}"))?;
                running.join().map_err(|panic| text::from_panic(&*panic))
            })?;
            if let Some((tracing, _)) = self.stream.tracing() {
                tracing.tracer().forget_all();
            }
            match reason {
                Break::Suspend(signal) => self.supervisor.suspend(signal, sys::now_ns()),
                Break::Done => return Ok(()),
            }
            is_first = false;
        }
    }

    /// A program that we started still needs its signals, and its shell still waits for us.
    fn supervise_to_the_end(&mut self) {
        self.supervisor.collect_statuses(sys::now_ns(), &mut |_, _| false);
        while self.supervisor.is_child && !self.is_done(sys::now_ns()) {
            if let Some(received) = self.supervisor.signals.receive(10 * MILLISECOND) {
                self.supervisor.serve(received, sys::now_ns(), &mut |_, _| false);
            }
            if let Some(signal) = self.supervisor.forward_signal(sys::now_ns()) {
                self.supervisor.suspend(signal, sys::now_ns());
            }
            self.stream.obey_commands();
        }
    }

    fn sample(&mut self, is_first: bool) -> Break {
        sys::ask_for_prompt_wakeups();
        self.follow(is_first);
        let (mut next_drain_ns, mut next_stop_ns, mut timely_drains) = (sys::now_ns(), 0, TIMELY_DRAINS);
        // A fork that was under way when its parent was seized is not traced, and shows up a little later.
        let mut second_looks = [200, 20].map(|delay| sys::now_ns() + delay * MILLISECOND).to_vec();
        let reason = loop {
            let now_ns = sys::now_ns();
            feed::panic_if_a_test_asks(now_ns - self.start_ns);
            if now_ns >= next_drain_ns {
                timely_drains = if now_ns < next_drain_ns + LATE_NS { timely_drains.saturating_add(1) } else { 0 };
                match timely_drains {
                    0 => sys::ask_for_usual_turns(),
                    TIMELY_DRAINS => sys::ask_for_prompt_wakeups(),
                    _ => {}
                }
                self.stream.drain();
                next_drain_ns = self.stream.next_drain_ns(now_ns);
            }
            if second_looks.pop_if(|due_ns| *due_ns <= now_ns).is_some() {
                self.follow(false);
            }
            if let Some(notice) = self.supervisor.take_notice(now_ns) {
                self.stream.feed.notify(notice);
            }
            if let Some(signal) = self.supervisor.forward_signal(now_ns) {
                break Break::Suspend(signal);
            }
            if self.is_done(now_ns) {
                break Break::Done;
            }
            let tick_ns = self.stream.tracing().and_then(|(tracing, out)| tracing.tracer().tick(now_ns, out));
            // A wake-up costs more than a drain, so a drain that is due waits a little for the next stop.
            let wake_ns = next_drain_ns.max(next_stop_ns).min(self.deadline_ns).min(tick_ns.unwrap_or(u64::MAX));
            if let Some(received) = self.supervisor.signals.receive(wake_ns.saturating_sub(sys::now_ns())) {
                self.supervisor.serve(received, sys::now_ns(), &mut tell_tracer(&mut self.stream));
                next_stop_ns = sys::now_ns() + SHORT_WAIT;
            }
        };
        self.release_tracees();
        reason
    }

    fn follow(&mut self, is_first: bool) {
        self.tree.is_first = is_first;
        self.stream.follow(&self.tree);
    }

    /// Pauses that are under way must be served, or a clock's signal would reach the program.
    fn release_tracees(&mut self) {
        let give_up_ns = sys::now_ns() + 200 * MILLISECOND;
        let disarm = |stream: &mut Stream| stream.tracing().is_none_or(|(tracing, out)| tracing.tracer().disarm(out));
        disarm(&mut self.stream);
        while self.stream.has_tracees() && sys::now_ns() < give_up_ns {
            std::thread::sleep(Duration::from_nanos(MILLISECOND / 4));
            self.supervisor.collect_statuses(sys::now_ns(), &mut tell_tracer(&mut self.stream));
            if disarm(&mut self.stream) {
                break;
            }
        }
    }

    fn is_done(&self, now_ns: u64) -> bool {
        let has_gone = !self.supervisor.is_child && !self.stream.has_processes();
        self.supervisor.is_over() || has_gone || self.stream.must_stop || now_ns >= self.deadline_ns
    }
}
