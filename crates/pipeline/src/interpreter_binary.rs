//! A binary that holds an interpreter, and what its native frames mean.

use rustc_hash::FxHashSet;
use scoville_binary::{Image, inspect};
use scoville_profile::{Frame, ModuleId, ModuleKind, Profile};
use scoville_runtimes::{Interpreter, is_system_library};
use scoville_unwind::{BytecodeJit, Code, Merged, NativeFrame, Unwound};
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

pub struct InterpreterBinary {
    pub interpreter: Box<dyn Interpreter>,
    code: Rc<Code>,
    /// The parts of the function that runs scripts, once an address in it is known.
    loop_parts: OnceCell<Vec<Range<u64>>>,
    /// Found at the first wait, since script frames are missing until the interpreter has been recognised.
    lock_waiters: OnceCell<Vec<Range<u64>>>,
    builtins: OnceCell<FxHashSet<u64>>,
    /// The starts of the functions that have been seen to call the loop.
    drivers: RefCell<FxHashSet<u64>>,
}

impl InterpreterBinary {
    pub fn new(interpreter: Box<dyn Interpreter>, code: Rc<Code>) -> Self {
        let (loop_parts, lock_waiters) = (OnceCell::new(), OnceCell::new());
        Self { interpreter, code, loop_parts, lock_waiters, builtins: OnceCell::new(), drivers: RefCell::default() }
    }

    /// Where a frame lies in this binary, if it does.
    pub fn address_of(&self, frame: &NativeFrame) -> Option<u64> {
        match frame.frame {
            Frame::Native { module, address } if module == self.code.module() => Some(address),
            _ => None,
        }
    }

    pub fn is_in(&self, frame: &NativeFrame, functions: &[Range<u64>]) -> bool {
        self.address_of(frame).is_some_and(|address| functions.iter().any(|range| range.contains(&address)))
    }

    pub fn lock_waiters(&self) -> &[Range<u64>] {
        let find = |(image, tables)| self.interpreter.lock_waiters(image, tables);
        self.lock_waiters.get_or_init(|| self.code.tables().map(find).unwrap_or_default())
    }

    pub fn find_loop(&self, address: u64) {
        if self.loop_parts.get().is_none()
            && let Some((image, tables)) = self.code.tables()
        {
            self.loop_parts.get_or_init(|| inspect::function_parts(image, tables, address));
        }
    }

    fn loop_parts(&self) -> &[Range<u64>] {
        if let Some(address) = self.interpreter.loop_address() {
            self.find_loop(address);
        }
        self.loop_parts.get().map_or(&[], Vec::as_slice)
    }

    /// The start of a frame's function, if that is in this binary.
    fn function_of(&self, frame: &NativeFrame) -> Option<u64> {
        let address = self.address_of(frame)?;
        Some(self.code.tables()?.1.function_at(address)?.start)
    }

    /// Which frames are calls of its loop, or compiled code in place of one, counted from the outermost.
    pub fn loops(&self, unwound: &Unwound) -> Vec<usize> {
        /// The loop enters compiled code through at most so many helpers.
        const MOST_HELPERS: usize = 2;
        let (parts, frames) = (self.loop_parts(), &unwound.frames);
        let has_stand_ins = self.interpreter.jit().is_some_and(|jit| !jit.runs_under_loop)
            && frames.iter().any(|frame| frame.is_bytecode);
        let (mut loops, mut outer) = (Vec::new(), frames.len());
        for (depth, frame) in frames.iter().enumerate().rev() {
            let between = &frames[depth + 1..outer];
            let is_loop = if self.is_in(frame, parts) {
                if has_stand_ins {
                    self.drivers.borrow_mut().extend(between.first().and_then(|caller| self.function_of(caller)));
                }
                true
            } else if has_stand_ins && frame.is_bytecode {
                let is_driver =
                    |frame| self.function_of(frame).is_some_and(|start| self.drivers.borrow().contains(&start));
                let is_under_loop = frames.get(outer).is_some_and(|outer| !outer.is_bytecode || between.is_empty());
                !is_under_loop || between.len() > MOST_HELPERS || between.iter().any(is_driver)
            } else {
                continue;
            };
            loops.extend(is_loop.then_some(frames.len() - 1 - depth));
            outer = depth;
        }
        loops
    }

    /// Whether its JIT is running the innermost script frame, and nothing shows that the position there is stored.
    pub fn is_position_stale(&self, unwound: &Unwound, profile: &Profile) -> bool {
        let frames = &unwound.frames;
        let is_compiled = |(depth, frame): (usize, &NativeFrame)| {
            // Another JIT's code has another caller. With none, it cannot be told from this one's.
            let is_called_here = frames.get(depth + 1).is_none_or(|caller| self.address_of(caller).is_some());
            matches!(profile.module_kind(frame.frame), Some(ModuleKind::Anonymous | ModuleKind::Jit)) && is_called_here
        };
        let Some(depth) = frames.iter().enumerate().position(is_compiled).filter(|_| self.interpreter.jit().is_some())
        else {
            return false;
        };
        let builtins = || {
            let find = |image: &Arc<Image>| self.interpreter.builtins(image).into_iter().collect();
            self.builtins.get_or_init(|| self.code.image().map(find).unwrap_or_default())
        };
        let needs_position = |frame: &NativeFrame| match frame.frame {
            Frame::Native { module, .. } if module != self.module() => {
                let module = &profile.modules[module as usize];
                let is_basic = is_system_library(&module.name()) || module.name().starts_with("libm.");
                module.kind() == ModuleKind::File && !is_basic
            }
            _ => {
                self.is_in(frame, self.loop_parts())
                    || self.function_of(frame).is_some_and(|start| builtins().contains(&start))
            }
        };
        !frames[..depth].iter().any(needs_position)
    }

    /// Where the collector's frames begin: at the innermost run of the interpreter's own frames.
    pub fn start_of_collection(&self, merged: &[Merged]) -> Option<usize> {
        let is_own = |item: &Merged| matches!(item, Merged::Native(frame) if self.address_of(frame).is_some());
        let is_unlocked =
            |item: &Merged| matches!(item, Merged::Native(frame) if self.is_in(frame, self.interpreter.unlocked()));
        let after_script = merged.iter().rposition(|item| matches!(item, Merged::Script(..)))? + 1;
        let native = &merged[after_script..];
        if native.iter().any(is_unlocked) {
            return None;
        }
        let last_own = native.iter().rposition(is_own)?;
        Some(after_script + native[..last_own].iter().rposition(|item| !is_own(item)).map_or(0, |other| other + 1))
    }
}

impl BytecodeJit for InterpreterBinary {
    fn module(&self) -> ModuleId {
        self.code.module()
    }

    fn is_entered_from(&self, address: u64) -> bool {
        self.interpreter.jit().is_some_and(|jit| !jit.runs_under_loop)
            || self.loop_parts().iter().any(|part| part.contains(&address))
    }

    fn keeps_frame_pointer(&self) -> bool {
        self.interpreter.jit().is_some_and(|jit| jit.keeps_frame_pointer)
    }
}
