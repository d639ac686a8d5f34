//! Leads a walk from a stack that a runtime has borrowed back to the stack that it came from.
//!
//! Go runs its collector, C code and the clock on the thread's stack, and leaves the goroutine's frames on their own.
//! The frame pointer still leads there. The kernel follows it for a perf sample, if the code in between has kept it.
//! Other samplers copy both stacks, and the unwind rules then restore it.

use crate::code::Step;
use crate::{AddressSpace, NativeFrame, Unwound, rule};
use scoville_binary::{WayOut, inspect};
use scoville_events::{Arch, Memory, Registers, StackCopy};
use scoville_profile::{Frame, Gap};

const MOST_FRAMES: usize = 4096;
/// The kernel ends a chain at 127 entries, of which some are its own.
const LONG_CHAIN: usize = 64;

/// The whole stack of a thread, through any stack that it has borrowed.
pub fn unwind(arch: Arch, space: &AddressSpace, registers: Registers, stack: &StackCopy) -> Unwound {
    let mut unwound = crate::unwind::unwind(arch, space, registers, stack);
    if unwound.gap == Some(Gap::OtherStack) {
        go_back(arch, space, registers, stack, &mut unwound);
    }
    unwound
}

impl Unwound {
    /// Whether a copy of the stack that the thread came from would have led further.
    pub fn lacks_other_stack(&self) -> bool {
        self.gap == Some(Gap::OtherStack) && self.frames.last().is_some_and(|last| last.function.is_some())
    }
}

/// The function that has moved to the borrowed stack.
#[derive(Clone, Copy)]
struct Borrower {
    start: u64,
    /// Without one, the frame pointer passes over its caller.
    has_frame: bool,
}

fn borrower_at(space: &AddressSpace, address: u64) -> Option<Borrower> {
    let placed = space.at(address)?;
    let (start, has_frame) = placed.code.frame_table.get()?.borrower(address.wrapping_sub(placed.bias))?;
    Some(Borrower { start: start.wrapping_add(placed.bias), has_frame })
}

fn go_back(arch: Arch, space: &AddressSpace, registers: Registers, stack: &StackCopy, unwound: &mut Unwound) {
    let Some((last, inner)) = unwound.frames.split_last() else { return };
    let Some(borrower) = borrower_at(space, last.pc.wrapping_sub(u64::from(!inner.is_empty()))) else { return };
    let found = if stack.chain.is_empty() {
        let pointer = frame_pointer_above(arch, space, registers, stack, inner).or(stack.saved_frame_pointer);
        callers(space, borrower, &chain_from(pointer, stack))
    } else {
        let is_known = |address: &&u64| unwound.frames.iter().any(|frame| frame.pc == **address);
        callers(space, borrower, &stack.chain[stack.chain.iter().take_while(is_known).count()..])
    };
    let index = inner.len();
    unwound.frames[index].function = Some(borrower.start);
    if let Some((frames, gap)) = found {
        unwound.frames.extend(frames);
        unwound.gap = gap;
    }
}

/// The frame pointer that the caller of these frames had.
fn frame_pointer_above(
    arch: Arch,
    space: &AddressSpace,
    mut registers: Registers,
    stack: &StackCopy,
    frames: &[NativeFrame],
) -> Option<u64> {
    let mut is_interrupted = true;
    for frame in frames {
        let placed = space.at(frame.pc.wrapping_sub(u64::from(!is_interrupted)))?;
        let step = placed.code.step(frame.pc.wrapping_sub(placed.bias), !is_interrupted);
        let Step::Unwind(rule) = &*step else { return None };
        registers = rule::Frame { arch, registers: &registers, stack, is_interrupted }.caller(rule, frame.cfa).ok()?;
        is_interrupted = rule.is_signal_frame;
    }
    registers.get(arch.frame_pointer())
}

/// The return addresses that frame pointers lead to.
fn chain_from(pointer: Option<u64>, stack: &StackCopy) -> Vec<u64> {
    let pointers = std::iter::successors(pointer, |&at| stack.u64_at(at).ok().filter(|&next| next != at));
    pointers.map_while(|at| stack.field(at, 8).ok()).take(MOST_FRAMES).collect()
}

/// The frames that a chain of return addresses stands for, and their gap. `None` unless it leads on from the borrower.
fn callers(space: &AddressSpace, borrower: Borrower, chain: &[u64]) -> Option<(Vec<NativeFrame>, Option<Gap>)> {
    let (mut frames, mut borrower) = (Vec::new(), Some(borrower));
    for &pc in chain {
        let placed = space.at(pc.checked_sub(1)?)?;
        let (image, address) = (placed.code.image()?, pc.wrapping_sub(placed.bias));
        let way_out = placed.code.frame_table.get()?.way_out(address.wrapping_sub(1))?;
        let callee = inspect::called_before(image, address).map(|callee| callee.wrapping_add(placed.bias));
        let mut push =
            |frame| frames.push(NativeFrame { frame, pc, function: None, sp: 0, cfa: 0, is_bytecode: false });
        match borrower.take() {
            Some(Borrower { start, .. }) if callee == Some(start) => {}
            Some(Borrower { has_frame: true, .. }) => return None,
            Some(_) => push(Frame::Gap(Gap::OtherStack)),
            None => {}
        }
        push(Frame::Native { module: placed.code.module(), address: address.wrapping_sub(1) });
        match way_out {
            WayOut::Root => return Some((frames, None)),
            _ if callee.is_none() && !inspect::follows_indirect_call(image, address) => return None,
            WayOut::Rule(_) => {}
            WayOut::OtherStack => match borrower_at(space, pc - 1) {
                None => return Some((frames, Some(Gap::OtherStack))),
                next => borrower = next,
            },
        }
    }
    (chain.len() >= LONG_CHAIN).then_some((frames, Some(Gap::TooDeep)))
}
