//! What the binaries in a stack say of its thread: whether it spins, locks a mutex, or runs a coroutine.

use rustc_hash::FxHashMap;
use scoville_profile::{Carry, Frame, ModuleId, ModuleKind, Profile};
use scoville_runtimes::pools::{self, Library};
use scoville_runtimes::{SystemCalls, is_system_library, rust_mutex_locks};
use scoville_unwind::{Code, NativeFrame, Unwound};
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

#[derive(Default)]
pub struct Libraries {
    system: FxHashMap<ModuleId, SystemCalls>,
    /// Those that a binary has of its own.
    mutex_locks: FxHashMap<ModuleId, Vec<Range<u64>>>,
    known: FxHashMap<ModuleId, (Library, Rc<Code>)>,
    /// Whether each run spins. Reading a binary takes a system call, to see that it is unchanged.
    verdicts: RefCell<FxHashMap<Run, bool>>,
}

/// The innermost frames of a stack, which lie in one binary, and whether the thread began in them.
type Run = (ModuleId, Vec<u64>, bool);

fn native(frame: Frame) -> Option<(ModuleId, u64)> {
    match frame {
        Frame::Native { module, address } => Some((module, address)),
        _ => None,
    }
}

impl Libraries {
    /// Call it once for each binary.
    pub fn add(&mut self, code: &Rc<Code>, file_name: &str) {
        let Some(image) = code.image() else { return };
        if is_system_library(file_name) {
            self.system.insert(code.module(), SystemCalls::of(image, file_name));
            return;
        }
        self.mutex_locks.insert(code.module(), rust_mutex_locks(image));
        if let Some(library) = pools::detect(image, file_name) {
            log::info!("{file_name} holds {}", library.name);
            self.known.insert(code.module(), (library, code.clone()));
        }
    }

    pub fn carry(&mut self, carry: &Carry) {
        carry.keep_by_module(&mut self.system);
        carry.keep_by_module(&mut self.mutex_locks);
        carry.keep_by_module(&mut self.known);
        self.verdicts.get_mut().clear();
    }

    pub fn get(&self, module: ModuleId) -> Option<&Library> {
        self.known.get(&module).map(|(library, _)| library)
    }

    fn is_system(&self, frame: Frame) -> bool {
        native(frame).is_some_and(|(module, _)| self.system.contains_key(&module))
    }

    fn is_system_call(&self, frame: Frame, functions: fn(&SystemCalls) -> &[Range<u64>]) -> bool {
        let Some((module, address)) = native(frame) else { return false };
        self.system.get(&module).is_some_and(|calls| functions(calls).iter().any(|range| range.contains(&address)))
    }

    pub fn is_locking_a_mutex(&self, unwound: &Unwound) -> bool {
        for frame in unwound.frames.iter().map(|native| native.frame) {
            if self.is_system_call(frame, |calls| &calls.mutex_locks) {
                return true;
            }
            if !self.is_system(frame) {
                let Some((module, address)) = native(frame) else { return false };
                return self.mutex_locks.get(&module).is_some_and(|locks| locks.iter().any(|it| it.contains(&address)));
            }
        }
        false
    }

    /// Ends a coroutine's stack at its own entry.
    pub fn cut_at_coroutine(&self, unwound: &mut Unwound) {
        let is_root = |frame: &NativeFrame| {
            let Some((module, address)) = native(frame.frame) else { return false };
            self.get(module).is_some_and(|library| library.stack_roots.iter().any(|root| root.contains(&address)))
        };
        if !self.known.is_empty()
            && let Some(root) = unwound.frames.iter().position(is_root)
        {
            unwound.frames.truncate(root + 1);
            unwound.gap = None;
        }
    }

    /// Where the busy wait begins in a running thread's frames, which are outermost first, and whose it is.
    pub fn spinning(&self, frames: &[Frame], profile: &Profile) -> Option<(usize, ModuleId)> {
        if self.known.is_empty() {
            return None;
        }
        let innermost = frames.iter().rposition(|&frame| !self.is_system(frame))?;
        let called = frames.get(innermost + 1).copied();
        let is_clock = |frame| {
            profile.module_kind(frame) == Some(ModuleKind::Vdso) || self.is_system_call(frame, |calls| &calls.clocks)
        };
        let yields = called.is_some_and(|frame| self.is_system_call(frame, |calls| &calls.yields));
        if !yields && called.is_some_and(|frame| !is_clock(frame)) {
            return None;
        }
        let spinning_of = |module| self.get(module)?.spinning.as_ref();
        for (module, address) in frames[..=innermost].iter().rev().map_while(|&frame| native(frame)) {
            if spinning_of(module).is_some_and(|spinning| spinning.polls_under(address)) {
                return Some((innermost, module));
            }
        }
        let (module, _) = native(frames[innermost])?;
        let (spinning, (_, code)) = (spinning_of(module)?, self.known.get(&module)?);
        let in_module = |&frame: &Frame| native(frame).filter(|&(its, _)| its == module).map(|(_, address)| address);
        let run: Vec<u64> = frames[..=innermost].iter().rev().map_while(in_module).collect();
        let is_whole_stack = frames[..innermost + 1 - run.len()].iter().all(|&frame| self.is_system(frame));
        let judge = |(_, run, _): &Run| {
            code.tables().is_some_and(|(image, tables)| spinning.waits_in(image, tables, run, is_whole_stack))
        };
        let spins =
            yields || *self.verdicts.borrow_mut().entry((module, run, is_whole_stack)).or_insert_with_key(judge);
        spins.then_some((innermost, module))
    }
}
