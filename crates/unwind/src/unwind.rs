//! Walks a native stack. Each frame is proved by the one before it, or the walk stops and says why.

use crate::code::Step;
use crate::space::Placed;
use crate::{AddressSpace, bytecode, frame_pointer, rule};
use scoville_binary::{CfaRule, RegisterRule};
use scoville_events::{Arch, Memory, Registers};
use scoville_profile::{Frame, Gap, Label, MAX_STACK_DEPTH};

/// Leaves room in a stored stack for script and kernel frames.
const MOST_FRAMES: usize = MAX_STACK_DEPTH - 1024;
const X86_RESULT: u16 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NativeFrame {
    pub frame: Frame,
    pub pc: u64,
    /// Where its function starts, when that is known.
    pub function: Option<u64>,
    /// The frame's part of the stack is `sp..cfa`. They are equal when its size is unknown.
    pub sp: u64,
    pub cfa: u64,
    /// Whether it is what an interpreter's JIT made of script frames.
    pub is_bytecode: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unwound {
    /// Innermost first.
    pub frames: Vec<NativeFrame>,
    /// `None` when the walk reached the root of the thread or coroutine.
    pub gap: Option<Gap>,
    /// For each frame in watched code, its stack pointer and its registers.
    pub watched: Vec<(u64, Registers)>,
    /// How many of the innermost frames are signal handlers that have yet to run, with their signal frames.
    pub pending_handlers: usize,
}

pub fn unwind(arch: Arch, space: &AddressSpace, registers: Registers, stack: &impl Memory) -> Unwound {
    let mut unwound = Unwound { frames: Vec::with_capacity(32), ..Unwound::default() };
    unwound.gap = walk(arch, space, registers, stack, &mut unwound).err();
    unwound
}

fn walk(
    arch: Arch,
    space: &AddressSpace,
    mut registers: Registers,
    stack: &impl Memory,
    Unwound { frames, watched, pending_handlers, .. }: &mut Unwound,
) -> Result<(), Gap> {
    let by_frame_pointer = std::cell::LazyCell::new(|| crate::code::by_frame_pointer(arch, 0));
    let mut is_interrupted = true;
    let mut recent: Option<&Placed> = None;
    while frames.len() < MOST_FRAMES {
        let (pc, sp) = (registers.pc, registers.get(arch.stack_pointer()).ok_or(Gap::RegisterUnknown)?);
        let inside = pc.wrapping_sub(u64::from(!is_interrupted));
        recent = recent.filter(|placed| placed.range.contains(&inside)).or_else(|| space.at(inside));
        let Some(placed) = recent else {
            if frames.is_empty() {
                let frame = Frame::Label(Label::UnknownCode);
                frames.push(NativeFrame { frame, pc, function: None, sp, cfa: sp, is_bytecode: false });
            }
            return Err(Gap::UnmappedCode);
        };
        let step = placed.code.step(pc.wrapping_sub(placed.bias), !is_interrupted);
        let may_be_bytecode = arch == Arch::X86_64 && placed.code.is_generated() && matches!(*step, Step::Stuck(_));
        let of_bytecode = may_be_bytecode.then(|| bytecode::rule(space, &registers, sp, stack)).flatten();
        let mut push = |address: u64, function: Option<u64>, cfa: u64| {
            frames.push(NativeFrame {
                frame: Frame::Native { module: placed.code.module(), address: address.wrapping_sub(placed.bias) },
                pc,
                function: function.map(|start| start.wrapping_add(placed.bias)),
                sp,
                cfa,
                is_bytecode: of_bytecode.is_some(),
            });
        };
        let rule = match &*step {
            Step::Unwind(rule) => rule,
            Step::AfterClone(rule) if registers.get(X86_RESULT) != Some(0) => rule,
            Step::Stuck(_) if let Some(rule) = &of_bytecode => rule,
            Step::Stuck(Gap::NoUnwindInfo) if space.trusts_frame_pointers => &*by_frame_pointer,
            Step::Stuck(_) if let Some(rule) = space.epilogues.rule_at(pc) => rule,
            Step::NotACaller => return Err(Gap::BadUnwindInfo),
            Step::Root | Step::AfterClone(_) => {
                push(pc, None, sp);
                return Ok(());
            }
            Step::Stuck(gap) => {
                push(inside, None, sp);
                return Err(*gap);
            }
        };
        let needs_pointer = matches!(rule.cfa, CfaRule::Offset { register, .. } if register == arch.frame_pointer());
        if needs_pointer && registers.get(arch.frame_pointer()).is_none() {
            registers.set(arch.frame_pointer(), frame_pointer::recover(space, placed, rule.function_start, sp, stack));
        }
        if space.watched.iter().any(|range| range.contains(&inside)) {
            watched.push((sp, registers));
        }
        let frame = rule::Frame { arch, registers: &registers, stack, is_interrupted };
        let cfa = frame.cfa(rule);
        push(
            if rule.is_signal_frame { pc } else { inside },
            matches!(*step, Step::Unwind(_)).then_some(rule.function_start),
            cfa.ok().filter(|_| !rule.is_signal_frame).unwrap_or(sp),
        );
        if let [handler, _] = frames[*pending_handlers..]
            && rule.is_signal_frame
            && handler.function == Some(handler.pc)
        {
            *pending_handlers = frames.len();
        }
        if rule.return_address == RegisterRule::Undefined {
            return Ok(());
        }
        let cfa = cfa?;
        // Only a signal may lead to another stack, and only an interrupted function may have no frame.
        if !rule.is_signal_frame && (cfa < sp || (cfa == sp && !is_interrupted)) {
            return Err(Gap::BadUnwindInfo);
        }
        registers = frame.caller(rule, cfa)?;
        if arch == Arch::Arm64 {
            registers.pc = space.without_signature(registers.pc);
        }
        if registers.pc == 0 {
            return Ok(());
        }
        is_interrupted = rule.is_signal_frame;
    }
    Err(Gap::TooDeep)
}
