//! Unwind rules for arm64's vDSO, which kernels build without tables. They are worked out from its code.

use crate::disassemble::arm64::{direct_target, is_call, signed_field};
use crate::{CfaRule, Image, RegisterRule, UnwindRule};
use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use scoville_events::Arch;

/// `mov x8, #__NR_rt_sigreturn; svc #0`, to which a signal handler returns.
const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// In `struct rt_sigframe`: past the `siginfo`, the head of the `ucontext` and the fault address.
const SIGNAL_REGISTERS: i64 = 128 + 176 + 8;
const SP: u16 = 31;
const LINK: u16 = 30;

/// A function's frame before one instruction.
#[derive(Clone, Default)]
struct Frame {
    function_start: u64,
    size: i64,
    /// Each register with its offset from the caller's stack pointer.
    saved: Vec<(u16, i64)>,
}

impl Frame {
    /// `None` for a change of the stack pointer that this does not understand.
    fn after(mut self, word: u32) -> Option<Self> {
        let register = |lowest: u32| (word >> lowest & 31) as u16;
        let (is_from_sp, is_load) = (register(5) == SP, word >> 22 & 1 == 1);
        let is_pair = word & 0xfe00_0000 == 0xa800_0000;
        // The offset, and whether it moves the stack pointer after (1) or before (3) the access.
        let (offset, indexing) = match word {
            // ADD or SUB of a constant.
            _ if word & 0xbf80_001f == 0x9100_001f && is_from_sp => {
                let amount = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
                self.size += if word >> 30 & 1 == 1 { amount } else { -amount };
                return Some(self);
            }
            _ if word & 0xbf80_001f == 0x9100_001f || word & 0xbfe0_001f == 0x8b20_001f => return None,
            _ if !is_from_sp => return Some(self),
            _ if is_pair => (8 * signed_field(word, 15, 7), word >> 23 & 3),
            // STR or LDR.
            _ if word & 0xffa0_0000 == 0xf800_0000 => (signed_field(word, 12, 9), word >> 10 & 3),
            _ if word & 0xff80_0000 == 0xf900_0000 => (8 * i64::from(word >> 10 & 0xfff), 0),
            _ => return Some(self),
        };
        let place = if indexing == 1 { 0 } else { offset } - self.size;
        for slot in [(register(0), place), (register(10), place + 8)].into_iter().take(1 + usize::from(is_pair)) {
            if is_load {
                self.saved.retain(|&saved| saved != slot);
            } else if (19..=LINK).contains(&slot.0) && self.saved.iter().all(|saved| saved.0 != slot.0) {
                self.saved.push(slot);
            }
        }
        self.size -= if indexing & 1 == 1 { offset } else { 0 };
        Some(self)
    }
}

pub struct Arm64Vdso {
    sigreturn: Option<u64>,
    frames: FxHashMap<u64, Frame>,
}

impl Arm64Vdso {
    pub fn of(image: &Image) -> Option<Self> {
        (image.arch == Arch::Arm64).then(|| image.exported("__kernel_clock_gettime"))??;
        let (file, code) = (image.object()?, image.bytes_from(0)?);
        let functions = file.dynamic_symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let sigreturn = memchr::memmem::find(code, &SIGRETURN).map(|offset| offset as u64);
        Some(Self { sigreturn, frames: follow(code, functions.map(|symbol| symbol.address()).collect()) })
    }

    pub fn rule_at(&self, address: u64) -> Option<UnwindRule> {
        // A return address is looked up one byte early.
        if let Some(stub) = self.sigreturn.filter(|stub| (stub.saturating_sub(1)..stub + 8).contains(&address)) {
            let saved = |number: u16| RegisterRule::SavedAt(SIGNAL_REGISTERS + 8 * i64::from(number));
            return Some(UnwindRule {
                cfa: CfaRule::Offset { register: SP, offset: 0 },
                return_address: saved(32),
                registers: (0..32).map(|number| (number, saved(number))).collect(),
                is_signal_frame: true,
                function_start: stub,
            });
        }
        let frame = self.frames.get(&(address & !3))?;
        let saved = || frame.saved.iter().map(|&(number, place)| (number, RegisterRule::SavedAt(place)));
        Some(UnwindRule {
            cfa: CfaRule::Offset { register: SP, offset: frame.size },
            return_address: saved().find(|saved| saved.0 == LINK).map_or(RegisterRule::Register(LINK), |saved| saved.1),
            registers: saved().filter(|saved| saved.0 != LINK).collect(),
            is_signal_frame: false,
            function_start: frame.function_start,
        })
    }
}

/// The frame at each instruction that can be reached from these functions.
fn follow(code: &[u8], functions: Vec<u64>) -> FxHashMap<u64, Frame> {
    let entry = |start| (start, Frame { function_start: start, ..Frame::default() });
    let (mut frames, mut paths) = (FxHashMap::default(), Vec::from_iter(functions.into_iter().map(entry)));
    while let Some((address, frame)) = paths.pop() {
        let bytes = code.get(address as usize..).and_then(<[u8]>::first_chunk);
        let Some(word) = bytes.map(|&bytes| u32::from_le_bytes(bytes)).filter(|_| !frames.contains_key(&address))
        else {
            continue;
        };
        frames.insert(address, frame.clone());
        let Some(frame) = frame.after(word) else { continue };
        let target = direct_target(address, word);
        paths.extend(target.map(|target| if is_call(word) { entry(target) } else { (target, frame.clone()) }));
        // B; BR and RET; BRK.
        let leaves = word >> 26 == 0b101 || (word >> 25 == 0x6b && !is_call(word)) || word >> 21 == 0x6a1;
        paths.extend((!leaves).then_some((address + 4, frame)));
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_follows_branches_past_a_return() {
        // stp x29, x30, [sp, #-32]!; cbz x0, 16; ldp x29, x30, [sp], #32; ret; str x19, [sp, #16]; b 8
        let words = [0xa9be_7bfd_u32, 0xb400_0060, 0xa8c2_7bfd, 0xd65f_03c0, 0xf900_0bf3, 0x17ff_fffd];
        let frames = follow(&words.map(u32::to_le_bytes).concat(), vec![0]);
        assert_eq!([0, 4, 8, 12, 16, 20].map(|address| frames[&address].size), [0, 32, 32, 0, 32, 32]);
        assert_eq!((&frames[&20].saved, frames[&12].saved.len()), (&vec![(29, -32), (30, -24), (19, -16)], 0));
    }
}
