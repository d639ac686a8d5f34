//! Reads every thread and task of a process and its descendants once. No thread is paused, unless that is asked for.

use super::files::Files;
use super::live::introduce;
use super::memory::ProcessMemory;
use super::outside::{self, FrameReader, Running};
use super::pause::Paused;
use super::perf::OneSample;
use super::procfs::{self, CachedFile};
use super::scripts;
use super::stack::StackPlan;
use super::sys::{self, MILLISECOND};
use super::waits::{Syscall, locks, look};
use super::{ThisMachine, permission};
use crate::Sampler;
use crate::dump::{Consume, Dumped};
use scoville_events::{
    Arch, Command, Event, EventKind, Origin, Reading, Registers, Snapshot, Standing, State, Tasks, UserStack, Wait,
};
use scoville_launch::StartError;
use scoville_profile::Finding;
use std::time::Duration;

/// A thread that wakes while it is read is tried again.
const PASSES: usize = 4;
const LONGEST_WAIT_FOR_A_STOP_NS: u64 = 500 * MILLISECOND;
/// Each perf sample that is asked for at once takes locked memory.
const SAMPLES_AT_ONCE: usize = 32;

#[derive(Default)]
struct Reader {
    scripts: scripts::Shared,
    may_pause: bool,
    /// Those that must precede the threads.
    events: Vec<Event>,
    paused: Vec<Paused>,
    /// The blocked threads, by their index among all: their call, and how much they had run.
    blocked: Vec<(usize, Syscall, Option<u64>)>,
}

pub fn dump(pid: u32, may_pause: bool, consume: Consume) -> Result<Dumped, StartError> {
    super::choice::check_proc(&scoville_launch::Target::Attach(vec![pid]), Sampler::Auto)?;
    permission::check_attach(pid, Sampler::Auto)?;
    let pid = procfs::process_of(pid).unwrap_or(pid);
    let processes: Vec<u32> = [pid].into_iter().chain(procfs::descendants(&[pid], &[])).collect();
    let (mut reader, mut threads) = (Reader { may_pause, ..Reader::default() }, Vec::new());
    for &pid in &processes {
        let tids: Vec<u32> =
            procfs::threads(pid).into_iter().filter(|&tid| tid != pid || procfs::is_alive(tid)).collect();
        for command in consume(introduce_process(pid, &tids), &ThisMachine) {
            if let Command::ReadScripts { pid, interpreter, walker, inspector, .. } = command {
                reader.scripts.lock().add(pid, interpreter, *walker, *inspector);
            }
        }
        let unread = |tid| Standing {
            pid,
            tid,
            state: State::Running,
            wait: None,
            holds_interpreter_lock: None,
            is_stuck: false,
        };
        threads.extend(tids.into_iter().map(unread));
    }
    // The end of a thread of ours releases whatever it still traces.
    let read = || (reader.read(&mut threads), reader.events);
    let result =
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, read).map(|thread| thread.join()));
    let (tasks, events) = result
        .map_err(|error| StartError::Failed(format!("cannot start a thread: {error}")))?
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    consume(events, &ThisMachine);
    threads.retain(|thread| thread.wait.is_some() || procfs::is_alive(thread.tid));
    Ok(Dumped { threads, tasks, working_dir: procfs::describe(pid).1, host: Box::new(ThisMachine) })
}

fn introduce_process(pid: u32, tids: &[u32]) -> Vec<Event> {
    let (mut events, mut files, time_ns) = (Vec::new(), Files::default(), sys::now_ns());
    for &tid in tids {
        introduce(time_ns, pid, tid, &mut events);
    }
    let Some(&tid) = tids.first() else { return events };
    for entry in procfs::code_maps(tid) {
        let mut mapping = entry.mapping();
        files.open(pid, tid, &mut mapping, time_ns);
        events.push(Event::new(time_ns, pid, tid, EventKind::Map(mapping.into())));
    }
    events
}

fn queued_ns(tid: u32) -> Option<u64> {
    CachedFile::new(tid, "schedstat").queued_ns()
}

fn cpu_ns(tid: u32) -> Option<u64> {
    CachedFile::new(tid, "schedstat").cpu_ns()
}

/// The stack of a thread that waits for nothing.
fn at_work(snapshot: Snapshot) -> Wait {
    Wait { since_ns: 0, reason: None, is_poll: false, lock: None, awaited: Default::default(), snapshot }
}

