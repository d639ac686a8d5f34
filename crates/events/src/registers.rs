//! General registers, numbered as DWARF numbers them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Arm64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    pub const fn stack_pointer(self) -> u16 {
        match self {
            Self::X86_64 => 7,
            Self::Arm64 => 31,
        }
    }

    pub const fn frame_pointer(self) -> u16 {
        match self {
            Self::X86_64 => 6,
            Self::Arm64 => 29,
        }
    }

    /// The registers that a call preserves, as a bit for each.
    pub const fn callee_saved(self) -> u32 {
        match self {
            Self::X86_64 => 1 << 3 | 1 << 6 | 0xf << 12,
            Self::Arm64 => 0x7ff << 19,
        }
    }
}

/// The registers of one frame. Any but the program counter may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    values: [u64; 32],
    known: u32,
}

impl Registers {
    pub fn at(pc: u64) -> Self {
        Self { pc, ..Self::default() }
    }

    /// From the values of registers 0, 1, 2 and so on.
    pub fn in_order(pc: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let mut registers = Self::at(pc);
        for (number, value) in (0..).zip(values) {
            registers.set(number, Some(value));
        }
        registers
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    /// Registers beyond the general ones play no part in unwinding, and are ignored.
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }

    /// Forgets every register whose bit is not in `mask`.
    pub fn retain(&mut self, mask: u32) {
        self.known &= mask;
    }
}
