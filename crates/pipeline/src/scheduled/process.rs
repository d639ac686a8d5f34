//! One process whose runtime schedules tasks: what each stack is, and when to take a census.

use super::history::{Counted, Sighting};
use super::launchers::Launchers;
use crate::stacks::{Moment, Stack, Stacks};
use scoville_events::{Host, Origin, Registers, Snapshot, StackCopy, UserStack};
use scoville_profile::{Builder, Finding, Frame, ModuleId, StackId};
use scoville_runtimes::{Landmark, LiveTask, Scheduler, TaskReader};
use scoville_unwind::NativeFrame;
use std::rc::Rc;

/// After a census, the next waits for this many times as long as it took.
const TIME_SHARE: u64 = 10;
const LONGEST_REST_NS: u64 = 2_000_000_000;
/// A process that has not been sampled for this long has a census only this often.
const QUIET_NS: u64 = 100_000_000;
/// A collection spoils a census.
const ATTEMPTS: usize = 3;
/// The runtime calls a task's function through no more frames than this, unless it is compiling it.
const MOST_DISPATCH_FRAMES: usize = 3;

/// A scheduler, as one process has loaded it.
#[derive(Clone)]
pub struct Loaded {
    pub scheduler: Rc<dyn Scheduler>,
    pub module: ModuleId,
    pub bias: u64,
}

#[derive(Clone, Copy)]
pub enum Seen {
    Task(Sighting),
    /// The thread has no task. If it is blocked, it waits for one.
    Idle,
}

pub struct Process {
    pub loaded: Loaded,
    pub launchers: Launchers,
    reader: Option<Box<dyn TaskReader>>,
    /// These three are on the events' clock.
    pub sampled_ns: u64,
    counted_ns: u64,
    rests_until_ns: u64,
    last_census_ns: u64,
}

fn snapshot((registers, stack): (Registers, StackCopy)) -> Snapshot {
    Snapshot::new(Origin::Blocked, UserStack::Copied { registers, stack })
}

impl Process {
    pub fn new(loaded: Loaded) -> Self {
        let reader = loaded.scheduler.reader(loaded.bias);
        if reader.is_none() {
            log::info!("the layout of {}'s tasks is not known, so their launchers are not", loaded.scheduler.name());
        }
        Self {
            loaded,
            launchers: Launchers::default(),
            reader,
            sampled_ns: 0,
            counted_ns: 0,
            rests_until_ns: 0,
            last_census_ns: 0,
        }
    }

    fn landmark(&self, native: &NativeFrame) -> Option<Landmark> {
        match native.frame {
            Frame::Native { module, address } if module == self.loaded.module => {
                self.loaded.scheduler.landmark(address)
            }
            _ => None,
        }
    }

    /// `None` for a stack that does not reach its root, and for a thread between two tasks.
    pub fn classify(&self, time_ns: u64, stack: &Stack) -> Option<Seen> {
        let frames = &stack.unwound.frames;
        let root = frames.last().filter(|_| stack.unwound.gap.is_none())?;
        let has = |landmark| frames.iter().any(|native| self.landmark(native) == Some(landmark));
        if has(Landmark::Helper) {
            return Some(Seen::Idle);
        }
        if has(Landmark::NoTask) {
            return has(Landmark::AwaitsWork).then_some(Seen::Idle);
        }
        let start = frames.iter().rposition(|native| self.landmark(native) == Some(Landmark::TaskStart));
        let entry_in = |native: &NativeFrame| match native.frame {
            Frame::Native { module, .. } if module != self.loaded.module => Some((module, native.function)),
            _ => None,
        };
        let entry = frames[..start.unwrap_or(0)].iter().rev().take(MOST_DISPATCH_FRAMES + 1).find_map(entry_in);
        let entry = entry.and_then(|(module, function)| Some((module, function?)));
        let base = start.map_or(root, |start| &frames[start]).sp;
        let (is_launched, awaits_work) = (start.is_some(), has(Landmark::AwaitsWork));
        Some(Seen::Task(Sighting { time_ns, base, stack: stack.id, is_launched, entry, awaits_work }))
    }

    /// The stack of each task that is on no thread now.
    pub fn parked(&mut self, at: Moment, stacks: &mut Stacks, host: &dyn Host, builder: &mut Builder) -> Vec<StackId> {
        let census =
            self.reader.as_mut().and_then(|reader| (0..ATTEMPTS).find_map(|_| reader.read(&*host.memory(at.tid))));
        if census.is_none() {
            let message = format!(
                "{}'s tasks are left out: there are too many, they changed while they were read, or this build's \
                 layout is not known.",
                self.loaded.scheduler.name()
            );
            builder.add_finding(Finding::new("unreadable-tasks", message));
        }
        let parked = census.into_iter().flat_map(|census| census.tasks).filter(|task| !task.is_on_a_thread);
        parked.filter_map(|task| Some(stacks.build(at, &snapshot(task.frames?), host, builder).id)).collect()
    }

    /// `at` is how far the events have come. The census is of now, which is later.
    pub fn count(&mut self, at: Moment, stacks: &mut Stacks, host: &dyn Host, builder: &mut Builder) {
        let began_ns = host.now_ns();
        let is_quiet = at.clock_ns.saturating_sub(self.sampled_ns) > QUIET_NS;
        if began_ns < self.rests_until_ns || (is_quiet && began_ns < self.counted_ns.saturating_add(QUIET_NS)) {
            return;
        }
        let Some(reader) = &mut self.reader else { return };
        if let Some(census) = reader.read(&*host.memory(at.tid)) {
            let start_ns = at.clock_ns.saturating_sub(at.time_ns);
            let [time_ns, counted_ns] = [began_ns, host.now_ns()].map(|clock_ns| clock_ns.saturating_sub(start_ns));
            let count = |LiveTask { id, stack, frames, waiter, .. }| {
                let sighting = frames.and_then(|frames| {
                    match self.classify(time_ns, &stacks.build(at, &snapshot(frames), host, builder))? {
                        Seen::Task(sighting) => Some(sighting),
                        Seen::Idle => None,
                    }
                });
                Counted { id, stack, sighting, waiter }
            };
            let counted: Vec<Counted> = census.tasks.into_iter().map(count).collect();
            self.launchers.history.count(time_ns..counted_ns, &counted, census.has_missed_some);
        }
        self.counted_ns = host.now_ns();
        let took_ns = self.counted_ns.saturating_sub(began_ns);
        // One slow census may only have lost its core, and a long rest leaves brief tasks without a launcher.
        let rest_ns = took_ns.min(self.last_census_ns).saturating_mul(TIME_SHARE).min(LONGEST_REST_NS);
        self.last_census_ns = took_ns;
        self.rests_until_ns = self.counted_ns.saturating_add(rest_ns);
    }
}
