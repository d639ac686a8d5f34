//! Adds to a stack the pieces of the program that a runtime's native frames are working on.

use rustc_hash::FxHashMap;
use scoville_events::{Memory, Snapshot};
use scoville_profile::{Builder, Frame, ModuleId};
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
    let mut end = frames.len();
    for (sp, registers) in &unwound.watched {
        let Some(native) = unwound.frames.iter().find(|native| native.sp == *sp) else { continue };
        let Some(index) = frames[..end].iter().rposition(|&frame| frame == native.frame) else { continue };
        end = index;
        if let Frame::Native { module, address } = native.frame
            && let Some(subjects) = subjects.get(&module)
            && let Some((function, line)) =
                subjects.read(&Working { address, cfa: native.cfa, registers, stack, process })
        {
            frames.insert(index + 1, Frame::Script { function: builder.script(&function), line });
        }
    }
}
