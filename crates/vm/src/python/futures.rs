//! `FutureObj` and `TaskObj` of the `_asyncio` module, whose layout is in no header.
//!
//! <https://github.com/python/cpython/blob/3.14/Modules/_asynciomodule.c>

use super::objects::{Kind, Object, Objects};
use crate::WalkError;

#[derive(Clone, Copy, PartialEq)]
pub struct Future {
    pub address: u64,
    pub is_pending: bool,
    pub event_loop: u64,
    /// The first of its done-callbacks, and a list of the others, each in a pair with its context. Either may be 0.
    pub callback: u64,
    pub more_callbacks: u64,
    pub task: Option<TaskFields>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct TaskFields {
    /// The future that it waits for. It is 0 while the task runs or is ready to.
    pub fut_waiter: u64,
    pub coroutine: u64,
}

/// `TaskObj.task_node` in 3.14, counted from the end of the header.
pub const TASK_NODE: u64 = 136;

impl Future {
    /// `None` for any other object, which includes the futures that are written in Python.
    pub fn read(objects: &Objects, address: u64) -> Result<Option<Self>, WalkError> {
        Ok(Self::of(objects, &objects.any(address)?))
    }

    fn of(objects: &Objects, object: &Object) -> Option<Self> {
        const STATE_PENDING: u32 = 0;
        let (state, fut_waiter) = match objects.offsets.minor {
            ..=12 => (72, 112),
            13 => (80, 96),
            _ => (88, 104),
        };
        let task = match object.class.kind {
            Kind::Task => {
                Some(TaskFields { fut_waiter: object.field(fut_waiter), coroutine: object.field(fut_waiter + 8) })
            }
            Kind::Future => None,
            _ => return None,
        };
        let event_loop = object.field(0);
        Some(Self {
            address: object.address,
            // One that is being built or freed has no loop.
            is_pending: object.field(state) as u32 == STATE_PENDING && event_loop != 0,
            event_loop,
            callback: object.field(8),
            more_callbacks: object.field(24),
            task,
        })
    }
}
