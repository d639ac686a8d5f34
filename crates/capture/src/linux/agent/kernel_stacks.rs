//! Gives the agent's samples of time in the kernel the kernel's own stacks, where perf has them.
//!
//! The agent's sample comes as the thread returns to user code, and has the script frames. perf's samples come from
//! inside the kernel, and have its functions. They belong together if they show the same user registers.

use scoville_events::{Arch, Event, EventKind, Registers, Sample, Snapshot};

const MOST_KEPT: usize = 4096;
/// One sample of the agent's is split into at most this many.
const MOST_PARTS: usize = 16;

/// perf's samples of one thread since the agent's last.
#[derive(Default)]
pub struct KernelStacks(Vec<(Registers, Vec<u64>)>);

/// The kernel changes the register of a call's result, and a loop of page faults changes its counters.
fn is_same_call(before: &Registers, after: &Registers) -> bool {
    /// RDX, RSI and RDI; or X1 and X2.
    const ARGUMENTS: u32 = if cfg!(target_arch = "aarch64") { 0b110 } else { 0b11_0010 };
    /// `syscall` leaves its return address in RCX.
    const RCX: u16 = 2;
    let is_fault = Arch::HOST == Arch::X86_64 && after.get(RCX) != Some(after.pc);
    let compared = Arch::HOST.callee_saved() | 1 << Arch::HOST.stack_pointer() | if is_fault { 0 } else { ARGUMENTS };
    before.pc == after.pc
        && (0..32).filter(|number| compared >> number & 1 == 1).all(|number| before.get(number) == after.get(number))
}

impl KernelStacks {
    pub fn keep(&mut self, snapshot: &Snapshot) {
        if let Some((registers, _)) = snapshot.copy().filter(|_| self.0.len() < MOST_KEPT) {
            self.0.push((*registers, snapshot.kernel.clone()));
        }
    }

    /// Shares the weight of an agent's sample among the stacks that belong to it. All parts but the first go to `out`.
    pub fn share(&mut self, sample: &mut Sample, (time_ns, pid, tid): (u64, u32, u32), out: &mut Vec<Event>) {
        let mut stacks = std::mem::take(&mut self.0);
        let Some((registers, _)) = sample.snapshot.copy().filter(|_| sample.snapshot.is_in_kernel) else { return };
        stacks.retain(|(before, _)| is_same_call(before, registers));
        let step = stacks.len().div_ceil(MOST_PARTS).max(1);
        let mut chosen = stacks.into_iter().step_by(step).map(|(_, stack)| stack);
        let weight = sample.weight / chosen.len().max(1) as u64;
        let Some(first) = chosen.next() else { return };
        for kernel in chosen {
            sample.weight -= weight;
            out.push(Event::new(
                time_ns,
                pid,
                tid,
                EventKind::cpu_sample(weight, Snapshot { kernel, ..sample.snapshot.clone() }),
            ));
        }
        sample.snapshot.kernel = first;
    }
}
