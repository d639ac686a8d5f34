//! Remembers answers for the length of one inspection. Any longer, and an address could be another object's.

use crate::fingerprint::Fingerprint;
use core::cell::Cell;

/// A hash table that forgets an entry when it has no room.
pub struct Memo<T, const SLOTS: usize>([Cell<Option<(u64, T)>>; SLOTS]);

impl<T: Copy, const SLOTS: usize> Memo<T, SLOTS> {
    pub fn new() -> Self {
        Self([const { Cell::new(None) }; SLOTS])
    }

    pub fn get_or_read<E>(&self, key: u64, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let mut hash = Fingerprint::default();
        hash.add(key);
        let home = hash.0 as usize % SLOTS;
        let mut slot = &self.0[home];
        // Trying every slot costs less than the reads of two keys that keep pushing each other out.
        for probe in 0..SLOTS {
            let candidate = &self.0[(home + probe) % SLOTS];
            match candidate.get() {
                Some((known, value)) if known == key => return Ok(value),
                Some(_) => {}
                None => {
                    slot = candidate;
                    break;
                }
            }
        }
        let value = read()?;
        slot.set(Some((key, value)));
        Ok(value)
    }
}
