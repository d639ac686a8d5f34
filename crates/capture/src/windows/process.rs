//! One process: keeps up with its threads and modules, and samples them.

use super::modules::Modules;
use super::sys::{self, Handle, MILLISECOND, Pace};
use super::thread::{self, Thread};
use crate::feed::Feed;
use scoville_events::{Event, EventKind, Mapping};
use scoville_profile::{Finding, text};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::*;

pub struct Process {
    pub pid: u32,
    pub path: PathBuf,
    pub handle: Handle,
    /// Whether the time that its present threads have had so far counts.
    pub from_birth: bool,
    is_32_bit: bool,
    threads: BTreeMap<u32, Thread>,
    modules: Modules,
    thread_search: Pace,
    routine: Pace,
    code_search: Pace,
}

fn emitter(feed: &mut Feed, pid: u32, tid: u32) -> impl FnMut(EventKind) {
    move |kind| feed.push(Event { time_ns: sys::now_ns(), pid, tid, kind })
}

fn report(mappings: Vec<Mapping>, emit: &mut impl FnMut(EventKind)) {
    for mapping in mappings {
        emit(EventKind::Map(mapping.into()));
    }
}

impl Process {
    pub fn open(pid: u32) -> io::Result<Self> {
        let handle = Handle::of_process(pid, PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SYNCHRONIZE)?;
        let mut path = vec![0; 32_768];
        let mut length = path.len() as u32;
        // SAFETY: The call writes within `path`, and to `length`.
        unsafe { QueryFullProcessImageNameW(handle.raw(), PROCESS_NAME_WIN32, path.as_mut_ptr(), &mut length) };
        Ok(Self {
            pid,
            path: sys::from_wide(&path).into(),
            handle,
            from_birth: true,
            is_32_bit: false,
            threads: BTreeMap::new(),
            modules: Modules::default(),
            thread_search: Pace::default(),
            routine: Pace::default(),
            code_search: Pace::default(),
        })
    }

    /// A process that is still being made has no path, and answers other questions wrongly.
    pub fn is_running(&self) -> bool {
        !self.path.as_os_str().is_empty() && !self.handle.has_ended()
    }

    /// Samples each thread that is running, and does the chores that are due.
    pub fn tick(&mut self, interval_ns: u64, feed: &mut Feed) {
        let mut pace = std::mem::take(&mut self.thread_search);
        pace.run(5 * MILLISECOND, || self.search_threads(feed));
        self.thread_search = pace;

        let Self { pid, handle, modules, .. } = self;
        self.routine.run(50 * MILLISECOND, || {
            let mut counters = PROCESS_MEMORY_COUNTERS::default();
            // SAFETY: The call writes within `counters`.
            if unsafe { K32GetProcessMemoryInfo(handle.raw(), &mut counters, size_of_val(&counters) as u32) } != 0 {
                emitter(feed, *pid, 0)(EventKind::Resident {
                    bytes: counters.WorkingSetSize as u64,
                    anonymous: 0,
                    shared: 0,
                });
            }
            report(modules.read(handle, *pid), &mut emitter(feed, *pid, 0));
            // Until its modules are listed, a process may not have settled its kind.
            let mut is_32_bit = 0;
            // SAFETY: The call writes one integer.
            if !modules.is_empty() && unsafe { IsWow64Process(handle.raw(), &mut is_32_bit) } != 0 {
                self.is_32_bit = is_32_bit != 0;
            }
            for (&tid, thread) in &mut self.threads {
                if let Some(name) = thread.new_name() {
                    emitter(feed, *pid, tid)(EventKind::Name(name));
                }
            }
        });

        let now_ns = sys::now_ns();
        for (&tid, thread) in self.threads.iter_mut().filter(|(_, thread)| !self.is_32_bit && thread.is_active(now_ns))
        {
            let mut emit = emitter(feed, *pid, tid);
            thread.settle(false, &mut emit);
            let sample = thread.sample(handle, interval_ns);
            thread.follow_state(sample.is_some(), interval_ns, &mut emit);
            let Some((weight_ns, snapshot)) = sample else { continue };
            let pc = snapshot.copy().map_or(0, |(registers, _)| registers.pc);
            match modules.is_current(handle, pc) {
                // Its callers may have been loaded since the last reading, as kernel32 is after the program.
                Some(true) if modules.note_sample(pc) => report(modules.read(handle, *pid), &mut emit),
                Some(true) => {}
                Some(false) if handle.has_ended() => {}
                Some(false) => {
                    report(modules.forget(pc), &mut emit);
                    report(modules.read(handle, *pid), &mut emit);
                }
                // A JIT's code is never in the list.
                None => self.code_search.run(0, || report(modules.read(handle, *pid), &mut emit)),
            }
            emit(EventKind::cpu_sample(weight_ns, snapshot));
        }
    }

    fn search_threads(&mut self, feed: &mut Feed) {
        let pid = self.pid;
        for (tid, handle) in thread::all_of(&self.handle) {
            if self.threads.contains_key(&tid) || handle.has_ended() {
                continue;
            }
            let mut emit = emitter(feed, pid, tid);
            emit(EventKind::Start { parent_pid: pid, parent_tid: 0 });
            if self.threads.is_empty() {
                emit(EventKind::Name(self.name().to_vec()));
            }
            self.threads.insert(tid, Thread::new(handle, self.from_birth));
        }
        self.from_birth = true;
        self.threads.retain(|&tid, thread| {
            let (has_ended, mut emit) = (thread.handle.has_ended(), emitter(feed, pid, tid));
            thread.settle(has_ended, &mut emit);
            if has_ended {
                emit(EventKind::Exit);
            }
            !has_ended
        });
    }

    fn name(&self) -> &[u8] {
        self.path.file_name().unwrap_or_default().as_encoded_bytes()
    }

    /// Accounts for the last of each thread's time.
    pub fn close(&mut self, feed: &mut Feed) {
        if self.is_32_bit {
            let message =
                format!("{} is a 32-bit program, so its time is in [unsampled].", text::from_bytes(self.name()));
            let finding = Finding::new("unsupported-program", message).with_fix("Build it for x86-64.");
            emitter(feed, self.pid, 0)(EventKind::Finding(finding.into()));
        }
        for (tid, mut thread) in std::mem::take(&mut self.threads) {
            let mut emit = emitter(feed, self.pid, tid);
            thread.settle(true, &mut emit);
            if thread.handle.has_ended() {
                emit(EventKind::Exit);
            }
        }
    }
}
