//! Reading a process's memory, live or copied. Every supported target is little-endian.

use core::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing readable is at that address.
    Unmapped,
    /// The address lies outside the copy that was made.
    NotCopied,
    /// The copy was cut short before it came to that address.
    PastTheCopy,
    /// The object that was there at the sample has been freed.
    Replaced,
    Exited,
    /// The system refused the read, with this error number.
    Refused(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadError {
    pub address: u64,
    pub fault: Fault,
}

impl fmt::Display for ReadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cannot read address {:#x}: ", self.address)?;
        match self.fault {
            Fault::Unmapped => write!(out, "it is not mapped"),
            Fault::NotCopied => write!(out, "it was not copied"),
            Fault::PastTheCopy => write!(out, "the copy ended before it"),
            Fault::Replaced => write!(out, "it has been reused since the sample"),
            Fault::Exited => write!(out, "the thread has exited"),
            Fault::Refused(number) => write!(out, "the system refused (os error {number})"),
        }
    }
}

impl core::error::Error for ReadError {}

/// A live process, a copied stack, or a recorded fixture.
pub trait Memory {
    /// Fills the whole buffer, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError>;

    fn u64_at(&self, address: u64) -> Result<u64, ReadError> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn u32_at(&self, address: u64) -> Result<u32, ReadError> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    fn u8_at(&self, address: u64) -> Result<u8, ReadError> {
        let mut bytes = [0];
        self.read(address, &mut bytes)?;
        Ok(bytes[0])
    }

    /// A 64-bit field of a structure. An address from the process may be anything, so the sum may wrap.
    fn field(&self, structure: u64, offset: u64) -> Result<u64, ReadError> {
        self.u64_at(structure.wrapping_add(offset))
    }

    fn u32_field(&self, structure: u64, offset: u64) -> Result<u32, ReadError> {
        self.u32_at(structure.wrapping_add(offset))
    }
}

/// Where a walk reads what changes as a thread runs, such as frames, and what lasts, such as code objects.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub moving: &'a dyn Memory,
    pub lasting: &'a dyn Memory,
}

impl<'a> Split<'a> {
    /// For a thread that is not running.
    pub fn none(memory: &'a dyn Memory) -> Self {
        Self { moving: memory, lasting: memory }
    }
}

/// A 64-bit field of a structure that was read whole. A field past its end reads as 0.
pub(crate) fn field_in(structure: &[u8], offset: u64) -> u64 {
    let bytes = structure.get(offset as usize..).and_then(|rest| rest.first_chunk());
    bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

/// The start of a structure, read at once. That is far cheaper than a read for each field.
pub(crate) struct Head<const ROOM: usize>([u8; ROOM]);

impl<const ROOM: usize> Head<ROOM> {
    /// A field past `length`, or past the room, reads as 0.
    #[inline]
    pub fn read(memory: &dyn Memory, address: u64, length: u64) -> Result<Self, ReadError> {
        let mut bytes = [0; ROOM];
        memory.read(address, &mut bytes[..length.min(ROOM as u64) as usize])?;
        Ok(Self(bytes))
    }

    pub fn field(&self, offset: u64) -> u64 {
        field_in(&self.0, offset)
    }
}
