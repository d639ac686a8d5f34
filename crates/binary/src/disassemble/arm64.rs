//! arm64 code. Control flow is read from the bit patterns, which are few and fixed.

use super::Instruction;
use std::ops::Range;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

const LANDING_PAD: u32 = 0xd503_245f;

/// Each instruction with its address.
fn words(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u32)> {
    let words = code.as_chunks::<4>().0.iter().zip(0..);
    words.map(move |(bytes, index)| (address.wrapping_add(4 * index), u32::from_le_bytes(*bytes)))
}

pub fn signed_field(word: u32, lowest: u32, width: u32) -> i64 {
    i64::from((word << (32 - lowest - width)) as i32 >> (32 - width))
}

pub fn is_call(word: u32) -> bool {
    // BL; BLR; and BLRAA with its kin, which check a signature.
    word >> 26 == 0b10_0101 || word & 0xffff_fc1f == 0xd63f_0000 || word & 0xfeff_f800 == 0xd63f_0800
}

pub fn direct_target(address: u64, word: u32) -> Option<u64> {
    let instructions = match word {
        // B and BL.
        _ if word & 0x7c00_0000 == 0x1400_0000 => signed_field(word, 0, 26),
        // B.cond, CBZ and CBNZ.
        _ if word >> 24 == 0x54 || word & 0x7e00_0000 == 0x3400_0000 => signed_field(word, 5, 19),
        // TBZ and TBNZ.
        _ if word & 0x7e00_0000 == 0x3600_0000 => signed_field(word, 5, 14),
        _ => return None,
    };
    Some(address.wrapping_add_signed(4 * instructions))
}

pub fn instructions(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    words(code, address).map(|(address, word)| {
        let decoded = InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes()));
        let mut text = decoded.map_or_else(|_| format!(".inst {word:#010x}"), |instruction| instruction.to_string());
        let target = direct_target(address, word);
        if let Some((target, relative)) = target.zip(text.find('$')) {
            text.replace_range(relative.., &format!("{target:#x}"));
        }
        Instruction { range: address..address.saturating_add(4), text, target }
    })
}

pub fn loops(code: &[u8], start: u64) -> Vec<Range<u64>> {
    let backward = |(address, word)| {
        let target = direct_target(address, word).filter(|target| (start..=address).contains(target))?;
        Some(target..address.saturating_add(4))
    };
    words(code, start).filter(|&(_, word)| !is_call(word)).filter_map(backward).collect()
}

pub fn sole_jump(code: &[u8], address: u64) -> Option<u64> {
    let (address, word) = words(code, address).find(|&(_, word)| word != LANDING_PAD)?;
    direct_target(address, word).filter(|_| word >> 26 == 0b101)
}

/// A linker's stub is `adrp x16, page; ldr x17, [x16, offset]; add x16, ...; br x17`.
pub fn indirect_jumps(code: &[u8], address: u64) -> Vec<(Range<u64>, u64)> {
    const BR_X17: u32 = 0xd61f_0220;
    /// The lazy binder begins like a stub, after this push.
    const PUSH: u32 = 0xa9bf_7bf0;
    let words: Vec<_> = words(code, address).collect();
    let stub = |index: usize| {
        let [(address, page), (_, load), rest @ ..] = &words[index..] else { return None };
        let before = index.checked_sub(1).map(|index| words[index].1);
        if page & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 || before == Some(PUSH) {
            return None;
        }
        let (jump, _) = rest.iter().take(3).find(|&&(_, word)| word == BR_X17)?;
        let pages = signed_field(*page, 5, 19) << 2 | i64::from(page >> 29 & 3);
        let slot = (address & !0xfff).wrapping_add_signed((pages << 12) + i64::from(load >> 10 & 0xfff) * 8);
        Some((address.wrapping_sub(if before == Some(LANDING_PAD) { 4 } else { 0 })..jump.saturating_add(4), slot))
    };
    (0..words.len()).filter_map(stub).collect()
}

pub fn ends_with_call(code: &[u8]) -> bool {
    code.last_chunk().is_some_and(|&bytes| is_call(u32::from_le_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_branch_shows_its_target_and_a_backward_one_is_a_loop() {
        let count_down = code(&[0xd503_201f, 0xf100_0400, 0x54ff_ffe1, 0x97ff_fffd]);
        let texts: Vec<_> = instructions(&count_down, 0x1000).map(|one| one.text).collect();
        assert_eq!(texts, ["nop", "subs x0, x0, #0x1", "b.ne 0x1004", "bl 0x1000"]);
        assert_eq!(loops(&count_down, 0x1000), vec![0x1004..0x100c]);
    }

    #[test]
    fn only_a_call_precedes_a_return_address() {
        let [bl, blr, blraa, b, br, ret] =
            [0x9400_0001, 0xd63f_0020, 0xd73f_0822, 0x1400_0001, 0xd61f_0020, 0xd65f_03c0];
        assert!([bl, blr, blraa].iter().all(|&word| ends_with_call(&code(&[ret, word]))));
        assert!([b, br, ret].iter().all(|&word| !ends_with_call(&code(&[bl, word]))));
    }

    #[test]
    fn a_stub_names_its_slot() {
        let stub = code(&[0x9000_0110, 0xf940_0611, 0x9100_2210, 0xd61f_0220]);
        assert_eq!(indirect_jumps(&stub, 0x600), vec![(0x600..0x610, 0x20008)]);
    }

    proptest::proptest! {
        #[test]
        fn any_word_reads_as_one_instruction(words: [u32; 32], address: u64) {
            assert_eq!(instructions(&code(&words), address).count(), words.len());
        }
    }
}
