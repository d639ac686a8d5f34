//! Finds the task that waits for a future, which the future's done-callbacks prove.
//!
//! 3.14's `fut_awaited_by` does not: it also names a task that has made a group or a `gather`, and awaits something else.

use super::futures::Future;
use super::memo::Memo;
use super::objects::{Kind, Object, Objects};
use super::offsets::FUNC_CODE;
use super::{code, dicts};
use crate::WalkError;
use crate::error::if_valid;

/// How many futures that are not tasks may lie between a task and its parent, as in a `gather` of a `shield`.
const MOST_STEPS: u32 = 6;
/// How many callbacks or waiters are tried for one task, over all those steps.
const MOST_TRIES: u32 = 24;

const FUNC_CLOSURE: u64 = 56;

/// What one of asyncio's own done-callbacks tells.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It completes the future that is in this cell of its closure.
    CompletesCell(u64),
    /// It completes the future that is its first argument.
    CompletesArgument,
    /// Its `self` is a `TaskGroup`.
    TellsGroup,
    None,
}

pub struct Waiters<'a> {
    objects: &'a Objects<'a>,
    /// By code object. Parents are not remembered: a busy loop gives a callback's address to the next within moments.
    roles: Memo<Role, 64>,
}

/// What is left of the search for one task's parent.
struct Budget {
    steps: u32,
    tries: u32,
}

