//! Tells the sampler what would make a thread's next samples whole, or cheaper.

use crate::moment::Moment;
use crate::stacks::Stack;
use rustc_hash::FxHashMap;
use scoville_events::{Command, Origin, Snapshot};
use scoville_profile::Gap;
use std::ops::Range;

/// Taking a thread over costs more, so it takes more than a rare cut stack: one in this many.
const TOLERATED_CUTS: u64 = 200;

#[derive(Default)]
struct Counts {
    samples: u64,
    cut: u64,
}

#[derive(Default)]
pub struct Steering(FxHashMap<u32, Counts>);

impl Steering {
    pub fn review(&mut self, at: Moment, snapshot: &Snapshot, stack: &Stack, send: &mut dyn FnMut(Command)) {
        let Moment { pid, tid, .. } = at;
        let lacks_other_stack = stack.unwound.lacks_other_stack();
        let is_cut = stack.unwound.gap == Some(Gap::StackNotCopied) || lacks_other_stack;
        let counts = self.0.entry(tid).or_default();
        counts.samples += 1;
        counts.cut += u64::from(is_cut);
        if lacks_other_stack {
            send(Command::CopyOtherStack { tid });
        }
        match snapshot.origin {
            Origin::Pause | Origin::Signal | Origin::Allocation if lacks_other_stack => {}
            Origin::Pause | Origin::Signal | Origin::Allocation if is_cut => {
                send(Command::CopyMore { tid, copied: snapshot.copy().map_or(0, |(_, copy)| copy.size()) });
            }
            Origin::Pause | Origin::Signal | Origin::Allocation => {
                if let Some(range) = needless_part(stack, snapshot) {
                    send(Command::LeaveOut { tid, range });
                }
            }
            Origin::Clock { .. } | Origin::Overflow { .. } => {
                let is_often_cut = is_cut && counts.cut > 1 + counts.samples / TOLERATED_CUTS;
                if is_often_cut || (stack.lacks_scripts && snapshot.kernel.is_empty()) {
                    send(Command::TakeOver { pid, tid });
                }
            }
            Origin::Outside | Origin::Blocked | Origin::File => {}
        }
    }

    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }
}

/// The inside of the outermost huge frame, if it was copied. A runtime may keep a megabyte at the root of each thread.
fn needless_part(stack: &Stack, snapshot: &Snapshot) -> Option<Range<u64>> {
    const HUGE: u64 = 64 << 10;
    /// Saved registers lie at a frame's two ends.
    const KEPT: u64 = 2 << 10;
    let frame = stack.unwound.frames.iter().rfind(|frame| frame.cfa.saturating_sub(frame.sp) >= HUGE)?;
    let (_, copy) = snapshot.copy()?;
    copy.current.get(frame.sp + HUGE / 2, 1).map(|_| frame.sp + KEPT..frame.cfa - KEPT)
}
