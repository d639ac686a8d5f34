//! Walks the frames of one `PyThreadState`, with a segment for each call of `_PyEval_EvalFrameDefault`.

use super::code;
use super::layout::{Chain, Layout, Position};
use crate::error::if_valid;
use crate::fingerprint::Recent;
use crate::list::{List, MOST_LINKS};
use crate::memory::Head;
use crate::{Anchor, FrameKind, Frames, Memory, RawFrame, Split, WalkError};

/// `FRAME_OWNED_BY_CSTACK` until 3.13, and `FRAME_OWNED_BY_INTERPRETER` from 3.14. No real frame's owner is as high.
pub const FIRST_ENTRY_OWNER: u8 = 3;
/// From 3.14, `f_executable` is a `_PyStackRef`, which keeps flags in these bits.
pub const STACK_REF_TAG_BITS: u64 = 3;
/// `_PyCodeArray.entries`
const CODE_ARRAY_ENTRIES: u64 = 8;
/// More than `sizeof(PyThreadState)` in 3.10.
pub const LARGEST_TSTATE: u64 = 512;

/// It holds the fields that are read, in every version.
type FrameHead = Head<128>;

struct Walk<'a, 'slots> {
    layout: &'a Layout,
    memory: &'a dyn Memory,
    lasting: &'a dyn Memory,
    frames: &'a mut Frames<'slots>,
    /// With whether the code may be a template's.
    fingerprints: Recent<(u64, bool)>,
    known: code::Known,
}

pub fn walk(layout: &Layout, memory: Split, tstate: u64, frames: &mut Frames) -> Result<(), WalkError> {
    let Split { moving: memory, lasting } = memory;
    let mut walk =
        Walk { layout, memory, lasting, frames, fingerprints: Recent::default(), known: code::Known::default() };
    match layout.chain {
        Chain::FrameObjects { frame } => walk.frame_objects(memory.field(tstate, frame)?),
        Chain::FrameObjectsAndCFrames { frame, cframe, cframe_previous } => {
            walk.frame_objects(memory.field(tstate, frame)?)?;
            walk.anchor_to_cframes(tstate, memory.field(tstate, cframe)?, cframe_previous)
        }
        Chain::CFrames { cframe, cframe_current_frame, cframe_previous } => {
            walk.cframes(List::new(memory, memory.field(tstate, cframe)?, cframe_previous), cframe_current_frame)
        }
        Chain::EntryFrames { current_frame, base_frame } => {
            let base = base_frame.map_or(Ok(0), |base_frame| memory.field(tstate, base_frame))?;
            walk.entry_frames(memory.field(tstate, current_frame)?, base)
        }
    }
}

impl Walk<'_, '_> {
    fn frame_objects(&mut self, innermost: u64) -> Result<(), WalkError> {
        let mut list = List::new(self.memory, innermost, self.layout.frame_previous);
        while let Some(address) = list.advance()? {
            let frame = self.frame(&self.head(address)?)?;
            self.frames.push(RawFrame { anchor: Some(Anchor::Loop), ..frame })?;
        }
        Ok(())
    }

    /// Pairs frames with `CFrame`s from the outermost on, since the innermost of each is linked at another moment.
    fn anchor_to_cframes(&mut self, tstate: u64, innermost: u64, previous: u64) -> Result<(), WalkError> {
        let mut list = List::new(self.memory, innermost, previous);
        let mut count = 0;
        // The root `CFrame` lies within the thread state, and its link is never set.
        while list.advance()?.is_some_and(|cframe| cframe.wrapping_sub(tstate) > LARGEST_TSTATE) {
            count += 1;
        }
        let mut list = List::new(self.memory, innermost, previous);
        let frames = self.frames.filled();
        for from_outermost in (1..=count).rev() {
            let Some(cframe) = list.advance()? else { break };
            if let Some(index) = frames.len().checked_sub(from_outermost) {
                frames[index].anchor = Some(Anchor::Stack(cframe));
            }
        }
        Ok(())
    }

    /// A call's frames reach from its own `current_frame` to that of the call before it.
    fn cframes(&mut self, mut list: List, current_frame: u64) -> Result<(), WalkError> {
        let Some(mut cframe) = list.advance()? else { return Ok(()) };
        let mut is_innermost = true;
        while let Some(outer) = list.advance()? {
            let first = self.memory.field(cframe, current_frame)?;
            let end = self.memory.field(outer, current_frame)?;
            match self.frames_until(first, Some(end), is_innermost) {
                Ok(_) => {}
                // A call links its `_PyCFrame` before it fills it in, so the list may lead anywhere.
                Err(error) if is_innermost && error.is_bad_data() => self.frames.discard_open_segment(),
                Err(error) => return Err(error),
            }
            self.frames.close_segment(Anchor::Stack(cframe))?;
            cframe = outer;
            is_innermost = false;
        }
        Ok(())
    }

