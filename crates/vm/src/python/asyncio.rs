//! Lists asyncio's tasks. Until 3.13 they are in sets of `asyncio.tasks`, and from 3.14 each thread links its own.

use super::awaits::{Awaits, Chain};
use super::dicts::{self, Globals, Lookup};
use super::futures::{Future, TASK_NODE};
use super::llist;
use super::memo::Memo;
use super::objects::{Kind, Objects};
use super::waiters::Waiters;
use crate::error::if_valid;
use crate::list::{List, MOST_LINKS};
use crate::memory::Head;
use crate::{RawFrame, Task, WalkError};

/// How often a task that moves while it is read is tried.
const ATTEMPTS: usize = 3;
const WEAK_REFERENCE_HASH: u64 = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Lookups {
    module: Lookup,
    scheduled: Lookup,
    eager: Lookup,
    current: Lookup,
}

#[derive(Clone, Copy, Default)]
struct EventLoop {
    thread: Option<u64>,
    current_task: Option<u64>,
}

struct Listing<'a> {
    objects: &'a Objects<'a>,
    interpreter: u64,
    /// `_current_tasks`, which until 3.13 maps each loop to its running task.
    current_tasks: Option<u64>,
    loops: Memo<EventLoop, 64>,
    awaits: Awaits<'a>,
    waiters: Waiters<'a>,
    slots: &'a mut [RawFrame],
    visit: &'a mut dyn FnMut(Task),
}

pub fn tasks(
    objects: &Objects,
    lookups: &mut Lookups,
    interpreter: u64,
    slots: &mut [RawFrame],
    visit: &mut dyn FnMut(Task),
) -> Result<(), WalkError> {
    let Some(module) = lookups.module.module(objects, interpreter, "asyncio.tasks")? else { return Ok(()) };
    let mut listing = Listing {
        objects,
        interpreter,
        current_tasks: None,
        loops: Memo::new(),
        awaits: Awaits::new(objects),
        waiters: Waiters::new(objects),
        slots,
        visit,
    };
    if objects.offsets.minor < 14 { listing.sets(lookups, module) } else { listing.lists() }
}

impl Listing<'_> {
    fn sets(&mut self, lookups: &mut Lookups, module: Globals) -> Result<(), WalkError> {
        let objects = self.objects;
        let name = if objects.offsets.minor == 11 { "_all_tasks" } else { "_scheduled_tasks" };
        let Some(weak_set) = lookups.scheduled.global(objects, module, name)? else { return Ok(()) };
        let Some(references) = dicts::attribute(objects, weak_set, "data")? else { return Ok(()) };
        self.current_tasks = lookups.current.global(objects, module, "_current_tasks")?;
        objects.find_in_set(references, |reference, hash| {
            let reference = if_valid(objects.of_kind(reference, Kind::WeakReference))?;
            // With another hash it has been freed since the table was read, and now refers to another task.
            if let Some(reference) = reference.filter(|reference| reference.field(WEAK_REFERENCE_HASH) == hash) {
                self.report_address(reference.field(0))?;
            }
            Ok(None::<()>)
        })?;
        // From 3.12, those that are in the first step of an eager start.
        if let Some(eager) = lookups.eager.global(objects, module, "_eager_tasks")? {
            objects.find_in_set(eager, |task, _| self.report_address(task).map(|()| None::<()>))?;
        }
        Ok(())
    }

    fn lists(&mut self) -> Result<(), WalkError> {
        let Objects { memory, offsets, .. } = *self.objects;
        let (Some(thread_tasks), Some(orphaned_tasks)) = (offsets.thread_tasks, offsets.orphaned_tasks) else {
            return Ok(());
        };
        let mut tstates = tstates(self.objects, self.interpreter)?;
        // It is shared, so that a cycle of threads cannot multiply the work.
        let mut links_left = MOST_LINKS;
        while let Some(tstate) = tstates.advance()? {
            self.list(tstate.wrapping_add(thread_tasks), &mut links_left)?;
        }
        // The interpreter inherits the tasks of a thread that ends. In 3.14.0 that list lies a word earlier.
        for head in [orphaned_tasks, orphaned_tasks - 8].map(|offset| self.interpreter.wrapping_add(offset)) {
            if if_valid(memory.u64_at(head).and_then(|first| memory.field(first, 8)))? == Some(head) {
                return self.list(head, &mut links_left);
            }
        }
        Ok(())
    }

    fn list(&mut self, head: u64, links_left: &mut usize) -> Result<(), WalkError> {
        let task_node = self.objects.offsets.header() + TASK_NODE;
        llist::for_each(self.objects.memory, head, links_left, |node| self.report_address(node.wrapping_sub(task_node)))
    }

    fn report_address(&mut self, address: u64) -> Result<(), WalkError> {
        match if_valid(Future::read(self.objects, address))?.flatten() {
            Some(task) => self.report(task),
            None => Ok(()),
        }
    }

    fn report(&mut self, mut task: Future) -> Result<(), WalkError> {
        let (mut chain, mut parent) = (Chain::Unknown, None);
        for _ in 0..ATTEMPTS {
            let Some(fields) = task.task.filter(|fields| task.is_pending && fields.coroutine != 0) else {
                return Ok(());
            };
            let found = if_valid(self.awaits.follow(fields.coroutine, self.slots))?;
            let waiter = self.waiters.parent(&task)?;
            // A task that has taken a step since may have freed some of what was read, for another to use.
            let Some(again) = if_valid(Future::read(self.objects, task.address))?.flatten() else { return Ok(()) };
            if let Some(found) = found.filter(|_| again == task) {
                (chain, parent) = (found, waiter);
                break;
            }
            task = again;
        }
        if !task.is_pending {
            return Ok(());
        }
        let event_loop = self.loops.get_or_read(task.event_loop, || {
            if_valid(self.event_loop(task.event_loop)).map(Option::unwrap_or_default)
        })?;
        let is_main = parent.is_none() && self.waiters.stops_loop(&task).unwrap_or(false);
        let (count, is_running) = match chain {
            Chain::Suspended(count) => (count, false),
            Chain::Running => (0, true),
            Chain::Unknown => (0, event_loop.current_task == Some(task.address)),
        };
        let frames = &self.slots[..count];
        (self.visit)(Task { address: task.address, parent, thread: event_loop.thread, is_running, is_main, frames });
        Ok(())
    }

    fn event_loop(&self, address: u64) -> Result<EventLoop, WalkError> {
        let objects = self.objects;
        let mut found = EventLoop::default();
        if let Some(current_tasks) = self.current_tasks {
            found.current_task = dicts::find(objects, current_tasks, |entry| entry.key == address)?;
        }
        let Some(running_loop) = objects.offsets.running_loop else {
            if let Some(id) = dicts::attribute(objects, address, "_thread_id")? {
                found.thread = objects.integer(id)?;
            }
            return Ok(found);
        };
        let mut tstates = tstates(objects, self.interpreter)?;
        while let Some(tstate) = tstates.advance()? {
            let running = Head::<16>::read(objects.memory, tstate.wrapping_add(running_loop), 16)?;
            if running.field(0) == address {
                found.thread = Some(objects.memory.field(tstate, objects.layout.tstate_thread_id)?);
                if objects.offsets.minor >= 14 {
                    found.current_task = Some(running.field(8));
                }
                break;
            }
        }
        Ok(found)
    }
}

fn tstates<'a>(objects: &Objects<'a>, interpreter: u64) -> Result<List<'a>, WalkError> {
    let Objects { memory, layout, .. } = *objects;
    Ok(List::new(memory, memory.field(interpreter, layout.threads_head)?, layout.tstate_next))
}
