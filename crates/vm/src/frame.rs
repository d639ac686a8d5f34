//! What a walk takes and gives.

use crate::WalkError;

#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    /// The base of its thread-local storage.
    pub thread_pointer: u64,
    /// Where the last walk found the interpreter's record of this thread, or 0. It saves a search.
    pub hint: u64,
}

/// Ties script frames to their place among the native ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// They are run by the native frame that holds this stack address.
    Stack(u64),
    /// They are run by one call of the interpreter's loop, found by counting.
    Loop,
    /// The frame stands for the native function that starts at this address.
    Function(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrameKind {
    /// No frame. It carries the anchor of a call of the interpreter's loop that has no frame at the moment.
    #[default]
    Empty,
    Bytecode,
    /// A method that is written in C.
    Builtin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawFrame {
    pub kind: FrameKind,
    /// The address of the code object.
    pub code: u64,
    /// The address of the class that runs the code, where that is a part of its name, or of the globals that
    /// may map its lines. Otherwise 0.
    pub owner: u64,
    /// Tells this code object from the others that have had, or will have, its address.
    pub fingerprint: u64,
    /// The position in the bytecode, in the unit of the line table. It is negative where there is none.
    pub offset: i64,
    /// Set on the outermost frame of each segment: a run of frames with no native frame between them.
    pub anchor: Option<Anchor>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VmState {
    /// Whether some thread of the process is collecting garbage, from an interpreter that says so.
    pub is_collecting: bool,
}

impl RawFrame {
    pub const WORDS: usize = 6;
    /// A frame whose code could not be read.
    pub const NAMELESS: Self =
        Self { kind: FrameKind::Bytecode, code: 0, owner: 0, fingerprint: 0, offset: -1, anchor: None };

    /// Its form in the agent's channel.
    pub fn to_words(self) -> [u64; Self::WORDS] {
        let (anchor, address) = match self.anchor {
            None => (0, 0),
            Some(Anchor::Stack(address)) => (1, address),
            Some(Anchor::Loop) => (2, 0),
            Some(Anchor::Function(address)) => (3, address),
        };
        [self.kind as u64 | anchor << 32, address, self.code, self.owner, self.fingerprint, self.offset as u64]
    }

    pub fn from_words([kinds, address, code, owner, fingerprint, offset]: [u64; Self::WORDS]) -> Option<Self> {
        let kind = *[FrameKind::Empty, FrameKind::Bytecode, FrameKind::Builtin].get(kinds as u32 as usize)?;
        let anchors = [None, Some(Anchor::Stack(address)), Some(Anchor::Loop), Some(Anchor::Function(address))];
        Some(Self {
            kind,
            code,
            owner,
            fingerprint,
            offset: offset as i64,
            anchor: *anchors.get((kinds >> 32) as usize)?,
        })
    }
}

/// The caller's room for one stack, which is filled innermost first.
pub struct Frames<'a> {
    slots: &'a mut [RawFrame],
    count: usize,
}

impl<'a> Frames<'a> {
    pub fn new(slots: &'a mut [RawFrame]) -> Self {
        Self { slots, count: 0 }
    }

    pub fn filled(&mut self) -> &mut [RawFrame] {
        self.slots.get_mut(..self.count).unwrap_or_default()
    }

    pub(crate) fn push(&mut self, frame: RawFrame) -> Result<(), WalkError> {
        *self.slots.get_mut(self.count).ok_or(WalkError::TooDeep)? = frame;
        self.count += 1;
        Ok(())
    }

    /// Whether frames have been pushed since the last anchor.
    pub(crate) fn has_open_segment(&mut self) -> bool {
        self.filled().last().is_some_and(|frame| frame.anchor.is_none())
    }

    pub(crate) fn discard_open_segment(&mut self) {
        while self.has_open_segment() {
            self.count -= 1;
        }
    }

    /// Orders the segments by their places on the C stack, which grows downward.
    pub(crate) fn sort_segments(&mut self) -> Result<(), WalkError> {
        let mut rest = self.filled();
        while !rest.is_empty() {
            let (mut start, mut innermost) = (0, (u64::MAX, 0, rest.len()));
            for segment in rest.split_inclusive(|frame| frame.anchor.is_some()) {
                let Some(Anchor::Stack(address)) = segment.last().and_then(|frame| frame.anchor) else {
                    return Err(WalkError::Mismatch("order of the interpreters"));
                };
                innermost = innermost.min((address, start, segment.len()));
                start += segment.len();
            }
            let (_, start, length) = innermost;
            rest[..start + length].rotate_right(length);
            rest = &mut rest[length..];
        }
        Ok(())
    }

    pub(crate) fn close_segment(&mut self, anchor: Anchor) -> Result<(), WalkError> {
        match self.filled().last_mut() {
            Some(outermost) if outermost.anchor.is_none() => outermost.anchor = Some(anchor),
            _ => self.push(RawFrame { anchor: Some(anchor), ..RawFrame::default() })?,
        }
        Ok(())
    }
}
