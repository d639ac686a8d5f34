//! Walks the control frames (`rb_control_frame_t`) of one execution context.

use super::code::{self, Iseq};
use super::layout::{cfp, ec, env, imemo, method};
use super::objects::Objects;
use crate::error::if_valid;
use crate::fingerprint::{Fingerprint, Recent};
use crate::memory::field_in;
use crate::{Anchor, FrameKind, Frames, Memory, RawFrame, WalkError};
use core::ops::Range;

/// Where the control frames of an execution context lie. They fill its VM stack from the top down.
pub fn control_frames(memory: &dyn Memory, context: u64) -> Result<Range<u64>, WalkError> {
    let stack = memory.field(context, ec::VM_STACK)?;
    let end = stack.saturating_add(memory.field(context, ec::VM_STACK_SIZE)?.saturating_mul(8));
    let innermost = memory.field(context, ec::CFP)?;
    if end == u64::MAX || !(stack..=end).contains(&innermost) {
        return Err(WalkError::Mismatch("rb_execution_context_t"));
    }
    Ok(innermost..end)
}

/// The words that end a frame's local variables.
#[derive(Clone, Copy)]
pub struct Env {
    me_cref: u64,
    /// For a block, the `ep` of the scope that it was written in.
    previous_ep: u64,
    flags: u64,
}

impl Env {
    pub fn at(memory: &dyn Memory, ep: u64) -> Result<Self, WalkError> {
        const TAG_BITS: u64 = 3;
        let mut words = [0; 24];
        memory.read(ep.wrapping_sub(env::FLAGS), &mut words)?;
        Ok(Self {
            me_cref: field_in(&words, env::ME_CREF),
            previous_ep: field_in(&words, env::SPECVAL) & !TAG_BITS,
            flags: field_in(&words, env::FLAGS),
        })
    }

    pub fn magic(self) -> u64 {
        self.flags & env::VM_FRAME_MAGIC_MASK
    }

    /// The method that a frame runs, or that its block was written in, as `rb_vm_frame_method_entry` finds it.
    fn method_entry(mut self, objects: &Objects, stack: &dyn Memory) -> Result<Option<u64>, WalkError> {
        const DEEPEST_BLOCK: usize = 256;
        for _ in 0..DEEPEST_BLOCK {
            let mut entry = self.me_cref;
            let mut imemo_type = objects.imemo_type(entry)?;
            if imemo_type == Some(imemo::SVAR) {
                entry = objects.memory.field(entry, imemo::SVAR_CREF_OR_ME)?;
                imemo_type = objects.imemo_type(entry)?;
            }
            if imemo_type == Some(imemo::MENT) {
                return Ok(Some(entry));
            }
            if self.flags & env::VM_ENV_FLAG_LOCAL != 0 {
                break;
            }
            // A scope that has outlived its frame is on the heap.
            let outer = Self::at(stack, self.previous_ep).or_else(|_| Self::at(objects.memory, self.previous_ep));
            let Some(outer) = if_valid(outer)? else { break };
            self = outer;
        }
        Ok(None)
    }
}

/// `stack` has the context, its frames and their scopes.
pub fn walk(objects: &Objects, stack: &dyn Memory, context: u64, frames: &mut Frames) -> Result<(), WalkError> {
    let addresses = control_frames(stack, context)?;
    let innermost = addresses.start;
    let mut iseqs = Recent::default();
    for address in addresses.step_by(objects.layout.control_frame_size as usize) {
        let found = read_frame(objects, stack, address, &mut iseqs);
        // The innermost frame may be half made.
        let found = if address == innermost { if_valid(found)?.flatten() } else { found? };
        let Some(mut frame) = found else { continue };
        // A C method under bytecode of the same call of `vm_exec` has no native frame of its own to stand for.
        if frame.kind == FrameKind::Builtin && frames.has_open_segment() {
            frame.anchor = None;
        }
        frames.push(frame)?;
    }
    if frames.has_open_segment() {
        frames.close_segment(Anchor::Loop)?;
    }
    Ok(())
}

/// `None` for a frame that runs no method, block or file.
fn read_frame(
    objects: &Objects,
    stack: &dyn Memory,
    address: u64,
    iseqs: &mut Recent<Iseq>,
) -> Result<Option<RawFrame>, WalkError> {
    let mut fields = [0; cfp::EP as usize + 8];
    stack.read(address, &mut fields)?;
    let (pc, code) = (field_in(&fields, cfp::PC), field_in(&fields, cfp::ISEQ));
    let scope = Env::at(stack, field_in(&fields, cfp::EP))?;
    if scope.magic() == env::VM_FRAME_MAGIC_CFUNC {
        return cfunc_frame(objects, scope).map(Some);
    }
    if scope.magic() == env::VM_FRAME_MAGIC_DUMMY || scope.flags & env::VM_FRAME_FLAG_CFRAME != 0 {
        return Ok(None);
    }
    // A frame that a JIT has pushed has no position until it needs one.
    if code == 0 || (pc == 0 && scope.flags & env::VM_FRAME_FLAG_FINISH != 0) {
        return Ok(None);
    }
    let anchor = if scope.flags & env::VM_FRAME_FLAG_FINISH != 0 { Some(Anchor::Loop) } else { None };
    let iseq = match iseqs.get_or_read(code, || code::read_iseq(objects, code)) {
        // Code that has been freed since a copy was made has no name. Its callers still have theirs.
        Err(error) if !core::ptr::addr_eq(stack, objects.memory) && error.is_of_freed_code() => {
            return Ok(Some(RawFrame { anchor, ..RawFrame::NAMELESS }));
        }
        iseq => iseq?,
    };
    let owner = match scope.method_entry(objects, stack)? {
        Some(entry) => objects.memory.field(entry, method::OWNER)?,
        None => 0,
    };
    // `pc` has moved past the instruction that is running. A JIT may leave it unset.
    let next = pc.wrapping_sub(iseq.iseq_encoded) / 8;
    let offset = if next <= iseq.iseq_size { next.saturating_sub(1) as i64 } else { -1 };
    Ok(Some(RawFrame { kind: FrameKind::Bytecode, code, owner, fingerprint: iseq.fingerprint, offset, anchor }))
}

fn cfunc_frame(objects: &Objects, scope: Env) -> Result<RawFrame, WalkError> {
    let memory = objects.memory;
    let entry = scope.method_entry(objects, memory)?.ok_or(WalkError::Mismatch("rb_callable_method_entry_t"))?;
    let definition = memory.field(entry, method::DEF)?;
    let function = memory.field(definition, method::DEF_BODY_CFUNC_FUNC)?;
    let mut hash = Fingerprint::default();
    hash.add(function);
    hash.add(memory.field(definition, method::DEF_ORIGINAL_ID)?);
    Ok(RawFrame {
        kind: FrameKind::Builtin,
        code: definition,
        owner: memory.field(entry, method::OWNER)?,
        fingerprint: hash.0,
        offset: -1,
        anchor: Some(Anchor::Function(function)),
    })
}
