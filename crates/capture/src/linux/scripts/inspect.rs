//! Asks a process's interpreters about their locks, their threads' names and their tasks.

use super::{Reader, Scripts};
use crate::linux::memory::ProcessMemory;
use crate::linux::{procfs, sys};
use scoville_events::{AwaitedLock, EventKind, InterpreterId, LockKind, Task, Tasks, read_bytes};
use scoville_profile::Finding;
use scoville_vm::{Fault, Lock, MOST_FRAMES, Owner, RawFrame, ReadError, Text, Thread, WalkError};

/// A failed reading of an interpreter's tasks.
pub struct UnreadTasks {
    pub interpreter: InterpreterId,
    cause: WalkError,
}

impl UnreadTasks {
    pub fn finding(&self) -> Finding {
        let cause = match self.cause {
            WalkError::TooDeep => "there are too many".to_owned(),
            cause => cause.to_string(),
        };
        Finding::new("unreadable-tasks", format!("Some tasks are left out, because they could not be read: {cause}."))
    }
}

impl Scripts {
    /// The first answer that an interpreter of the process has about one of its threads.
    fn ask<T>(
        &mut self,
        (pid, tid): (u32, u32),
        mut question: impl FnMut(&mut Reader, &Thread, &ProcessMemory) -> Result<Option<T>, WalkError>,
    ) -> Option<T> {
        let pointer = self.has_interpreter(pid).then(|| self.find_thread_pointer(tid))??;
        self.by_process.get_mut(&pid)?.iter_mut().find_map(|reader| {
            let (thread, memory) = (reader.thread(tid, pointer), ProcessMemory(tid));
            let answer = reader.walker.attach(&thread, &memory).and_then(|()| question(reader, &thread, &memory));
            answer.inspect_err(|error| log::debug!("an interpreter could not be asked about a thread: {error}")).ok()?
        })
    }

    fn thread_of(&mut self, pid: u32, pthread: u64) -> Option<u32> {
        // On x86-64 it is the thread pointer, and on arm64 a little below that.
        const SPAN: u64 = if cfg!(target_arch = "aarch64") { 4096 } else { 1 };
        let is_its = |pointer: u64| pointer.wrapping_sub(pthread) < SPAN;
        let known = self.pthreads.get(&(pid, pthread)).copied();
        if let Some(tid) = known.filter(|&tid| self.thread_pointer(tid).is_some_and(is_its)) {
            return Some(tid);
        }
        let tid = procfs::threads(pid).into_iter().find(|&tid| self.find_thread_pointer(tid).is_some_and(is_its))?;
        self.pthreads.insert((pid, pthread), tid);
        Some(tid)
    }

    fn global_lock(&mut self, thread: (u32, u32)) -> Option<Lock> {
        self.ask(thread, |reader, thread, memory| reader.inspector.lock(&reader.walker, thread, memory))
    }

    pub fn queues_for_lock(&self, pid: u32) -> bool {
        self.by_process.get(&pid).into_iter().flatten().any(|reader| reader.inspector.queues_for_lock())
    }

    /// `None` where there is no such lock, or its holder cannot be told.
    pub fn holds_global_lock(&mut self, (pid, tid): (u32, u32)) -> Option<bool> {
        match self.global_lock((pid, tid))?.holder {
            Some(pthread) => Some(self.thread_of(pid, pthread)? == tid),
            None => Some(false),
        }
    }

    /// The interpreter's or the script's lock that a blocked thread waits for. `futex` is what it is blocked on.
    pub fn awaited_lock(&mut self, (pid, tid): (u32, u32), futex: Option<u64>) -> Option<AwaitedLock> {
        if futex.is_none() && !self.queues_for_lock(pid) {
            return None;
        }
        // A thread that has been woken for a script's lock still names it while it queues for the global one.
        self.awaited_global_lock((pid, tid), futex).or_else(|| self.awaited_script_lock((pid, tid), futex))
    }

    fn awaited_global_lock(&mut self, (pid, tid): (u32, u32), futex: Option<u64>) -> Option<AwaitedLock> {
        let lock = self.global_lock((pid, tid))?;
        let is_on_its_futex = futex.is_some_and(|futex| futex.wrapping_sub(lock.futexes.address) < lock.futexes.length);
        (is_on_its_futex || lock.is_awaited == Some(true)).then(|| AwaitedLock {
            kind: LockKind::Interpreter,
            holder: lock.holder.and_then(|pthread| self.thread_of(pid, pthread)),
        })
    }

    fn awaited_script_lock(&mut self, (pid, tid): (u32, u32), futex: Option<u64>) -> Option<AwaitedLock> {
        let mut allowance = self.searches.at(sys::now_ns());
        let owner = self.ask((pid, tid), |reader, thread, memory| {
            reader.inspector.lock_owner(&reader.walker, thread, futex, &mut allowance, memory)
        });
        self.searches.left = allowance;
        let holder = match owner? {
            Owner::Thread(pthread) => self.thread_of(pid, pthread),
            Owner::Unknown => None,
        };
        Some(AwaitedLock { kind: LockKind::Script, holder })
    }

    /// For one reading of all threads, which may take longer than a look during a recording.
    pub fn allow_long_searches(&mut self) {
        self.searches.fill_for_dump();
    }

    pub fn thread_name(&mut self, thread: (u32, u32)) -> Option<Text<Vec<u8>>> {
        self.ask(thread, |reader, thread, memory| {
            let Some(Text { bytes, width }) = reader.inspector.thread_name(&reader.walker, thread, memory)? else {
                return Ok(None);
            };
            Ok(Some(Text { bytes: read_bytes(memory, bytes.address, bytes.length as usize)?, width }))
        })
    }

    /// One for each interpreter. `emit` gets the events that must precede them.
    pub fn tasks(
        &mut self,
        (pid, tid): (u32, u32),
        emit: &mut dyn FnMut(EventKind),
    ) -> Vec<Result<Tasks, UnreadTasks>> {
        self.slots.resize(MOST_FRAMES, RawFrame::default());
        let (memory, mut found) = (ProcessMemory(tid), Vec::new());
        for reader in self.by_process.get_mut(&pid).into_iter().flatten() {
            let mut tasks = Vec::new();
            let mut visit =
                |scoville_vm::Task { address, parent, thread, is_running, is_main, frames }: scoville_vm::Task| {
                    tasks.push((
                        thread,
                        Task { address, parent, tid: None, is_running, is_main, frames: frames.to_vec() },
                    ));
                };
            if let Err(cause) = reader.inspector.tasks(&reader.walker, &memory, &mut self.slots, &mut visit) {
                log::debug!("the tasks of process {pid} could not be read: {cause}");
                if !matches!(cause, WalkError::Read(ReadError { fault: Fault::Exited, .. })) {
                    found.push(Err(UnreadTasks { interpreter: reader.id, cause }));
                }
                continue;
            }
            reader.make_room(emit);
            // A task may end, and its code go, while it is read.
            tasks.retain(|(_, task)| reader.send_code(&task.frames, &memory, emit).is_ok());
            found.push(Ok((reader.id, tasks)));
        }
        let mut on_its_thread = |(pthread, task): (Option<u64>, Task)| Task {
            tid: pthread.and_then(|pthread| self.thread_of(pid, pthread)),
            ..task
        };
        let mut with_threads = |(interpreter, tasks): (_, Vec<_>)| Tasks {
            interpreter,
            tasks: tasks.into_iter().map(&mut on_its_thread).collect(),
        };
        found.into_iter().map(|reading| reading.map(&mut with_threads)).collect()
    }
}
