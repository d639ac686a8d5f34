//! Which code lies where in one process, at the moment that the event stream has reached.

use crate::{BytecodeJit, Code};
use scoville_binary::Epilogues;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone)]
pub struct Placed {
    pub range: Range<u64>,
    /// A run-time address less this is the module's own.
    pub bias: u64,
    pub code: Rc<Code>,
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    by_start: BTreeMap<u64, Placed>,
    /// Whether code without unwind tables is known to keep frame pointers, as some JITs' does.
    pub trusts_frame_pointers: bool,
    /// The code whose frames keep their registers in an [`crate::Unwound`].
    pub watched: Vec<Range<u64>>,
    pub bytecode_jits: Vec<Rc<dyn BytecodeJit>>,
    /// The ways out of generated code that nothing describes.
    pub(crate) epilogues: Epilogues,
}

impl AddressSpace {
    /// Places code, replacing whatever it overlaps.
    pub fn map(&mut self, range: Range<u64>, bias: u64, code: Rc<Code>) {
        if !range.is_empty() {
            self.unmap(&range);
            self.by_start.insert(range.start, Placed { range, bias, code });
        }
    }

    pub fn unmap(&mut self, range: &Range<u64>) {
        if range.is_empty() {
            return;
        }
        self.epilogues.forget(range);
        let overlapped = self.by_start.range(..range.end).rev().take_while(|(_, old)| old.range.end > range.start);
        for old in overlapped.map(|(_, old)| old.clone()).collect::<Vec<_>>() {
            self.by_start.remove(&old.range.start);
            for rest in
                [old.range.start..range.start, range.end..old.range.end].into_iter().filter(|rest| !rest.is_empty())
            {
                self.by_start.insert(rest.start, Placed { range: rest, ..old.clone() });
            }
        }
    }

    pub fn replace(&mut self, old: &Rc<Code>, new: &Rc<Code>) {
        self.by_start
            .values_mut()
            .filter(|placed| Rc::ptr_eq(&placed.code, old))
            .for_each(|placed| placed.code = new.clone());
    }

    pub fn codes(&self) -> impl Iterator<Item = &Rc<Code>> {
        self.by_start.values().map(|placed| &placed.code)
    }

    /// Clears the bits above every address in use, where arm64 keeps the signature of a return address.
    pub fn without_signature(&self, address: u64) -> u64 {
        let highest = self.by_start.last_key_value().map_or(u64::MAX, |(_, placed)| placed.range.end - 1);
        address & u64::MAX >> (highest | 1).leading_zeros()
    }

    pub fn at(&self, address: u64) -> Option<&Placed> {
        self.by_start
            .range(..=address)
            .next_back()
            .map(|(_, placed)| placed)
            .filter(|placed| address < placed.range.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_replaces_only_what_it_overlaps() {
        let mut space = AddressSpace::default();
        space.map(100..400, 0, Rc::new(Code::opaque(1)));
        space.map(200..300, 0, Rc::new(Code::opaque(2)));
        let modules = [99, 199, 200, 299, 300, 400].map(|address| space.at(address).map(|placed| placed.code.module()));
        assert_eq!(modules, [None, Some(1), Some(2), Some(2), Some(1), None]);
    }
}
