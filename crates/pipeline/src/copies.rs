//! Code that a program has replaced by an anonymous copy at the same address, as it does to put it on huge pages.

use scoville_events::{Memory, read_bytes};
use scoville_unwind::{AddressSpace, Code};
use std::ops::Range;
use std::rc::Rc;

const COMPARED_BYTES: u64 = 4096;

#[derive(Clone, Default)]
pub struct Copies {
    /// Each binary that the process has mapped, with its bias.
    binaries: Vec<(Rc<Code>, u64)>,
    /// Anonymous code that lies where a binary's belongs, and has not been compared with it yet.
    candidates: Vec<(Range<u64>, Rc<Code>, u64)>,
}

impl Copies {
    pub fn add_binary(&mut self, code: &Rc<Code>, bias: u64) {
        if !self.binaries.iter().any(|(known, its_bias)| Rc::ptr_eq(known, code) && *its_bias == bias) {
            self.binaries.push((code.clone(), bias));
        }
    }

    pub fn codes(&self) -> impl Iterator<Item = &Rc<Code>> {
        self.binaries.iter().map(|(code, _)| code)
    }

    pub fn add_anonymous(&mut self, range: &Range<u64>) {
        for (code, bias) in &self.binaries {
            for own in code.image().into_iter().flat_map(|image| image.code_ranges()) {
                let shared = own.start.wrapping_add(*bias).max(range.start)..own.end.wrapping_add(*bias).min(range.end);
                if !shared.is_empty() {
                    self.candidates.push((shared, code.clone(), *bias));
                }
            }
        }
    }

    /// Gives these addresses their binary back, where they hold its very bytes. Returns whether it did.
    pub fn restore(&mut self, addresses: &[u64], space: &mut AddressSpace, memory: &dyn Memory) -> bool {
        let mut has_restored = false;
        for &address in addresses {
            for (range, code, bias) in self.candidates.extract_if(.., |(range, ..)| range.contains(&address)) {
                let start = range.start.max(address - address % COMPARED_BYTES);
                let length = (range.end - start).min(COMPARED_BYTES) as usize;
                let in_file =
                    code.tables().and_then(|(image, _)| image.bytes_from(start.wrapping_sub(bias))?.get(..length));
                if read_bytes(memory, start, length).is_ok_and(|copy| in_file == Some(&copy)) {
                    space.map(range, bias, code);
                    has_restored = true;
                }
            }
        }
        has_restored
    }
}
