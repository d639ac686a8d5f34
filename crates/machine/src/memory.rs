//! Reading a process's memory, live or copied.

/// A live process, a copied stack, or a recorded fixture. Every supported target is little-endian.
pub trait Memory {
    /// Fills the whole buffer, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    fn u64_at(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    fn u32_at(&self, address: u64) -> Option<u32> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes).map(|()| u32::from_le_bytes(bytes))
    }

    fn u8_at(&self, address: u64) -> Option<u8> {
        let mut bytes = [0];
        self.read(address, &mut bytes).map(|()| bytes[0])
    }

    /// The caller bounds `length`, since it usually comes from the process.
    fn bytes_at(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).map(|()| bytes)
    }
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
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.get(address, buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
    }
}

/// A thread's stack at one moment.
#[derive(Clone, Debug, Default)]
pub struct StackCopy {
    pub current: Region,
    /// What lies above a part that was left out, and the stack that a signal interrupted when its handler runs on another.
    pub further: Vec<Region>,
}

impl StackCopy {
    fn get(&self, address: u64, length: usize) -> Option<&[u8]> {
        self.current.get(address, length).or_else(|| self.further.iter().find_map(|region| region.get(address, length)))
    }

    pub fn size(&self) -> usize {
        self.further.iter().chain([&self.current]).map(|region| region.bytes.len()).sum()
    }
}

impl Memory for StackCopy {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.get(address, buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
    }

    fn u64_at(&self, address: u64) -> Option<u64> {
        self.get(address, 8)?.try_into().ok().map(u64::from_le_bytes)
    }
}
