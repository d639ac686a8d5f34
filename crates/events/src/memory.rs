//! Copies of a process's memory.

use scoville_vm::{Fault, Memory, ReadError};

/// The caller bounds `length`, since it usually comes from the process.
pub fn read_bytes(memory: &dyn Memory, address: u64, length: usize) -> Result<Vec<u8>, ReadError> {
    let mut bytes = vec![0; length];
    memory.read(address, &mut bytes)?;
    Ok(bytes)
}

fn not_copied(address: u64) -> ReadError {
    ReadError { address, fault: Fault::NotCopied }
}

/// A copy of one stretch of memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Region {
    pub fn get(&self, address: u64, length: usize) -> Option<&[u8]> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.bytes.get(offset..offset.checked_add(length)?)
    }
}

impl Memory for Region {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        buffer.copy_from_slice(self.get(address, buffer.len()).ok_or(not_copied(address))?);
        Ok(())
    }
}

/// A thread's stack at one moment.
#[derive(Clone, Debug, Default)]
pub struct StackCopy {
    pub current: Region,
    /// What lies above a part that was left out, and the stack that the thread came from: the one that a signal
    /// interrupted, or a goroutine's.
    pub further: Vec<Region>,
    /// The program counter and the return addresses that the kernel found by frame pointers, on whichever stack.
    pub chain: Vec<u64>,
    /// The frame pointer that a runtime saved when it borrowed this stack.
    pub saved_frame_pointer: Option<u64>,
    /// Why none of it could be copied.
    pub failure: Option<ReadError>,
}

impl StackCopy {
    pub fn of(current: Region) -> Self {
        Self { current, ..Self::default() }
    }

    fn get(&self, address: u64, length: usize) -> Option<&[u8]> {
        self.current.get(address, length).or_else(|| self.further.iter().find_map(|region| region.get(address, length)))
    }

    pub fn size(&self) -> usize {
        self.further.iter().chain([&self.current]).map(|region| region.bytes.len()).sum()
    }
}

impl Memory for StackCopy {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        buffer.copy_from_slice(self.get(address, buffer.len()).ok_or(not_copied(address))?);
        Ok(())
    }

    fn u64_at(&self, address: u64) -> Result<u64, ReadError> {
        let bytes = self.get(address, 8).and_then(<[u8]>::first_chunk).ok_or(not_copied(address))?;
        Ok(u64::from_le_bytes(*bytes))
    }
}