impl<'a> Waiters<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, roles: Memo::new() }
    }

    pub fn parent(&self, task: &Future) -> Result<Option<u64>, WalkError> {
        let parent = self.waiter(task, &mut Budget { steps: MOST_STEPS, tries: MOST_TRIES });
        Ok(if_valid(parent)?.flatten().filter(|&parent| parent != task.address))
    }

    /// Whether `run_until_complete` waits for it.
    pub fn stops_loop(&self, task: &Future) -> Result<bool, WalkError> {
        if task.callback == 0 {
            return Ok(false);
        }
        let callback = self.objects.of_kind(task.callback, Kind::Function)?;
        let name = self.objects.memory.field(callback.field(FUNC_CODE), self.objects.layout.co_qualname)?;
        self.objects.is_string(name, "_run_until_complete_cb")
    }

    fn waiter(&self, future: &Future, budget: &mut Budget) -> Result<Option<u64>, WalkError> {
        if !future.is_pending || budget.steps == 0 {
            return Ok(None);
        }
        budget.steps -= 1;
        let waiter = self.among_callbacks(future, budget);
        budget.steps += 1;
        waiter
    }

    fn among_callbacks(&self, future: &Future, budget: &mut Budget) -> Result<Option<u64>, WalkError> {
        if future.callback != 0
            && let Some(task) = self.behind_callback(future.callback, future.address, budget)?
        {
            return Ok(Some(task));
        }
        if future.more_callbacks == 0 {
            return Ok(None);
        }
        let (pairs, count) = self.objects.items(future.more_callbacks)?;
        for index in 0..count.min(MOST_TRIES.into()) {
            let callback = self.objects.item(self.objects.memory.field(pairs, 8 * index)?, 0)?;
            if let Some(task) = self.behind_callback(callback, future.address, budget)? {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    fn behind_callback(&self, callback: u64, future: u64, budget: &mut Budget) -> Result<Option<u64>, WalkError> {
        budget.spend()?;
        let objects = self.objects;
        let callback: Object = objects.any(callback)?;
        // A builtin and a method have `self` in their second field, and a partial has its arguments there.
        let (function, bound) = (callback.field(0), callback.field(8));
        match callback.class.kind {
            // A task's wake-up call, if that task says so too.
            Kind::Builtin if bound != 0 => {
                let task = Future::read(objects, bound)?.and_then(|waiter| waiter.task);
                Ok(task.is_some_and(|task| task.fut_waiter == future).then_some(bound))
            }
            Kind::Function => match self.role(&callback)? {
                Role::CompletesCell(index) => {
                    let cell = objects.of_kind(objects.item(callback.field(FUNC_CLOSURE), index)?, Kind::Cell)?;
                    self.behind_future(cell.field(0), budget)
                }
                _ => Ok(None),
            },
            Kind::Method if self.role(&objects.any(function)?)? == Role::TellsGroup => {
                // The group has this future only while its task waits at the end of the `async with`.
                let completed = dicts::attribute(objects, bound, "_on_completed_fut")?;
                completed.map_or(Ok(None), |completed| self.behind_future(completed, budget))
            }
            Kind::Partial if self.role(&objects.any(function)?)? == Role::CompletesArgument => {
                self.behind_future(objects.item(bound, 0)?, budget)
            }
            _ => Ok(None),
        }
    }

    fn behind_future(&self, future: u64, budget: &mut Budget) -> Result<Option<u64>, WalkError> {
        match Future::read(self.objects, future)? {
            Some(future) => self.waiter(&future, budget),
            None => Ok(None),
        }
    }

    fn role(&self, function: &Object) -> Result<Role, WalkError> {
        if function.class.kind != Kind::Function {
            return Ok(Role::None);
        }
        let Objects { memory, layout, .. } = *self.objects;
        let code = function.field(FUNC_CODE);
        self.roles.get_or_read(code, || {
            let name = memory.field(code, layout.co_qualname)?;
            let is_named = |text| self.objects.is_string(name, text);
            Ok(if !self.is_in_asyncio(code)? {
                Role::None
            } else if is_named("TaskGroup._on_task_done")? {
                Role::TellsGroup
            } else if is_named("gather.<locals>._done_callback")? || is_named("shield.<locals>._inner_done_callback")? {
                self.cell_named(function, "outer")?
            } else if is_named("_wait.<locals>._on_completion")? {
                self.cell_named(function, "waiter")?
            } else if is_named("_release_waiter")? {
                Role::CompletesArgument
            } else {
                Role::None
            })
        })
    }

    fn is_in_asyncio(&self, code: u64) -> Result<bool, WalkError> {
        const ENDINGS: [&[u8]; 2] = [b"asyncio/tasks.py", b"asyncio/taskgroups.py"];
        let Objects { memory, layout, .. } = *self.objects;
        let file = code::string(layout, memory, memory.field(code, layout.co_filename)?)?;
        let mut tail = [0; 96];
        let length = file.bytes.length.min(tail.len() as u64);
        let tail = &mut tail[..length as usize];
        memory.read(file.bytes.address.wrapping_add(file.bytes.length - length), tail)?;
        // The folders above may need wide characters.
        let low_bytes = || tail.rchunks(file.width.into()).map(|character| &character[0]);
        Ok(ENDINGS.iter().any(|ending| low_bytes().take(ending.len()).eq(ending.iter().rev())))
    }

    /// The free variables are the last of a code object's variables, in the order of the closure.
    fn cell_named(&self, function: &Object, name: &str) -> Result<Role, WalkError> {
        const CO_LOCALSPLUSNAMES: u64 = 80;
        const MOST_CELLS: u64 = 32;
        let objects = self.objects;
        let (_, cells) = objects.items(function.field(FUNC_CLOSURE))?;
        let (names, count) = objects.items(objects.field(function.field(FUNC_CODE), CO_LOCALSPLUSNAMES)?)?;
        let first = count.checked_sub(cells).ok_or(WalkError::Mismatch("closure"))?;
        for index in 0..cells.min(MOST_CELLS) {
            if objects.is_string(objects.memory.field(names, (first + index).wrapping_mul(8))?, name)? {
                return Ok(Role::CompletesCell(index));
            }
        }
        Ok(Role::None)
    }
}

impl Budget {
    fn spend(&mut self) -> Result<(), WalkError> {
        self.tries = self.tries.checked_sub(1).ok_or(WalkError::Mismatch("waiter"))?;
        Ok(())
    }
}
