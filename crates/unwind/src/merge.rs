//! Puts script frames in their true places among the native ones. It is pure and cannot fail.
//!
//! An interpreter keeps its frames on the heap, so the native stack shows only the calls of its loop.
//! Its walker therefore cuts the script frames into segments, one for each such call, and gives each
//! segment an anchor that says which native frame it belongs to.
//!
//! Take a script whose `outer` calls a native `sort`, which calls the script's `key`. Outermost first:
//!
//! ```text
//! native frames    main  LOOP              sort  LOOP      compare
//! their stack      1000  900..1000         800   600..800  500
//! segments               [module, outer]         [key]
//! anchors                Stack(950)              Stack(700)
//!
//! merged           main  LOOP module outer sort  LOOP key  compare
//! ```
//!
//! The merge goes inward through both lists with one cursor, which never moves back. For each segment:
//!
//! - `Stack(address)`: the segment follows the native frame whose part of the stack holds that address.
//! - `Loop`: it follows the next call of the loop. This is for interpreters that keep nothing on the C stack.
//! - `Function(start)`: it is a built-in method, and stands just before that function's native frame.
//!
//! A segment whose native frame is not found stays at the cursor. That happens when the unwinder
//! stopped short, so the outer segments come first, right after the gap. Counting calls of the loop
//! then starts from the innermost, since that is the only end of the stack that is known.
//!
//! A call of the loop that the cursor passes with no segment has script frames that we lack, and gets a
//! gap. The innermost call is excused: it may be just beginning or ending.
//!
//! A process may hold several interpreters. Each is placed alone, and the places are then put together.

use crate::{NativeFrame, Unwound};
use scoville_profile::{Frame, Gap};
use scoville_vm::{Anchor, FrameKind, RawFrame};

/// One interpreter's part in a stack.
pub struct Interpreted<'a> {
    /// Innermost first. `None` if they were not read.
    pub frames: Option<&'a [RawFrame]>,
    /// Which native frames are calls of its loop, counted from the outermost, in order.
    pub loops: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merged<'a> {
    Native(&'a NativeFrame),
    /// With the index of its interpreter.
    Script(usize, &'a RawFrame),
    Other(Frame),
}

/// A segment and where it goes.
struct Placement<'a> {
    /// How many native frames stand before it.
    position: usize,
    interpreter: usize,
    /// Innermost first. `None` for frames that were not read.
    frames: Option<&'a [RawFrame]>,
}

/// The whole stack, outermost first.
pub fn merge<'a>(unwound: &'a Unwound, interpreters: &[Interpreted<'a>]) -> Vec<Merged<'a>> {
    let native: Vec<&NativeFrame> = unwound.frames.iter().rev().collect();
    let mut placements = Vec::new();
    for (index, interpreted) in interpreters.iter().enumerate() {
        let cursor = Cursor { native: &native, interpreted, interpreter: index, position: 0, out: &mut placements };
        cursor.place_all(unwound.gap.is_some());
    }
    placements.sort_by_key(|placement| placement.position);

    let mut merged = Vec::from_iter(unwound.gap.map(|gap| Merged::Other(Frame::Gap(gap))));
    let (mut taken, mut last_interpreter) = (0, None);
    for Placement { position, interpreter, frames } in placements {
        // With no native frame between two interpreters' frames, nothing shows that the one called the other.
        if position == taken && last_interpreter.is_some_and(|last| last != interpreter) {
            merged.push(Merged::Other(Frame::Gap(unwound.gap.unwrap_or_default())));
        }
        merged.extend(native[taken..position].iter().map(|frame| Merged::Native(frame)));
        (taken, last_interpreter) = (position, Some(interpreter));
        match frames {
            Some(frames) => {
                let real = frames.iter().rev().filter(|frame| frame.kind != FrameKind::Empty);
                merged.extend(real.map(|frame| Merged::Script(interpreter, frame)));
            }
            None => merged.push(Merged::Other(Frame::Gap(Gap::ScriptNotRead))),
        }
    }
    merged.extend(native[taken..].iter().map(|frame| Merged::Native(frame)));
    merged
}

struct Cursor<'m, 'a> {
    /// Outermost first.
    native: &'m [&'a NativeFrame],
    interpreted: &'m Interpreted<'a>,
    interpreter: usize,
    /// How many native frames it has passed.
    position: usize,
    out: &'m mut Vec<Placement<'a>>,
}

impl Cursor<'_, '_> {
    fn place_all(mut self, is_cut_short: bool) {
        let frames = self.interpreted.frames.unwrap_or_default();
        let counted = frames.iter().filter(|frame| frame.anchor == Some(Anchor::Loop)).count();
        let mut calls_beyond_cut = if is_cut_short { counted.saturating_sub(self.interpreted.loops.len()) } else { 0 };
        for segment in frames.split_inclusive(|frame| frame.anchor.is_some()).rev() {
            match segment.last().and_then(|outermost| outermost.anchor) {
                Some(Anchor::Stack(address)) => self.pass_frame_holding(address),
                Some(Anchor::Loop) if calls_beyond_cut > 0 => calls_beyond_cut -= 1,
                Some(Anchor::Loop) => self.position = self.next_loop().map_or(self.native.len(), |index| index + 1),
                Some(Anchor::Function(start)) if calls_beyond_cut == 0 => self.stop_before_function(start),
                Some(Anchor::Function(_)) | None => {}
            }
            self.out.push(Placement { position: self.position, interpreter: self.interpreter, frames: Some(segment) });
        }
        self.move_to(self.native.len());
    }

