//! Hashes what identifies a code object, since its address is used again once it is freed.

use crate::{Memory, ReadError, Span};

#[derive(Clone, Copy, Default)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn add(&mut self, word: u64) {
        // Folding the product's two halves lets every bit of the word reach every bit of the hash.
        const ODD_CONSTANTS: [u64; 2] = [0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15];
        let product = u128::from(self.0 ^ word ^ ODD_CONSTANTS[0]) * u128::from(ODD_CONSTANTS[1]);
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    pub fn add_bytes(&mut self, memory: &dyn Memory, span: Span) -> Result<(), ReadError> {
        const CHUNK: usize = 128;
        self.add(span.length);
        for offset in (0..span.length).step_by(CHUNK) {
            let mut bytes = [0; CHUNK];
            let length = CHUNK.min((span.length - offset) as usize);
            memory.read(span.address.wrapping_add(offset), &mut bytes[..length])?;
            for &word in bytes[..length.next_multiple_of(8)].as_chunks().0 {
                self.add(u64::from_le_bytes(word));
            }
        }
        Ok(())
    }
}

/// What one walk has learnt of the code objects that it met last, so that recursion hashes each once.
#[derive(Default)]
pub struct Recent<T>([(u64, T); 32]);

impl<T: Copy> Recent<T> {
    pub fn get_or_read<E>(&mut self, code: u64, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let mut hash = Fingerprint::default();
        hash.add(code);
        let slot = &mut self.0[hash.0 as usize % 32];
        if slot.0 != code || code == 0 {
            *slot = (code, read()?);
        }
        Ok(slot.1)
    }
}
