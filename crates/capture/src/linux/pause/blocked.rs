//! Copies a blocked thread's stack and script frames. It is not stopped, or even traced.

use super::{Pauser, stack::StackPlan};
use crate::Snapshot;
use crate::linux::memory::ProcessMemory;
use crate::linux::raw::Raw;
use crate::linux::sys;
use scoville_machine::{Arch, Memory, Region, Registers, StoppedThread};

/// On x86-64, a thread's control block lies above its stack and begins with two pointers to itself.
fn thread_pointer_in(stack: &Region) -> Option<u64> {
    let addresses = (stack.start.next_multiple_of(64)..stack.start + stack.bytes.len() as u64).step_by(64);
    addresses
        .into_iter()
        .find(|&address| stack.u64_at(address) == Some(address) && stack.u64_at(address + 16) == Some(address))
}

impl Pauser {
    pub fn look_at_blocked(&mut self, pid: u32, tid: u32, registers: Registers, out: &mut Vec<Raw>) -> Snapshot {
        let memory = ProcessMemory(tid);
        let (sp, mut plan) = (registers.get(Arch::HOST.stack_pointer()).unwrap_or(0), StackPlan::generous(pid, tid));
        let mut thread_pointer = self.thread_pointers.get(&tid).copied();
        let mut stack = plan.copy(memory, sp, thread_pointer);
        // Ruby, for one, keeps a megabyte of its own between a thread's frames and the top of its stack.
        while thread_pointer.is_none() && pid != tid {
            thread_pointer = thread_pointer_in(&stack.current);
            if thread_pointer.is_some() || !plan.grow_beyond(stack.current.bytes.len()) {
                break;
            }
            stack = plan.copy(memory, sp, None);
        }
        self.thread_pointers.extend(thread_pointer.map(|pointer| (tid, pointer)));
        let script = self.interpreters.get_mut(&pid).and_then(|interpreter| {
            interpreter
                .walk(StoppedThread { tid, thread_pointer: thread_pointer? }, &self.blocked_prefetch.begin(memory))
        });
        if self.is_alone {
            self.maps.entry(pid).or_default().read(sys::now_ns(), pid, tid, out);
        }
        Snapshot { registers: Some(registers), stack, script, ..Snapshot::default() }
    }
}
