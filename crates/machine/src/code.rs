//! The instructions of one binary, at its own addresses.

use crate::op::{Op, Step};
use crate::{arm64, x86};
use scoville_events::Arch;

#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub arch: Arch,
    /// The bytes from an address on.
    pub bytes_from: &'a dyn Fn(u64) -> Option<&'a [u8]>,
}

impl Code<'_> {
    pub fn op_at(&self, address: u64) -> Option<Op> {
        let bytes = (self.bytes_from)(address)?;
        match self.arch {
            Arch::X86_64 => x86::decode(bytes, address),
            Arch::Arm64 => arm64::decode(bytes, address),
        }
    }

    /// This costs far less than [`Code::op_at`].
    pub(crate) fn step_at(&self, address: u64) -> Option<Step> {
        steps(self.arch, (self.bytes_from)(address)?, address).next()
    }
}

pub fn steps(arch: Arch, bytes: &[u8], address: u64) -> impl Iterator<Item = Step> {
    let [of_x86, of_arm64] = if arch == Arch::X86_64 { [bytes, &[]] } else { [&[], bytes] };
    x86::steps(of_x86, address).chain(arm64::steps(of_arm64, address))
}
