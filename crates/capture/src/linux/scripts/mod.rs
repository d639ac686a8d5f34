//! Walks a process's interpreters from outside, and copies each code object when it is first seen.

mod inspect;
mod ration;

use super::bpf::Copied;
use super::memory::ProcessMemory;
use super::{sys, thread_pointer};
use ration::Ration;
use rustc_hash::FxHashMap;
use scoville_events::{CodeCopy, EventKind, InterpreterId, Memory, ScriptStack, ScriptWalk, read_bytes};
use scoville_vm::route::Route;
use scoville_vm::{
    Fault, Frames, Inspector, MOST_FRAMES, Prefetch, RawFrame, ReadError, Split, Thread, VmState, WalkError, Walker,
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A program that makes code without end must not fill our memory.
const MOST_CODES: usize = 4096;

/// A copy that ends sooner did not run out of room: a half-built list misled it.
const LEAST_CUT_FRAMES: usize = 32;

/// The reader of blocked threads shares the walkers with the source that takes threads over.
#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Scripts>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Scripts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One interpreter in one process.
struct Reader {
    id: InterpreterId,
    walker: Walker,
    inspector: Inspector,
    /// By code and owner, the fingerprint of the copy that was sent.
    sent: FxHashMap<(u64, u64), u64>,
    /// By thread, [`Thread::hint`].
    hints: FxHashMap<u32, u64>,
    has_main_thread: bool,
}

#[derive(Default)]
pub struct Scripts {
    by_process: FxHashMap<u32, Vec<Reader>>,
    /// As seen when each thread was last read.
    thread_pointers: FxHashMap<u32, u64>,
    /// By process and `pthread_t`, the thread that last had it.
    pthreads: FxHashMap<(u32, u64), u32>,
    /// By process: one of musl's control blocks, or else when to search for one again.
    musl_blocks: FxHashMap<u32, Result<u64, u64>>,
    searches: Ration,
    slots: Vec<RawFrame>,
    prefetch: Option<Box<Prefetch>>,
}

fn empty_prefetch() -> Box<Prefetch> {
    // SAFETY: All zeroes is its empty state.
    unsafe { Box::new_zeroed().assume_init() }
}

impl Reader {
    fn new(id: InterpreterId, walker: Walker, inspector: Inspector) -> Self {
        Self { id, walker, inspector, sent: FxHashMap::default(), hints: FxHashMap::default(), has_main_thread: true }
    }

    fn walk(&mut self, thread: &mut Thread, memory: &dyn Memory, mut frames: Frames) -> Result<ScriptStack, WalkError> {
        self.walker.attach(thread, memory)?;
        let (state, is_cut) = match self.walker.walk(thread, memory, &mut frames) {
            Err(WalkError::TooDeep) if frames.filled().len() == MOST_FRAMES => (VmState::default(), true),
            result => (result?, false),
        };
        Ok(ScriptStack { frames: frames.filled().to_vec(), state, is_cut })
    }

    fn walk_copy(
        &mut self,
        copied: &Copied,
        process: &dyn Memory,
        mut frames: Frames,
        emit: &mut dyn FnMut(EventKind),
    ) -> Result<ScriptStack, WalkError> {
        let (thread, lasting) = (Thread { thread_pointer: copied.thread_pointer, hint: 0 }, &copied.checked(process));
        // The thread may have ended, with what `attach` would look at. The copy is as good as before.
        let attached = self.walker.attach(&thread, process);
        if !copied.is_whole && copied.roots.is_empty() {
            return attached.and(Err(ReadError { address: 0, fault: Fault::PastTheCopy }.into()));
        }
        let (state, is_cut) =
            match self.walker.walk_copy(&thread, &copied.roots, Split { moving: copied, lasting }, &mut frames) {
                Err(WalkError::Read(ReadError { fault: Fault::PastTheCopy, .. }))
                    if frames.filled().len() > LEAST_CUT_FRAMES =>
                {
                    (VmState::default(), true)
                }
                result => (result?, false),
            };
        self.make_room(emit);
        for frame in frames.filled().chunks(1) {
            match self.send_code(frame, lasting, emit) {
                Err(error) if error.is_of_freed_code() => log::trace!("a frame stays nameless: {error}"),
                result => result?,
            }
        }
        Ok(ScriptStack { frames: frames.filled().to_vec(), state, is_cut })
    }

    fn make_room(&mut self, emit: &mut dyn FnMut(EventKind)) {
        if self.sent.len() > MOST_CODES {
            self.sent.clear();
            emit(EventKind::ForgetCode(self.id));
        }
    }

    fn send_code(
        &mut self,
        frames: &[RawFrame],
        memory: &dyn Memory,
        emit: &mut dyn FnMut(EventKind),
    ) -> Result<(), WalkError> {
        for &frame in frames.iter().filter(|frame| frame.code != 0) {
            if self.sent.get(&(frame.code, frame.owner)) != Some(&frame.fingerprint) {
                let spans = self.walker.describe(&frame, memory)?;
                let code = spans.try_map(|span| read_bytes(memory, span.address, span.length as usize))?;
                self.sent.insert((frame.code, frame.owner), frame.fingerprint);
                emit(EventKind::Code(Box::new(CodeCopy { interpreter: self.id, frame, code, is_from_agent: false })));
            }
        }
        Ok(())
    }

    fn thread(&self, tid: u32, thread_pointer: u64) -> Thread {
        Thread { thread_pointer, hint: self.hints.get(&tid).copied().unwrap_or(0) }
    }
}

impl Scripts {
    pub fn add(&mut self, pid: u32, id: InterpreterId, walker: Walker, inspector: Inspector) {
        let reader = Reader { has_main_thread: super::procfs::is_alive(pid), ..Reader::new(id, walker, inspector) };
        self.by_process.entry(pid).or_default().push(reader);
    }

    pub fn has_interpreter(&self, pid: u32) -> bool {
        self.by_process.contains_key(&pid)
    }

    pub fn thread_pointer(&self, tid: u32) -> Option<u64> {
        self.thread_pointers.get(&tid).copied()
    }

    pub fn find_thread_pointer(&mut self, tid: u32) -> Option<u64> {
        let pointer = self.thread_pointer(tid).or_else(|| thread_pointer::by_robust_list(tid))?;
        self.set_thread_pointer(tid, pointer);
        Some(pointer)
    }

    /// The same, with a search of the process's memory if need be.
    pub fn search_thread_pointer(&mut self, (pid, tid): (u32, u32)) -> Option<u64> {
        const SEARCH_EVERY_NS: u64 = 1000 * sys::MILLISECOND;
        if let Some(pointer) = self.find_thread_pointer(tid) {
            return Some(pointer);
        }
        let (known, now_ns) = (self.musl_blocks.entry(pid).or_insert(Err(0)), sys::now_ns());
        let mut pointer = known.ok().and_then(|block| thread_pointer::in_musls_ring(tid, block));
        if pointer.is_none() && !known.is_err_and(|due_ns| now_ns < due_ns) {
            let block = thread_pointer::any_of_musl(tid);
            pointer = block.and_then(|block| thread_pointer::in_musls_ring(tid, block));
            *known = block.filter(|_| pointer.is_some()).ok_or(now_ns + SEARCH_EVERY_NS);
        }
        self.set_thread_pointer(tid, pointer?);
        pointer
    }

    pub fn set_thread_pointer(&mut self, tid: u32, pointer: u64) {
        self.thread_pointers.insert(tid, pointer);
    }

    pub fn on_fork(&mut self, parent_pid: u32, pid: u32) {
        let Some(parents) = self.by_process.get(&parent_pid) else { return };
        self.by_process.insert(
            pid,
            parents.iter().map(|parent| Reader::new(parent.id, parent.walker, parent.inspector)).collect(),
        );
    }

    /// The process has ended, or runs another program.
    pub fn forget_process(&mut self, pid: u32) {
        self.by_process.remove(&pid);
        self.musl_blocks.remove(&pid);
        self.pthreads.retain(|&(its_pid, _), _| its_pid != pid);
    }

    pub fn forget_thread(&mut self, pid: u32, tid: u32) {
        self.thread_pointers.remove(&tid);
        for reader in self.by_process.get_mut(&pid).into_iter().flatten() {
            reader.hints.remove(&tid);
            reader.has_main_thread &= tid != pid;
        }
    }

    /// The kernel follows one route in a process: that of its first interpreter.
    pub fn route(&self, pid: u32) -> Route {
        self.by_process
            .get(&pid)
            .and_then(|readers| readers.first())
            .map(|reader| reader.walker.route())
            .unwrap_or_default()
    }

    /// Walks what the kernel copied on that route.
    pub fn walk_copy(
        &mut self,
        (pid, tid): (u32, u32),
        copied: &Copied,
        emit: &mut dyn FnMut(EventKind),
    ) -> Vec<ScriptWalk> {
        self.thread_pointers.insert(tid, copied.thread_pointer);
        let Some(reader) = self.by_process.get_mut(&pid).and_then(|readers| readers.first_mut()) else {
            return Vec::new();
        };
        self.slots.resize(MOST_FRAMES, RawFrame::default());
        // A short thread has ended by now.
        let process = ProcessMemory(if reader.has_main_thread { pid } else { tid });
        let memory = self.prefetch.get_or_insert_with(empty_prefetch).begin(&process);
        let result = reader.walk_copy(copied, &memory, Frames::new(&mut self.slots), emit);
        vec![ScriptWalk { interpreter: reader.id, result }]
    }

    /// Walks each interpreter of the process. `emit` gets the events that must precede the snapshot.
    pub fn walk(
        &mut self,
        (pid, tid): (u32, u32),
        thread_pointer: u64,
        emit: &mut dyn FnMut(EventKind),
    ) -> Vec<ScriptWalk> {
        self.thread_pointers.insert(tid, thread_pointer);
        let walks = self.peek((pid, tid));
        self.name((pid, tid), walks, emit)
    }

    /// Walks each interpreter of the process, and copies no code.
    pub fn peek(&mut self, (pid, tid): (u32, u32)) -> Vec<ScriptWalk> {
        let thread_pointer = self.has_interpreter(pid).then(|| self.search_thread_pointer((pid, tid))).flatten();
        let Some((readers, thread_pointer)) = self.by_process.get_mut(&pid).zip(thread_pointer) else {
            return Vec::new();
        };
        self.slots.resize(MOST_FRAMES, RawFrame::default());
        let process = ProcessMemory(tid);
        let memory = self.prefetch.get_or_insert_with(empty_prefetch).begin(&process);
        let mut walks = Vec::new();
        for reader in readers {
            let mut thread = reader.thread(tid, thread_pointer);
            let result = reader.walk(&mut thread, &memory, Frames::new(&mut self.slots));
            reader.hints.insert(tid, thread.hint);
            walks.push(ScriptWalk { interpreter: reader.id, result });
        }
        walks
    }

    /// Copies the code that is new in what [`Scripts::peek`] gave. A walk fails if its code cannot be copied.
    pub fn name(
        &mut self,
        (pid, tid): (u32, u32),
        mut walks: Vec<ScriptWalk>,
        emit: &mut dyn FnMut(EventKind),
    ) -> Vec<ScriptWalk> {
        for (reader, walk) in self.by_process.get_mut(&pid).into_iter().flatten().zip(&mut walks) {
            let Ok(stack) = &walk.result else { continue };
            reader.make_room(emit);
            if let Err(error) = reader.send_code(&stack.frames, &ProcessMemory(tid), emit) {
                walk.result = Err(error);
            }
        }
        walks
    }
}
