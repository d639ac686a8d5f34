//! The x64 function table, whose codes describe each prologue, as the same rules that DWARF gives.

use super::{DWARF_NUMBERS, RSP};
use crate::{CfaRule, Image, RegisterRule, UnwindRule};
use scoville_events::{Arch, Region};
use std::ops::Range;

/// A header, 256 codes and a chained entry.
const LONGEST_INFO: u64 = 4 + 2 * 256 + 12;
const LONGEST_CHAIN: usize = 32;

/// A `RUNTIME_FUNCTION`.
#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    end: u64,
    info: u64,
}

impl Entry {
    fn parse(bytes: &[u8; 12], base: u64) -> Self {
        let field = |index: usize| base.wrapping_add(u32::from_le_bytes(bytes.as_chunks().0[index]).into());
        Self { start: field(0), end: field(1), info: field(2) }
    }
}

/// A copy, so that unwinding is safe from a file that changes under its mapping.
pub struct FunctionTable {
    base: u64,
    entries: Vec<Entry>,
    infos: Region,
}

/// A prologue, undone step by step. Places count from the register `anchor`.
pub(super) struct Undoing {
    pub anchor: u16,
    pub depth: i64,
    saved: Vec<(u16, i64)>,
    is_machine_frame: bool,
}

impl Undoing {
    pub fn new() -> Self {
        Self { anchor: RSP, depth: 0, saved: Vec::new(), is_machine_frame: false }
    }

    pub fn pop(&mut self, number: u16) {
        self.saved.push((number, self.depth));
        self.depth += 8;
    }

    pub fn into_rule(self, function_start: u64) -> UnwindRule {
        const RSI_AND_RDI: [u16; 2] = [4, 5];
        let offset = self.depth + 8;
        // Unlike Linux, Windows preserves these two across a call.
        let kept = RSI_AND_RDI.map(|number| (number, RegisterRule::Register(number)));
        let saved = self.saved.iter().map(|&(number, place)| (number, RegisterRule::SavedAt(place - offset)));
        UnwindRule {
            cfa: CfaRule::Offset { register: self.anchor, offset },
            return_address: RegisterRule::SavedAt(-8),
            registers: kept.into_iter().chain(saved).collect(),
            is_signal_frame: self.is_machine_frame,
            function_start,
        }
    }

    /// Undoes the codes of one `UNWIND_INFO` that had run by this offset in its function.
    fn undo(&mut self, header: [u8; 4], codes: &[u8], reached: u64) -> Option<()> {
        let (version, frame_register, frame_offset) = (header[0] & 7, header[3] & 15, i64::from(header[3] >> 4) * 16);
        let mut slots = codes.as_chunks::<2>().0.iter();
        // These places count from the bottom of the fixed frame, which a frame register may yet redefine.
        let (mut stores, mut bottom) = (Vec::new(), self.depth);
        while let Some(&[offset, code]) = slots.next() {
            let (operation, info) = (code & 15, code >> 4);
            let mut slot = || slots.next().map(|&slot| i64::from(u16::from_le_bytes(slot)));
            let operand = match (operation, info) {
                (1, 0) | (4 | 8, _) => slot()? * 8,
                (1 | 5 | 9, _) => slot()? | slot()? << 16,
                _ => 0,
            };
            let register = DWARF_NUMBERS[usize::from(info)];
            match operation {
                _ if u64::from(offset) > reached => {}
                0 => self.pop(register),
                1 => self.depth += operand,
                2 => self.depth += i64::from(info) * 8 + 8,
                3 => {
                    let shift = -frame_offset - self.depth;
                    self.saved.iter_mut().for_each(|(_, place)| *place += shift);
                    self.anchor = DWARF_NUMBERS[usize::from(frame_register)];
                    (self.depth, bottom) = (-frame_offset, -frame_offset);
                }
                4 | 5 => stores.push((register, operand)),
                // Where the epilogues are, and saved vector registers.
                6 if version == 2 => {}
                8 | 9 => {}
                10 => {
                    self.depth += i64::from(info & 1) * 8;
                    self.saved.push((RSP, self.depth + 24));
                    self.is_machine_frame = true;
                }
                _ => return None,
            }
        }
        self.saved.extend(stores.into_iter().map(|(register, offset)| (register, bottom + offset)));
        Some(())
    }
}

