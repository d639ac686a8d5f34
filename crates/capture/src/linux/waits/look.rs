//! Reads a blocked thread without stopping or tracing it: /proc says where it stands, and its stack is still.

use super::syscall::Syscall;
use crate::linux::memory::ProcessMemory;
use crate::linux::scripts::Scripts;
use crate::linux::stack::StackPlan;
use crate::linux::{sys, thread_pointer};
use scoville_events::{Arch, Event, Origin, Snapshot, UserStack, Wait};

/// `plan` is [generous](StackPlan::generous). `out` gets the events that must precede the wait.
pub fn at(
    (pid, tid): (u32, u32),
    call: &Syscall,
    since_ns: u64,
    mut plan: StackPlan,
    scripts: &mut Scripts,
    out: &mut Vec<Event>,
) -> Wait {
    let (memory, registers) = (ProcessMemory(tid), call.registers());
    let sp = registers.get(Arch::HOST.stack_pointer()).unwrap_or(0);
    let mut pointer = match scripts.has_interpreter(pid) {
        true => scripts.search_thread_pointer((pid, tid)),
        false => scripts.find_thread_pointer(tid),
    };
    let mut stack = plan.copy(memory, sp, pointer);
    // A runtime may keep a megabyte of its own between a thread's frames and the top of its stack.
    while pointer.is_none() && pid != tid {
        pointer = thread_pointer::above(&stack.current);
        if pointer.is_some() || !plan.grow_beyond(stack.current.bytes.len()) {
            break;
        }
        stack = plan.copy(memory, sp, None);
    }
    let mut snapshot = Snapshot::new(Origin::Blocked, UserStack::Copied { registers, stack });
    if let Some(pointer) = pointer {
        let mut emit = |kind| out.push(Event::new(sys::now_ns(), pid, tid, kind));
        snapshot.scripts = scripts.walk((pid, tid), pointer, &mut emit);
    }
    Wait {
        since_ns,
        reason: call.reason(),
        is_poll: call.is_epoll(),
        lock: None,
        awaited: Default::default(),
        snapshot,
    }
}
