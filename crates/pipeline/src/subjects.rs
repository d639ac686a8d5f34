//! Adds to a stack the pieces of the program that a runtime's native frames are working on.

use rustc_hash::FxHashMap;
use scoville_events::{Memory, Registers, Snapshot};
use scoville_profile::{Builder, Frame, ModuleId, ModuleKind, Profile};
use scoville_runtimes::{Subjects, Working};
use scoville_unwind::Unwound;
use std::rc::Rc;

/// Each follows its native frame. `frames` are outermost first.
pub fn add(
    frames: &mut Vec<Frame>,
    subjects: &FxHashMap<ModuleId, Rc<dyn Subjects>>,
    (unwound, snapshot): (&Unwound, &Snapshot),
    process: &dyn Memory,
    builder: &mut Builder,
) {
    let Some((_, stack)) = snapshot.copy() else { return };
    let working = |(sp, registers): &(u64, Registers)| {
        let depth = unwound.frames.iter().position(|native| native.sp == *sp)?;
        let native = &unwound.frames[depth];
        let Frame::Native { module, address } = native.frame else { return None };
        Some((
            depth,
            module,
            Working { address, cfa: native.cfa, registers: *registers, stack, process, caller: None, runs_code: false },
        ))
    };
    let mut watched = unwound.watched.iter().filter_map(working).peekable();
    let mut end = frames.len();
    while let Some((depth, module, frame)) = watched.next() {
        let Some(index) = frames[..end].iter().rposition(|&it| it == unwound.frames[depth].frame) else { continue };
        end = index;
        let caller =
            watched.peek().filter(|&&(its_depth, its_module, _)| (its_depth, its_module) == (depth + 1, module));
        let runs_code = frames[index + 1..].iter().take(2).any(|&frame| is_running_code(frame, builder.profile()));
        let frame = Working { caller: caller.map(|(.., caller)| caller), runs_code, ..frame };
        if let Some((function, line)) = subjects.get(&module).and_then(|subjects| subjects.read(&frame)) {
            frames.insert(index + 1, Frame::Script { function: builder.script(&function), line });
        }
    }
}

fn is_running_code(frame: Frame, profile: &Profile) -> bool {
    match frame {
        Frame::Script { function, .. } => !profile.scripts[function as usize].is_being_compiled,
        _ => matches!(profile.module_kind(frame), Some(ModuleKind::Jit | ModuleKind::Anonymous)),
    }
}