impl FunctionTable {
    pub fn of(image: &Image) -> Option<Self> {
        let base = super::base(image).filter(|_| image.arch == Arch::X86_64)?;
        let object::File::Pe64(file) = image.object()? else { return None };
        let directory = file.data_directory(object::pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)?;
        let bytes = directory.data(image.bytes(), &file.section_table()).ok()?;
        let mut entries: Vec<_> = bytes.as_chunks().0.iter().map(|bytes| Entry::parse(bytes, base)).collect();
        entries.retain(|entry| entry.start < entry.end);
        entries.sort_unstable_by_key(|entry| entry.start);
        let infos = || entries.iter().map(|entry| entry.info);
        let (start, last) = (infos().min()?, infos().max()?);
        let bytes = image.bytes_from(start)?;
        let length = (last - start + LONGEST_INFO).min(bytes.len() as u64) as usize;
        Some(Self { base, infos: Region { start, bytes: bytes[..length].to_vec() }, entries })
    }

    fn entry(&self, address: u64) -> Option<Entry> {
        let after = self.entries.partition_point(|entry| entry.start <= address);
        Some(self.entries[after.checked_sub(1)?]).filter(|entry| address < entry.end)
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|entry| entry.start..entry.end)
    }

    /// Holds anywhere but in an epilogue.
    pub fn rule_at(&self, address: u64) -> Option<UnwindRule> {
        const CHAINED: u8 = 4 << 3;
        let mut entry = self.entry(address)?;
        let mut reached = address - entry.start;
        let mut undoing = Undoing::new();
        for _ in 0..LONGEST_CHAIN {
            let header: [u8; 4] = self.infos.get(entry.info, 4)?.try_into().ok()?;
            let count = usize::from(header[2]);
            if !matches!(header[0] & 7, 1 | 2) {
                return None;
            }
            undoing.undo(header, &self.infos.get(entry.info, 4 + 2 * count)?[4..], reached)?;
            if header[0] & CHAINED == 0 {
                return Some(undoing.into_rule(entry.start));
            }
            let whole = self.infos.get(entry.info, 4 + 2 * count.next_multiple_of(2) + 12)?;
            (entry, reached) = (Entry::parse(whole.last_chunk()?, self.base), u64::MAX);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(infos: &[u8]) -> FunctionTable {
        let entries = vec![Entry { start: 0x100, end: 0x200, info: 0 }, Entry { start: 0x200, end: 0x300, info: 16 }];
        FunctionTable { base: 0, entries, infos: Region { start: 0, bytes: infos.to_vec() } }
    }

    #[test]
    fn a_prologue_is_undone_as_far_as_it_has_run_and_through_a_chain() {
        // push rbp; sub rsp, 64; lea rbp, [rsp + 32]. Then a chained part that stores rbx at 8.
        let primary = [1, 10, 3, 0x25, 10, 0x03, 5, 0x72, 1, 0x50, 0, 0, 0, 0, 0, 0];
        let chained = [0x21, 0, 2, 0x25, 0, 0x34, 1, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0];
        let table = table(&[&primary[..], &chained].concat());
        let cfa = |register, offset| CfaRule::Offset { register, offset };
        let found = [0x100, 0x101, 0x105, 0x150, 0x250].map(|address| table.rule_at(address).unwrap().cfa);
        assert_eq!(found, [cfa(7, 8), cfa(7, 16), cfa(7, 80), cfa(6, 48), cfa(6, 48)]);
        let saved = [(3, RegisterRule::SavedAt(-72)), (6, RegisterRule::SavedAt(-16))];
        assert_eq!(table.rule_at(0x250).unwrap().registers[2..], saved);
    }

    proptest::proptest! {
        #[test]
        fn any_codes_give_a_rule_for_their_function_or_none(codes: [u8; 24], count in 0..14u8) {
            let rule = table(&[&[1, 0, count, 0], &codes[..]].concat()).rule_at(0x1ff);
            assert!(rule.is_none_or(|rule| rule.function_start == 0x100));
        }
    }
}
