//! Checks a call chain that the kernel followed by frame pointers, as `perf record -g` has it do.
//!
//! The kernel takes each return address from the frame that the frame pointer leads to. That is the
//! function's own frame only if the function set the register up. If it left the register alone, the
//! frame is an ancestor's, and callers are missing between the two. If it used the register for
//! something else, the rest of the chain is noise. The unwind tables tell the three apart.

use crate::code::Step;
use crate::space::Placed;
use crate::{AddressSpace, NativeFrame, Unwound};
use scoville_binary::{CfaRule, RegisterRule, UnwindRule, inspect};
use scoville_events::Arch;
use scoville_profile::{Frame, Gap, Label};

/// The default of `kernel.perf_event_max_stack`.
const LONGEST_CHAIN: usize = 127;

/// What the next entry of a chain is to the function of this one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Link {
    Caller,
    Ancestor,
    Noise,
    /// The code cannot be read, so the chain is taken as it was recorded.
    Unchecked,
}

fn frame(frame: Frame, pc: u64) -> NativeFrame {
    NativeFrame { frame, pc, function: None, sp: 0, cfa: 0, is_bytecode: false }
}

/// For a sample that was recorded without callers.
pub fn leaf(space: &AddressSpace, pc: Option<u64>) -> Unwound {
    let locate = |pc: u64| match space.at(pc) {
        Some(placed) => {
            frame(Frame::Native { module: placed.code.module(), address: pc.wrapping_sub(placed.bias) }, pc)
        }
        None => frame(Frame::Label(Label::UnknownCode), pc),
    };
    Unwound { frames: Vec::from_iter(pc.map(locate)), gap: Some(Gap::NoCallGraph), ..Unwound::default() }
}

/// `chain` is the program counter, then each return address. Also returns whether any link went unchecked.
pub fn check_chain(arch: Arch, space: &AddressSpace, chain: &[u64]) -> (Unwound, bool) {
    let (mut frames, mut link, mut has_unchecked) = (Vec::new(), Link::Caller, false);
    let mut gap = Some(Gap::NoFramePointer);
    for (depth, &pc) in chain.iter().enumerate() {
        let is_return_address = depth > 0;
        let inside = pc.wrapping_sub(is_return_address.into());
        let Some(placed) = space.at(inside) else {
            if frames.is_empty() {
                frames.push(frame(Frame::Label(Label::UnknownCode), pc));
                gap = Some(Gap::UnmappedCode);
            }
            break;
        };
        let step = placed.code.step(pc.wrapping_sub(placed.bias), is_return_address);
        if matches!(*step, Step::NotACaller) {
            break;
        }
        match link {
            Link::Ancestor => frames.push(frame(Frame::Gap(Gap::NoFramePointer), pc)),
            Link::Unchecked => has_unchecked |= !space.trusts_frame_pointers,
            Link::Caller | Link::Noise => {}
        }
        let address = inside.wrapping_sub(placed.bias);
        frames.push(frame(Frame::Native { module: placed.code.module(), address }, pc));
        link = match &*step {
            Step::Unwind(rule) if rule.return_address != RegisterRule::Undefined => {
                let mut links = placed.code.links.borrow_mut();
                *links.entry(address).or_insert_with(|| link_from(arch, placed, rule, address))
            }
            Step::Unwind(_) | Step::Root => {
                gap = None;
                break;
            }
            Step::AfterClone(_) => Link::Noise,
            Step::Stuck(_) | Step::NotACaller => Link::Unchecked,
        };
        if link == Link::Noise {
            break;
        }
    }
    if gap == Some(Gap::NoFramePointer) && link != Link::Noise && frames.len() >= LONGEST_CHAIN {
        gap = Some(Gap::StackNotCopied);
    }
    (Unwound { frames, gap, ..Unwound::default() }, has_unchecked)
}

fn link_from(arch: Arch, placed: &Placed, rule: &UnwindRule, address: u64) -> Link {
    let pointer = arch.frame_pointer();
    let is_saved = rule.registers.iter().any(|&(number, _)| number == pointer);
    if matches!(rule.cfa, CfaRule::Offset { register, .. } if register == pointer) {
        return Link::Caller;
    }
    // On arm64, and in some compilers' tables for x86-64, the rule counts from the stack pointer all the same.
    let is_set_up = match arch {
        Arch::Arm64 => is_saved,
        Arch::X86_64 => {
            let has_frame = !matches!(rule.cfa, CfaRule::Offset { offset: ..=8, .. });
            let image = placed.code.tables().map(|(image, _)| image);
            has_frame && image.is_some_and(|image| inspect::sets_frame_pointer(image, rule.function_start..address))
        }
    };
    match (is_set_up, is_saved) {
        (true, _) => Link::Caller,
        (false, true) => Link::Noise,
        (false, false) => Link::Ancestor,
    }
}
