//! Lists the tasks of each process whose runtime schedules its own. A task that waits is on no thread, so no sample shows it.

use crate::moment::Moment;
use crate::scheduler::LoadedScheduler;
use crate::store::Store;
use scoville_events::{Budget, Host, Origin, Registers, Snapshot, StackCopy, UserStack};
use scoville_profile::{EMPTY_STACK, Fact, Finding, StackId, Task};
use scoville_runtimes::{LiveTask, TaskReader};
use std::collections::BTreeMap;

/// A process that has not been sampled for this long has a census only this often.
const QUIET_NS: u64 = 100_000_000;
/// A collection spoils a census.
const ATTEMPTS: usize = 3;

struct Process {
    name: &'static str,
    reader: Option<Box<dyn TaskReader>>,
    /// It keeps the ids of its tasks apart from those before an exec.
    first_id: u64,
    /// These two are on the events' clock.
    sampled_ns: u64,
    counted_ns: u64,
    last_cost_ns: u64,
    budget: Budget,
}

/// By `pid`.
#[derive(Default)]
pub struct Censuses(BTreeMap<u32, Process>);

fn snapshot((registers, stack): (Registers, StackCopy)) -> Snapshot {
    Snapshot::new(Origin::Blocked, UserStack::Copied { registers, stack })
}

impl Censuses {
    /// Hears that a stack of a process has been read.
    pub fn see(&mut self, at: Moment, store: &Store) {
        let Some(LoadedScheduler { scheduler, bias, .. }) = store.stacks.scheduler(at.pid) else { return };
        let process = self.0.entry(at.pid).or_insert_with(|| Process {
            name: scheduler.name(),
            reader: scheduler.reader(*bias),
            first_id: at.time_ns,
            sampled_ns: 0,
            counted_ns: 0,
            last_cost_ns: 0,
            budget: Budget::one_in(10).resting(0, 2_000_000_000),
        });
        process.sampled_ns = at.clock_ns;
    }

    /// The process has ended, or runs another program.
    pub fn end_process(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Takes a census in each process that is due for one. `at` is how far the events have come.
    pub fn take(&mut self, at: Moment, store: &mut Store, host: &dyn Host) {
        for (&pid, process) in &mut self.0 {
            process.take(Moment { pid, tid: pid, ..at }, store, host);
        }
    }

    /// The stack of each task that is on no thread now.
    pub fn parked(&mut self, store: &mut Store, host: &dyn Host) -> Vec<StackId> {
        let mut stacks = Vec::new();
        for (&pid, Process { name, reader, .. }) in &mut self.0 {
            let census = reader.as_mut().and_then(|reader| (0..ATTEMPTS).find_map(|_| reader.read(&*host.memory(pid))));
            if census.is_none() {
                let message = format!(
                    "{name}'s tasks are left out: there are too many, they changed while they were read, or this \
                     build's layout is not known."
                );
                store.builder.add_finding(Finding::new("unreadable-tasks", message));
            }
            let at = Moment { clock_ns: host.now_ns(), time_ns: 0, pid, tid: pid };
            let parked = census.into_iter().flat_map(|census| census.tasks).filter(|task| !task.is_on_a_thread);
            for frames in parked.filter_map(|task| task.frames) {
                stacks.push(store.stacks.build(at, &snapshot(frames), host, &mut store.builder).id);
            }
        }
        stacks
    }
}

impl Process {
    fn take(&mut self, at: Moment, store: &mut Store, host: &dyn Host) {
        let began_ns = host.now_ns();
        let is_quiet = at.clock_ns.saturating_sub(self.sampled_ns) > QUIET_NS;
        let is_due =
            self.budget.is_due(began_ns) && (!is_quiet || began_ns >= self.counted_ns.saturating_add(QUIET_NS));
        let Some(reader) = self.reader.as_mut().filter(|_| is_due) else { return };
        if let Some(census) = reader.read(&*host.memory(at.tid)) {
            // The census is of now, which is later than the events.
            let (now, took_ns) =
                (Moment { time_ns: at.since_start(began_ns), ..at }, host.now_ns().saturating_sub(began_ns));
            for LiveTask { id, stack, frames, waiter, .. } in census.tasks {
                let built = frames.map(|frames| store.stacks.build(at, &snapshot(frames), host, &mut store.builder));
                let on =
                    built.as_ref().zip(store.stacks.scheduler(at.pid)).map(|(built, it)| it.task_stack(&built.unwound));
                let task = Task {
                    id: self.first_id + id,
                    waiter: waiter.map(|waiter| self.first_id + waiter),
                    stack_start: stack.start,
                    stack_size: stack.end.saturating_sub(stack.start),
                    on: on.unwrap_or_default(),
                };
                store.observe(now, built.map_or(EMPTY_STACK, |built| built.id), Fact::Task(task));
            }
            store.observe(now, EMPTY_STACK, Fact::TasksRead { took_ns, has_missed_some: census.has_missed_some });
        }
        self.counted_ns = host.now_ns();
        let cost_ns = self.counted_ns.saturating_sub(began_ns);
        // One slow census may only have lost its core, and a long rest leaves brief tasks without a launcher.
        self.budget.charge(self.counted_ns, cost_ns.min(std::mem::replace(&mut self.last_cost_ns, cost_ns)));
    }
}
