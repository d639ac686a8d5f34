//! Decides how much of a perf sample's native stack may stand with script frames that were read later, from outside.
//!
//! The reading comes with the native stack's bytes as they were then. Take the innermost call of the interpreter's loop:
//!
//! - Its callers stay if every byte of their frames is the same, and the reading has as many calls of the loop.
//! - Its callees stay if the loop's own frame is the same too, with the registers that the first callee has saved, and
//!   if the reading before the sample had the very same script frames. The interpreter then stood at one instruction
//!   on both sides of the sample, with the same state in between.
//!
//! Two script functions can reach the same instruction through a third, and leave the same bytes. Where such bytes have
//! been seen under different script frames, the frames must have stood for much longer. New bytes may yet turn out so,
//! and need a few readings too.

use rustc_hash::{FxBuildHasher, FxHashMap};
use scoville_events::{Later, Snapshot};
use scoville_unwind::Unwound;
use std::hash::BuildHasher;
use std::ops::Range;

/// A return address, and the registers that a function may have to save.
const CALLEES_HEAD: u64 = 56;
const READINGS_WHERE_AMBIGUOUS: u32 = 32;
const READINGS_WHERE_NEW: u32 = 6;
const MOST_STATES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proved {
    Nothing,
    /// The native frames from this one outward, counted from the innermost.
    From(usize),
    All,
}

/// By a hash of the loop's state, a hash of the script frames that it was seen under, and how often.
/// `None` if there were several.
#[derive(Default)]
pub struct LaterReadings(FxHashMap<u64, Option<(u64, u32)>>);

impl LaterReadings {
    /// `depth` is that of the innermost call of the loop.
    pub fn prove(&mut self, snapshot: &Snapshot, later: &Later, unwound: &Unwound, depth: usize) -> Proved {
        let (Some((_, copy)), Some(outermost)) = (snapshot.copy(), unwound.frames.last()) else {
            return Proved::Nothing;
        };
        let then = |range: &Range<u64>| later.stack.get(range.start, range.end.saturating_sub(range.start) as usize);
        let is_same = |range: Range<u64>| {
            let before = copy.current.get(range.start, range.end.saturating_sub(range.start) as usize);
            range.is_empty() || (before.is_some() && before == then(&range))
        };
        let call = &unwound.frames[depth];
        // The outermost frame has no caller to be joined to, and its end may not be known.
        let end = call.cfa.max(outermost.sp);
        if !is_same(call.cfa.saturating_sub(8)..end) {
            return Proved::Nothing;
        }
        let state = call.sp.saturating_sub(CALLEES_HEAD).max(copy.current.start)..call.cfa;
        let seen = then(&state).and_then(|bytes| self.see(bytes, snapshot));
        let needed = seen.map_or(READINGS_WHERE_AMBIGUOUS, |times| READINGS_WHERE_NEW.saturating_sub(times).max(1));
        if later.steady >= needed && is_same(state) { Proved::All } else { Proved::From(depth) }
    }

    /// How often the state has been seen, if always under these frames.
    fn see(&mut self, state: &[u8], snapshot: &Snapshot) -> Option<u32> {
        let stacks = snapshot.scripts.iter().filter_map(|walk| walk.result.as_ref().ok());
        let frames: Vec<_> = stacks.flat_map(|stack| &stack.frames).map(|frame| (frame.code, frame.offset)).collect();
        if self.0.len() >= MOST_STATES {
            self.0.clear();
        }
        let frames = FxBuildHasher.hash_one(frames);
        let known = self.0.entry(FxBuildHasher.hash_one(state)).or_insert(Some((frames, 0)));
        *known = known.filter(|&(its, _)| its == frames).map(|(_, times)| (frames, times.saturating_add(1)));
        known.map(|(_, times)| times)
    }
}
