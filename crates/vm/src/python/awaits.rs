//! Follows a suspended coroutine to what it awaits, and that to what it awaits in turn.

use super::code;
use super::frames::{STACK_REF_TAG_BITS, bytecode_offset};
use super::memo::Memo;
use super::objects::{Kind, Object, Objects};
use crate::{FrameKind, RawFrame, WalkError};

/// It has room for the locals and the stack of most frames, so that each takes one read.
type Generator = Object<512>;

/// `_PyInterpreterFrame.prev_instr`, which from 3.13 is `instr_ptr`.
const INSTRUCTION: u64 = 56;
/// `_PyInterpreterFrame.stacktop`, which from 3.14 is `stackpointer`.
const STACK_TOP: u64 = 64;
/// `_PyInterpreterFrame.localsplus`, until 3.13.
const LOCALS: u64 = 72;

/// `PyFrameState`
#[derive(PartialEq)]
enum State {
    /// It has not begun, or is at a plain `yield`.
    Suspended,
    /// `FRAME_SUSPENDED_YIELD_FROM`. Until 3.12 this is `FRAME_SUSPENDED`, which covers a plain `yield` too.
    Delegating,
    Executing,
    Finished,
}

impl State {
    fn of(minor: u8, state: i8) -> Self {
        match (minor, state) {
            (..15, -3 | -2) | (15.., 0 | 1) => Self::Suspended,
            (..15, -1) | (15.., 2 | 3) => Self::Delegating,
            (..15, 0) | (15.., 4) => Self::Executing,
            _ => Self::Finished,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Chain {
    /// So many slots hold its frames, innermost first.
    Suspended(usize),
    Running,
    /// The coroutine has returned, or is not Python's own.
    Unknown,
}

/// A place in the bytecode. Most tasks wait at one of a few.
#[derive(Clone, Copy)]
struct Site {
    code: u64,
    fingerprint: u64,
    offset: i64,
    needs_globals: bool,
    /// Whether a frame that is [`State::Delegating`] here has the awaitable on top of its stack.
    delegates: bool,
}

pub struct Awaits<'a> {
    objects: &'a Objects<'a>,
    sites: Memo<Site, 256>,
    known: code::Known,
}

impl<'a> Awaits<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, sites: Memo::new(), known: code::Known::default() }
    }

    pub fn follow(&mut self, coroutine: u64, slots: &mut [RawFrame]) -> Result<Chain, WalkError> {
        let (gi_frame_state, gi_iframe) = if self.objects.offsets.minor == 11 { (59, 64) } else { (51, 56) };
        let (mut next, mut count) = (coroutine, 0);
        while let Some(generator) = self.generator(next)? {
            let state = State::of(self.objects.offsets.minor, generator.field(gi_frame_state) as i8);
            match state {
                State::Executing => return Ok(Chain::Running),
                State::Suspended | State::Delegating => {}
                State::Finished if count == 0 => return Ok(Chain::Unknown),
                State::Finished => return Err(WalkError::Mismatch("suspended coroutine")),
            }
            let Some(slot) = slots.get_mut(count) else { break };
            let field = |at| generator.field(gi_iframe + at);
            let Site { code, fingerprint, offset, needs_globals, delegates } = self.site(field)?;
            let owner = if needs_globals { field(self.objects.layout.frame_globals) } else { 0 };
            *slot = RawFrame { kind: FrameKind::Bytecode, code, owner, fingerprint, offset, anchor: None };
            count += 1;
            if state != State::Delegating || !delegates {
                break;
            }
            next = self.awaited(&generator, gi_iframe)?;
        }
        slots[..count].reverse();
        Ok(if count == 0 { Chain::Unknown } else { Chain::Suspended(count) })
    }

    /// The generator that an awaitable is, or drives.
    fn generator(&self, awaitable: u64) -> Result<Option<Generator>, WalkError> {
        const MOST_WRAPPERS: usize = 4;
        let mut address = awaitable;
        for _ in 0..MOST_WRAPPERS {
            let object: Generator = self.objects.any(address)?;
            match object.class.kind {
                Kind::Generator => return Ok(Some(object)),
                Kind::Wrapper => address = object.field(0),
                _ => break,
            }
        }
        Ok(None)
    }

    /// `field` gives the frame's word at an offset.
    fn site(&mut self, field: impl Fn(u64) -> u64) -> Result<Site, WalkError> {
        const RESUME_AFTER_YIELD_FROM: u8 = 2;
        let Objects { memory, layout, offsets, .. } = *self.objects;
        let (code, instruction) = (field(layout.frame_code) & !STACK_REF_TAG_BITS, field(INSTRUCTION));
        let site = self.sites.get_or_read(instruction, || {
            Ok::<_, WalkError>(Site {
                code,
                fingerprint: code::fingerprint(layout, memory, code, &mut self.known)?,
                needs_globals: self.known.needs_globals,
                offset: bytecode_offset(layout, memory, code, &field)?,
                // A `RESUME` follows each yield. Tracing may replace its opcode, but leaves its argument.
                delegates: offsets.minor >= 13 || memory.u8_at(instruction.wrapping_add(3))? >= RESUME_AFTER_YIELD_FROM,
            })
        })?;
        if site.code == code { Ok(site) } else { Err(WalkError::Mismatch("suspended frame")) }
    }

    fn awaited(&self, generator: &Generator, gi_iframe: u64) -> Result<u64, WalkError> {
        let top = generator.field(gi_iframe + STACK_TOP);
        let end = match self.objects.offsets.minor {
            14.. => top,
            _ => {
                let locals = self.objects.offsets.header() + gi_iframe + LOCALS;
                generator.address.wrapping_add(locals + 8 * u64::from(top as u32))
            }
        };
        // From 3.15 an index, or null, lies above it.
        let depth = if self.objects.offsets.minor >= 15 { 16 } else { 8 };
        Ok(self.objects.word_near(generator, end.wrapping_sub(depth))? & !STACK_REF_TAG_BITS)
    }
}