    fn next_loop(&self) -> Option<usize> {
        let loops = &self.interpreted.loops;
        loops.get(loops.partition_point(|&index| index < self.position)).copied()
    }

    fn pass_frame_holding(&mut self, address: u64) {
        let holds_it = |&index: &usize| (self.native[index].sp..self.native[index].cfa).contains(&address);
        if let Some(owner) = (self.position..self.native.len()).find(holds_it) {
            self.move_to(owner);
            self.position = owner + 1;
        }
    }

    /// A built-in's frame lies before the next call of the loop. A later frame of that function is another call.
    fn stop_before_function(&mut self, start: u64) {
        let mut candidates = self.position..self.next_loop().unwrap_or(self.native.len());
        if let Some(index) = candidates.find(|&index| self.native[index].function == Some(start)) {
            self.position = index;
        }
    }

    /// Moves on, and marks each call of the loop on the way as unread.
    fn move_to(&mut self, end: usize) {
        while let Some(call) = self.next_loop().filter(|&call| call < end) {
            self.position = call + 1;
            let may_be_empty = self.interpreted.frames.is_some() && self.interpreted.loops.last() == Some(&call);
            if !may_be_empty {
                self.out.push(Placement { position: self.position, interpreter: self.interpreter, frames: None });
            }
        }
        self.position = end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit for each segment, outermost first, with its anchor.
    type Segments<'a> = Option<&'a [(char, Anchor)]>;

    /// Native frames are letters, outermost first. `L` is the first interpreter's loop, and `M` the second's.
    /// Frame `i` holds stack address `1005 - 10 * i`.
    fn merged(native: &str, gap: Option<Gap>, interpreters: &[Segments]) -> String {
        let frame = |(index, letter): (usize, u8)| {
            let (pc, sp) = (u64::from(letter), 1000 - 10 * index as u64);
            let frame = Frame::Native { module: 0, address: pc };
            NativeFrame { frame, pc, function: Some(pc), sp, cfa: sp + 10, is_bytecode: false }
        };
        let unwound =
            Unwound { frames: native.bytes().enumerate().rev().map(frame).collect(), gap, ..Unwound::default() };
        let raw = |&(digit, anchor): &(char, Anchor)| RawFrame {
            kind: FrameKind::Bytecode,
            code: digit.into(),
            anchor: Some(anchor),
            ..RawFrame::default()
        };
        let frames: Vec<Option<Vec<RawFrame>>> =
            interpreters.iter().map(|segments| Some((*segments)?.iter().rev().map(raw).collect())).collect();
        let interpreted = frames.iter().zip(['L', 'M']).map(|(frames, letter)| Interpreted {
            frames: frames.as_deref(),
            loops: native.match_indices(letter).map(|(index, _)| index).collect(),
        });
        let show = |item: Merged| match item {
            Merged::Native(native) => char::from(native.pc as u8),
            Merged::Script(_, script) => char::from(script.code as u8),
            Merged::Other(_) => '?',
        };
        merge(&unwound, &interpreted.collect::<Vec<_>>()).into_iter().map(show).collect()
    }

    #[test]
    fn addresses_place_segments_even_when_the_unwinder_stopped_short() {
        let segments = [('1', Anchor::Stack(995)), ('2', Anchor::Stack(975))];
        assert_eq!(merged("mLsLz", None, &[Some(&segments)]), "mL1sL2z");
        let segments = [('1', Anchor::Stack(5000)), ('2', Anchor::Stack(995))];
        assert_eq!(merged("mLz", Some(Gap::Unknown), &[Some(&segments)]), "?1mL2z");
    }

    #[test]
    fn counting_starts_from_the_end_that_is_known() {
        let segments = [('1', Anchor::Loop), ('2', Anchor::Function(b's'.into())), ('3', Anchor::Loop)];
        assert_eq!(merged("mLvsqLzL", None, &[Some(&segments)]), "mL1v2sqL3zL");
        assert_eq!(merged("vsqLz", Some(Gap::Unknown), &[Some(&segments)]), "?1v2sqL3z");
    }

    #[test]
    fn frames_that_were_not_read_are_marked() {
        assert_eq!(merged("mLz", None, &[None]), "mL?z");
        assert_eq!(merged("mLsLz", None, &[Some(&[('2', Anchor::Stack(975))])]), "mL?sL2z");
    }

    #[test]
    fn two_interpreters_interleave_and_are_kept_apart_beyond_a_cut() {
        let (first, second) = ([('1', Anchor::Stack(995)), ('3', Anchor::Stack(965))], [('2', Anchor::Loop)]);
        assert_eq!(merged("mLMsLz", None, &[Some(&first), Some(&second)]), "mL1M2sL3z");
        assert_eq!(merged("z", Some(Gap::Unknown), &[Some(&first[..1]), Some(&second)]), "?1?2z");
    }
}