impl Reader {
    /// Threads that are paused stand still until all are read, so that the locks agree with the stacks.
    fn read(&mut self, threads: &mut [Standing]) -> Vec<(u32, Tasks)> {
        self.scripts.lock().allow_long_searches();
        let mut unread: Vec<usize> = (0..threads.len()).collect();
        for _ in 0..PASSES {
            let is_runnable = |&index: &usize| CachedFile::new(threads[index].tid, "stat").is_runnable();
            let (running, mut blocked): (Vec<usize>, Vec<usize>) = unread.into_iter().partition(is_runnable);
            if self.may_pause {
                self.read_paused(threads, &running);
            } else {
                running.chunks(SAMPLES_AT_ONCE).for_each(|some| blocked.extend(self.read_running(threads, some)));
            }
            unread = blocked.into_iter().filter(|&index| !self.read_blocked(index, &mut threads[index])).collect();
        }
        if let Some(thread) = unread.first().map(|&index| &threads[index]).filter(|thread| procfs::is_alive(thread.tid))
        {
            self.events.push(Event::finding(unreadable(thread.tid)));
        }
        let mut tasks = Vec::new();
        for process in threads.chunk_by_mut(|a, b| a.pid == b.pid) {
            let (pid, tid) = (process[0].pid, process[0].tid);
            let mut emit = |kind| self.events.push(Event::new(sys::now_ns(), pid, tid, kind));
            let readings = self.scripts.lock().tasks((pid, tid), &mut emit);
            for reading in readings {
                match reading {
                    Ok(found) => tasks.push((pid, found)),
                    Err(unread) => self.events.push(Event::finding(unread.finding())),
                }
            }
            for thread in process.iter_mut() {
                thread.holds_interpreter_lock = self.scripts.lock().holds_global_lock((pid, thread.tid));
            }
        }
        self.paused.clear();
        for &Standing { pid, tid, .. } in threads.iter().filter(|thread| thread.tid != thread.pid) {
            let name = self.scripts.lock().thread_name((pid, tid));
            self.events
                .extend(name.map(|name| Event::new(sys::now_ns(), pid, tid, EventKind::ScriptName(name.into()))));
        }
        self.find_stuck(threads);
        tasks
    }

    /// Each gets a perf sample, and a reading of its script frames on either side. Returns those that have blocked.
    fn read_running(&mut self, threads: &mut [Standing], indices: &[usize]) -> Vec<usize> {
        let (mut frames, events) = (FrameReader::new(self.scripts.clone()), &mut self.events);
        let mut read = |&Standing { pid, tid, .. }: &Standing, native: Option<&Snapshot>| {
            let mut emit = |kind| events.push(Event::new(sys::now_ns(), pid, tid, kind));
            let stack = native.and_then(outside::stack_around);
            let has_interpreter = self.scripts.lock().has_interpreter(pid);
            has_interpreter.then(|| frames.read((pid, tid), &mut Running::new(tid), stack, &mut emit))
        };
        let ask = |&index: &usize| {
            let thread = &threads[index];
            (index, queued_ns(thread.tid), read(thread, None), OneSample::ask(thread.tid))
        };
        let asked: Vec<_> = indices.iter().map(ask).collect();
        let (deadline_ns, mut blocked, mut cause) = (sys::now_ns() + LONGEST_WAIT_FOR_A_STOP_NS, Vec::new(), None);
        for (index, queued_before_ns, before, mut sample) in asked {
            let thread = &mut threads[index];
            let is_runnable = || CachedFile::new(thread.tid, "stat").is_runnable();
            let mut native = None;
            while let Ok(sample) = &mut sample
                && native.is_none()
            {
                std::thread::sleep(Duration::from_micros(300));
                native = sample.take();
                if sys::now_ns() > deadline_ns || !is_runnable() {
                    break;
                }
            }
            if native.is_none() && !is_runnable() {
                blocked.push(index);
                continue;
            }
            let snapshot = match read(thread, native.as_ref()).filter(Reading::is_of_a_script) {
                Some(after) => {
                    let steady = u32::from(before.is_some_and(|before| before.walks == after.walks));
                    Some(super::later::join(native.map(|native| (native, steady)), &after))
                }
                None => native,
            };
            if snapshot.as_ref().is_none_or(|snapshot| snapshot.copy().is_none()) {
                cause = Some(
                    sample.err().map_or("it stayed in the kernel".into(), |error| permission::explain_perf(&error).0),
                );
            }
            thread.state = if queued_ns(thread.tid) > queued_before_ns { State::Ready } else { State::Running };
            thread.wait = snapshot.map(at_work);
        }
        self.events.extend(cause.map(|cause| {
            let finding =
                Finding::new("native-frames-missing", format!("A running thread has no native frames: {cause}."));
            Event::finding(finding.with_fix("Give `--sampler pause`, which can cut a read or a write short."))
        }));
        blocked
    }

