//! A stopped thread's registers on arm64.

use super::{Context, transfer};
use crate::linux::memory::ProcessMemory;
use scoville_events::{Memory, Registers};

impl Context {
    pub fn registers(&self) -> Registers {
        Registers::in_order(self.raw.pc, self.raw.regs.into_iter().chain([self.raw.sp]))
    }

    pub fn thread_pointer(&self) -> Option<u64> {
        const NT_ARM_TLS: i32 = 0x401;
        let mut pointer = 0u64;
        // SAFETY: Any bytes are a valid integer.
        unsafe { transfer(libc::PTRACE_GETREGSET, self.tid, NT_ARM_TLS, &mut pointer) }.then_some(pointer)
    }

    /// The number and result of the system call that the thread is leaving.
    ///
    /// By the time of a stop this kernel has forgotten the call, and has moved one that it will make
    /// again back to its instruction. So the code tells.
    pub fn call(&self) -> Option<(i64, i64)> {
        const SVC_0: u32 = 0xd400_0001;
        const ERESTARTSYS: i64 = 512;
        let around = ProcessMemory(self.tid).u64_at(self.raw.pc.checked_sub(4)?).ok()?;
        let number = self.raw.regs[8] as i64;
        match [around as u32, (around >> 32) as u32] {
            [SVC_0, _] => Some((number, self.raw.regs[0] as i64)),
            [_, SVC_0] => Some((number, -ERESTARTSYS)),
            _ => None,
        }
    }

    /// The call's result has replaced its first argument.
    pub fn arguments(&self) -> Option<[u64; 6]> {
        None
    }

    /// Without its first argument, a call can be neither finished nor made again.
    pub fn set_result(&mut self, _: i64) {}
}
