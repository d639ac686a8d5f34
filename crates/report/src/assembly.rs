//! The jumps and the hot loops of a listing. Instructions go by their index in it.

use rustc_hash::FxHashMap;
use scoville_profile::{Frame, Listing, Profile};
use std::collections::BTreeSet;

pub struct Flow {
    /// Where each instruction jumps to, if that is in the listing.
    pub targets: Vec<Option<usize>>,
    /// The instructions of each loop that had a real share of the time.
    pub loops: BTreeSet<Vec<usize>>,
}

/// A direct jump ends in its target, on x86-64 and on arm64.
fn target_of(text: &str) -> Option<u64> {
    let mnemonic = text.trim_start_matches("bnd ").split(' ').next()?;
    let is_jump =
        mnemonic == "b" || ["j", "loop", "b.", "cbz", "cbnz", "tbz", "tbnz"].iter().any(|it| mnemonic.starts_with(it));
    let operand = text.split(" <").next()?.rsplit(' ').next()?;
    u64::from_str_radix(operand.strip_prefix("0x")?, 16).ok().filter(|_| is_jump)
}

impl Flow {
    pub fn of(profile: &Profile, listing: &Listing) -> Self {
        let indices: FxHashMap<u64, usize> = listing.instructions.iter().map(|one| one.address).zip(0..).collect();
        let (index_of, listed) = (|address: &u64| indices.get(address).copied(), listing.module_in(&profile.names));
        let mut loops = BTreeSet::new();
        for (named, frame) in profile.names.frames.iter().zip(&profile.frames) {
            if let Some(hot_loop) = named.hot.as_ref().and_then(|hot| hot.in_loop.as_ref())
                && matches!(frame, Frame::Native { module, address } if Some(*module) == listed && index_of(address).is_some())
            {
                loops.insert(hot_loop.addresses.iter().filter_map(index_of).collect());
            }
        }
        Self { targets: listing.instructions.iter().map(|one| index_of(&target_of(&one.text)?)).collect(), loops }
    }
}

#[cfg(test)]
mod tests {
    use super::target_of;

    #[test]
    fn only_a_direct_jump_has_a_target() {
        for text in ["jne 0x1a0", "jmp 0x1a0 <run>", "b.ne 0x1a0", "tbz w0, #0x3, 0x1a0", "b 0x1a0"] {
            assert_eq!(target_of(text), Some(0x1a0), "{text}");
        }
        for text in ["call 0x1a0", "bl 0x1a0", "jmp qword ptr [0x1a0]", "mov eax, 0x1a0", "jmp rax", ""] {
            assert_eq!(target_of(text), None, "{text}");
        }
    }
}
