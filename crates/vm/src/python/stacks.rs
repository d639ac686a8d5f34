//! A thread's frames with their variables and value stacks, which a walk has no use for.

use super::frames::{FIRST_ENTRY_OWNER, STACK_REF_TAG_BITS};
use super::layout::{Chain, Position};
use super::objects::Objects;
use crate::WalkError;
use crate::memory::Head;

/// `PyFrameObject.f_valuestack`
const VALUE_STACK: u64 = 64;

pub struct Frame {
    pub address: u64,
    pub code: u64,
    /// All that comes before its variables.
    pub head: Head<360>,
}

impl Frame {
    /// It differs for each instruction of the frame's code.
    pub fn position(&self, objects: &Objects) -> u64 {
        match objects.layout.position {
            Position::Index { f_lasti, .. } => u64::from(self.head.field(f_lasti) as u32),
            Position::Pointer { instr_ptr, .. } | Position::ThreadLocal { instr_ptr, .. } => self.head.field(instr_ptr),
        }
    }

    pub fn first_argument(&self, objects: &Objects) -> Result<u64, WalkError> {
        Ok(objects.memory.field(self.address, localsplus(objects))? & !STACK_REF_TAG_BITS)
    }

    /// The address of the bottom slot of its value stack.
    pub fn value_stack(&self, objects: &Objects, shape: Shape) -> u64 {
        match objects.offsets.minor {
            ..11 => self.head.field(VALUE_STACK),
            _ => self.address.wrapping_add(localsplus(objects) + 8 * shape.variables),
        }
    }
}

/// How many slots the frames of a code object have.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// `co_nlocalsplus`, from 3.11.
    variables: u64,
    /// `co_stacksize`
    pub stack_size: u64,
}

impl Shape {
    pub fn of(objects: &Objects, code: u64) -> Result<Self, WalkError> {
        let (co_stacksize, co_nlocalsplus) = match objects.offsets.minor {
            ..11 => (16, None),
            11 => (52, Some(60)),
            _ => (48, Some(56)),
        };
        let head = Head::<72>::read(objects.memory, code.wrapping_add(objects.offsets.header()), 72)?;
        let int = |offset| u64::from(head.field(offset) as u32);
        Ok(Self { variables: co_nlocalsplus.map_or(0, int), stack_size: int(co_stacksize) })
    }
}

fn localsplus(objects: &Objects) -> u64 {
    match objects.offsets.minor {
        9 => 360,
        10 => 352,
        11..=13 => 72,
        _ => 80,
    }
}

/// The frames of one `PyThreadState`, innermost first.
#[derive(Clone, Copy)]
pub struct Stack {
    pub pthread: u64,
    pub next_tstate: u64,
    next_frame: u64,
}

impl Stack {
    pub fn of(objects: &Objects, tstate: u64) -> Result<Self, WalkError> {
        let Objects { memory, layout, .. } = *objects;
        // The id lies past the other fields in every version.
        let head = Head::<256>::read(memory, tstate, layout.tstate_thread_id + 8)?;
        let next_frame = match layout.chain {
            Chain::FrameObjects { frame } | Chain::FrameObjectsAndCFrames { frame, .. } => head.field(frame),
            Chain::CFrames { cframe, cframe_current_frame, .. } => {
                memory.field(head.field(cframe), cframe_current_frame)?
            }
            Chain::EntryFrames { current_frame, .. } => head.field(current_frame),
        };
        Ok(Self {
            pthread: head.field(layout.tstate_thread_id),
            next_tstate: head.field(layout.tstate_next),
            next_frame,
        })
    }

    /// Each frame that is read takes one from `budget`, which ends a cycle too.
    pub fn advance(&mut self, objects: &Objects, budget: &mut u32) -> Result<Option<Frame>, WalkError> {
        let layout = objects.layout;
        while self.next_frame != 0 {
            spend(budget)?;
            let address = self.next_frame;
            let head = Head::read(objects.memory, address, localsplus(objects))?;
            self.next_frame = head.field(layout.frame_previous);
            if layout.frame_owner.is_none_or(|owner| (head.field(owner) as u8) < FIRST_ENTRY_OWNER) {
                return Ok(Some(Frame { address, code: head.field(layout.frame_code) & !STACK_REF_TAG_BITS, head }));
            }
        }
        Ok(None)
    }
}

pub fn spend(budget: &mut u32) -> Result<(), WalkError> {
    *budget = budget.checked_sub(1).ok_or(WalkError::Mismatch("end of the search"))?;
    Ok(())
}