    fn entry_frames(&mut self, innermost: u64, base: u64) -> Result<(), WalkError> {
        let mut first = innermost;
        while first != 0 && first != base {
            let entry = self.frames_until(first, None, first == innermost)?;
            self.frames.close_segment(Anchor::Stack(entry))?;
            first = if entry == 0 { 0 } else { self.memory.field(entry, self.layout.frame_previous)? };
        }
        Ok(())
    }

    /// Pushes the frames from `first` up to `end`, or with no `end` up to the next entry frame.
    /// Returns the address at which it stopped.
    fn frames_until(&mut self, first: u64, end: Option<u64>, is_innermost: bool) -> Result<u64, WalkError> {
        let mut address = first;
        for _ in 0..MOST_LINKS {
            if address == end.unwrap_or(0) {
                return Ok(address);
            }
            let head = self.head(address)?;
            if self.layout.frame_owner.is_some_and(|owner| head.field(owner) as u8 >= FIRST_ENTRY_OWNER) {
                if end.is_none() {
                    return Ok(address);
                }
            } else if is_innermost && address == first {
                // A frame that is being torn down is still linked.
                if let Some(frame) = if_valid(self.frame(&head))? {
                    self.frames.push(frame)?;
                }
            } else {
                let frame = self.frame(&head)?;
                self.frames.push(frame)?;
            }
            address = head.field(self.layout.frame_previous);
        }
        Err(WalkError::Mismatch("end of the frame list"))
    }

    fn head(&self, frame: u64) -> Result<FrameHead, WalkError> {
        Ok(Head::read(self.memory, frame, head_length(self.layout))?)
    }

    /// Code that has been freed since a copy was made has no name. Its callers still have theirs.
    fn frame(&mut self, frame: &FrameHead) -> Result<RawFrame, WalkError> {
        let is_copy = !core::ptr::addr_eq(self.memory, self.lasting);
        match self.frame_with_code(frame) {
            Err(error) if is_copy && error.is_of_freed_code() => Ok(RawFrame::NAMELESS),
            result => result,
        }
    }

    fn frame_with_code(&mut self, frame: &FrameHead) -> Result<RawFrame, WalkError> {
        let Self { layout, lasting: memory, .. } = *self;
        let code = frame.field(layout.frame_code) & !STACK_REF_TAG_BITS;
        let offset = bytecode_offset(layout, memory, code, |offset| frame.field(offset))?;
        let (fingerprint, needs_globals) = self.fingerprints.get_or_read(code, || {
            Ok::<_, WalkError>((code::fingerprint(layout, memory, code, &mut self.known)?, self.known.needs_globals))
        })?;
        let owner = if needs_globals { frame.field(layout.frame_globals) } else { 0 };
        Ok(RawFrame { kind: FrameKind::Bytecode, code, owner, fingerprint, offset, anchor: None })
    }
}

/// How much of a frame is read.
pub fn head_length(layout: &Layout) -> u64 {
    let Layout { frame_previous, frame_code, frame_owner, position, .. } = *layout;
    let position = match position {
        Position::Index { f_lasti, .. } => f_lasti,
        Position::Pointer { instr_ptr, .. } => instr_ptr,
        Position::ThreadLocal { instr_ptr, tlbc_index, .. } => instr_ptr.max(tlbc_index),
    };
    // The frame's first local variable follows these fields, so a word from the last one lies within it.
    let last = frame_previous.max(frame_code).max(position).max(frame_owner.unwrap_or(0));
    last.saturating_add(8)
}

/// A frame's position in `code`. `field` gives the frame's word at an offset.
pub fn bytecode_offset(
    layout: &Layout,
    memory: &dyn Memory,
    code: u64,
    field: impl Fn(u64) -> u64,
) -> Result<i64, WalkError> {
    Ok(match layout.position {
        Position::Index { f_lasti, unit } => i64::from(field(f_lasti) as i32) * unit,
        Position::Pointer { instr_ptr, co_code_adaptive } => {
            field(instr_ptr).wrapping_sub(code.wrapping_add(co_code_adaptive)) as i64
        }
        Position::ThreadLocal { instr_ptr, tlbc_index, co_tlbc } => {
            let index = u64::from(field(tlbc_index) as u32);
            let bytecode = memory.field(memory.field(code, co_tlbc)?, CODE_ARRAY_ENTRIES + 8 * index)?;
            field(instr_ptr).wrapping_sub(bytecode) as i64
        }
    })
}