    fn read_paused(&mut self, threads: &mut [Standing], indices: &[usize]) {
        let ask = |&index: &usize| (index, queued_ns(threads[index].tid), Paused::ask(threads[index].tid));
        let asked: Vec<_> = indices.iter().map(ask).collect();
        let deadline_ns = sys::now_ns() + LONGEST_WAIT_FOR_A_STOP_NS;
        for (index, queued_before_ns, paused) in asked {
            let thread = &mut threads[index];
            let mut paused = match paused {
                Ok(paused) => paused,
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                Err(error) => {
                    self.events.push(Event::finding(permission::cannot_pause(thread.tid, &error)));
                    continue;
                }
            };
            if let Some((registers, pointer)) = paused.wait(deadline_ns) {
                // To stop, a thread that had no CPU must first be given one.
                thread.state = if queued_ns(thread.tid) > queued_before_ns { State::Ready } else { State::Running };
                let snapshot = self.snapshot((thread.pid, thread.tid), registers, pointer);
                thread.wait = Some(at_work(snapshot));
            }
            self.paused.push(paused);
        }
    }

    fn snapshot(&mut self, (pid, tid): (u32, u32), registers: Registers, pointer: Option<u64>) -> Snapshot {
        let sp = registers.get(Arch::HOST.stack_pointer()).unwrap_or(0);
        let stack = StackPlan::generous(pid, tid).copy(ProcessMemory(tid), sp, pointer);
        let mut snapshot = Snapshot::new(Origin::Pause, UserStack::Copied { registers, stack });
        if let Some(pointer) = pointer {
            let mut emit = |kind| self.events.push(Event::new(sys::now_ns(), pid, tid, kind));
            snapshot.scripts = self.scripts.lock().walk((pid, tid), pointer, &mut emit);
        }
        snapshot
    }

    /// False if the thread did not stand still.
    fn read_blocked(&mut self, index: usize, thread: &mut Standing) -> bool {
        let Standing { pid, tid, .. } = *thread;
        thread.state = State::Blocked;
        let (ran_ns, Some(call)) = (cpu_ns(tid), Syscall::of(tid)) else { return false };
        let wait =
            look::at((pid, tid), &call, 0, StackPlan::generous(pid, tid), &mut self.scripts.lock(), &mut self.events);
        let lock = locks::awaited_by(pid, tid, &call, &mut self.scripts.lock());
        if Syscall::of(tid).as_ref() != Some(&call) || cpu_ns(tid) != ran_ns {
            return false;
        }
        thread.wait = Some(Wait { lock, ..wait });
        self.blocked.push((index, call, ran_ns));
        true
    }

    /// Threads are read one after another, so a cycle among them is real only if it lasts.
    fn find_stuck(&mut self, threads: &mut [Standing]) {
        let lock_of = |thread: &Standing| thread.wait.as_ref()?.lock.filter(|lock| lock.holder.is_some());
        self.blocked.retain(|&(index, ..)| lock_of(&threads[index]).is_some());
        if !self.blocked.is_empty() {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.scripts.lock().allow_long_searches();
        for (index, call, ran_ns) in &self.blocked {
            let thread = &mut threads[*index];
            let lock = lock_of(thread);
            // A thread wakes now and then as it waits for an interpreter's lock, and only to wait again.
            let may_wake = lock.is_some_and(|lock| lock.kind == scoville_events::LockKind::Interpreter);
            let is_still =
                may_wake || (cpu_ns(thread.tid) == *ran_ns && Syscall::of(thread.tid).as_ref() == Some(call));
            // An interpreter that queues threads itself uses timeouts only to look around.
            let will_give_up = !may_wake
                && !self.scripts.lock().queues_for_lock(thread.pid)
                && call.futex().is_some_and(|futex| futex.has_timeout);
            thread.is_stuck = is_still
                && !will_give_up
                && locks::awaited_by(thread.pid, thread.tid, call, &mut self.scripts.lock()) == lock;
        }
    }
}

fn unreadable(tid: u32) -> Finding {
    match permission::ptrace_obstacle(tid) {
        Some((cause, remedy)) => Finding::new("ptrace-denied", format!("Some threads could not be read: {cause}."))
            .with_fix(format!("To read them, {remedy}.")),
        None => {
            Finding::new("unreadable-stacks", "Some threads woke each time that they were read.").with_fix("Try again.")
        }
    }
}
