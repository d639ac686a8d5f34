//! Puts script frames in their true places among the native ones. It is pure and cannot fail.

use crate::{NativeFrame, Walk};
use scoville_machine::{Anchor, ScriptFrame, ScriptStack, Segment};
use scoville_profile::{Frame, Gap};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merged<'a> {
    Native(&'a NativeFrame),
    Script(&'a ScriptFrame),
    Other(Frame),
}

const NOT_READ: Merged = Merged::Other(Frame::Gap(Gap::ScriptNotRead));

/// The whole stack, outermost first. `is_loop` tells the calls of the interpreter's loop.
pub fn merge<'a>(
    walk: &'a Walk,
    script: Option<&'a ScriptStack>,
    is_loop: impl Fn(&NativeFrame) -> bool,
) -> Vec<Merged<'a>> {
    let native: Vec<&NativeFrame> = walk.frames.iter().rev().collect();
    let loops: Vec<usize> = (0..native.len()).filter(|&index| is_loop(native[index])).collect();
    let segments: Vec<&Segment> = script.iter().flat_map(|script| script.segments.iter().rev()).collect();
    // The calls that ran the outermost segments may lie beyond the end of the walk.
    let counted = segments.iter().filter(|segment| segment.anchor == Anchor::Loop).count();
    let mut beyond_walk = if walk.gap.is_some() { counted.saturating_sub(loops.len()) } else { 0 };

    let mut merged: Vec<Merged> = walk.gap.map(|gap| Merged::Other(Frame::Gap(gap))).into_iter().collect();
    let mut next = 0;
    // Takes native frames up to `end`. A call of the loop that is passed over has frames that we lack.
    let take_until = |end: usize, next: &mut usize, is_owner_last: bool, merged: &mut Vec<Merged<'a>>| {
        for (index, frame) in native.iter().enumerate().take(end).skip(*next) {
            merged.push(Merged::Native(frame));
            // The innermost call may be just beginning or ending, with no frame of its own.
            let may_be_empty = script.is_some() && loops.last() == Some(&index);
            if loops.binary_search(&index).is_ok() && !may_be_empty && !(is_owner_last && index + 1 == end) {
                merged.push(NOT_READ);
            }
        }
        *next = end.max(*next);
    };
    for segment in segments {
        let next_loop = loops[loops.partition_point(|&index| index < next)..].first().copied();
        let (end, is_owner_last) = match segment.anchor {
            Anchor::Stack(address) => {
                let owner =
                    (next..native.len()).find(|&index| (native[index].sp..native[index].cfa).contains(&address));
                owner.map_or((next, false), |owner| (owner + 1, true))
            }
            _ if beyond_walk > 0 => {
                beyond_walk -= usize::from(segment.anchor == Anchor::Loop);
                (next, false)
            }
            Anchor::Loop => (next_loop.map_or(native.len(), |index| index + 1), true),
            Anchor::Function(start) => {
                let own_frame =
                    (next..next_loop.unwrap_or(native.len())).find(|&index| native[index].function == Some(start));
                (own_frame.unwrap_or(next), false)
            }
        };
        take_until(end, &mut next, is_owner_last, &mut merged);
        merged.extend(segment.frames.iter().rev().map(Merged::Script));
    }
    take_until(native.len(), &mut next, false, &mut merged);
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_profile::ScriptFunction;

    /// Native frames are letters, outermost first, with `L` for the loop. Frame `i` holds stack address `1000 - 10 * i`.
    fn merged(native: &str, gap: Option<Gap>, segments: Option<&[(&str, Anchor)]>) -> String {
        let frame = |(index, letter): (usize, u8)| {
            let (pc, sp) = (u64::from(letter), 1000 - 10 * index as u64);
            NativeFrame { frame: Frame::Native { module: 0, address: pc }, pc, function: Some(pc), sp, cfa: sp + 10 }
        };
        let walk = Walk { frames: native.bytes().enumerate().rev().map(frame).collect(), gap };
        let segment = |&(name, anchor): &(&str, Anchor)| {
            let function = ScriptFunction { name: name.into(), ..ScriptFunction::default() }.into();
            Segment { frames: vec![ScriptFrame { function, line: 1 }], anchor }
        };
        let script = segments.map(|segments| ScriptStack {
            segments: segments.iter().rev().map(segment).collect(),
            ..ScriptStack::default()
        });
        let show = |item: Merged| match item {
            Merged::Native(native) => char::from(native.pc as u8).to_string(),
            Merged::Script(script) => script.function.name.clone(),
            Merged::Other(_) => "?".to_owned(),
        };
        merge(&walk, script.as_ref(), |frame| frame.pc == u64::from(b'L')).into_iter().map(show).collect()
    }

    #[test]
    fn addresses_place_segments_even_when_the_walk_is_cut() {
        let segments = [("1", Anchor::Stack(995)), ("2", Anchor::Stack(975))];
        assert_eq!(merged("mLsLz", None, Some(&segments)), "mL1sL2z");
        assert_eq!(
            merged("mLz", Some(Gap::Unknown), Some(&[("1", Anchor::Stack(5000)), ("2", Anchor::Stack(995))])),
            "?1mL2z"
        );
    }

    #[test]
    fn counting_starts_from_the_end_that_is_known() {
        let segments = [("1", Anchor::Loop), ("2", Anchor::Function(b's'.into())), ("3", Anchor::Loop)];
        assert_eq!(merged("mLvsqLzL", None, Some(&segments)), "mL1v2sqL3zL");
        assert_eq!(merged("vsqLz", Some(Gap::Unknown), Some(&segments)), "?1v2sqL3z");
    }

    #[test]
    fn frames_that_were_not_read_are_marked() {
        assert_eq!(merged("mLz", None, None), "mL?z");
        assert_eq!(merged("mLsLz", None, Some(&[("2", Anchor::Stack(975))])), "mL?sL2z");
    }
}
