//! Lists the tasks of a running Julia, and which of them waits for which.

use super::handler::{self, words};
use super::layout::Layout;
use crate::{Census, LiveTask, TaskReader};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{Memory, Region, read_bytes};
use std::ops::Range;

const MOST_THREADS: u32 = 4096;
const LONGEST_LIST: u32 = 1 << 20;
/// Beyond these, a census would be over too late to say anything of one moment.
const MOST_READS: usize = 20_000;
const MOST_ALIVE: usize = 2048;
const LARGEST_TASK: u64 = 4096;
const RUNNABLE: u8 = 0;
/// Julia takes the top of a thread's first stack to be where it started up. Its callers lie above that.
const ABOVE_A_ROOT: u64 = 1 << 20;
/// The fifth word of a task's random state steps on each time it makes a task, and the new task starts with it.
const BIRTH_MARK: u64 = 32;
/// The 31 bits after the size of a task's stack.
const COPIED_BYTES: u64 = 8;

struct Task {
    address: u64,
    stack: Range<u64>,
    birth_mark: u64,
    handler: u64,
    /// The list of waiters that it is in, and the list of those that wait for its end.
    queue: u64,
    own_queue: Option<u64>,
}

struct Known {
    id: u64,
    stack: Range<u64>,
    birth_mark: u64,
}

pub struct Reader {
    layout: Layout,
    bias: u64,
    /// How many there had been at the last census. Only a collection lets a new task have an old one's address.
    collections: Option<u32>,
    /// These stay listed until the next collection.
    ended: FxHashSet<u64>,
    /// By address.
    known: FxHashMap<u64, Known>,
    last_id: u64,
    has_missed_some: bool,
}

impl Reader {
    pub fn new(layout: Layout, bias: u64) -> Self {
        let (ended, known) = Default::default();
        Self { layout, bias, collections: None, ended, known, last_id: 0, has_missed_some: true }
    }

    fn threads(&self, memory: &dyn Memory) -> Option<Vec<u64>> {
        let count = memory.u32_field(self.bias, self.layout.thread_count).ok().filter(|&n| n <= MOST_THREADS)?;
        let mut threads = words(memory, memory.field(self.bias, self.layout.threads).ok()?, count.into())?;
        threads.retain(|&thread| thread != 0);
        Some(threads)
    }

    /// The inner `None` is for a task that has ended.
    fn task(&self, address: u64, is_root: bool, memory: &dyn Memory) -> Option<Option<Task>> {
        let layout = &self.layout;
        let length = layout.stack_size.max(layout.handler).saturating_add(16).min(LARGEST_TASK);
        let task = Region { start: 0, bytes: read_bytes(memory, address, length as usize).ok()? };
        if task.u8_at(layout.state).ok()? != RUNNABLE {
            return Some(None);
        }
        // Tasks that copy their stacks all run on their thread's, so an address does not tell them apart.
        if task.u32_field(layout.stack_size, COPIED_BYTES).ok()? << 1 != 0 {
            return None;
        }
        let (bottom, size) = (task.u64_at(layout.stack).ok()?, task.u64_at(layout.stack_size).ok()?);
        Some(Some(Task {
            address,
            stack: bottom..bottom.saturating_add(size).saturating_add(if is_root { ABOVE_A_ROOT } else { 0 }),
            birth_mark: task.field(layout.random_state, BIRTH_MARK).ok()?,
            handler: task.u64_at(layout.handler).ok()?,
            queue: task.u64_at(layout.queue).ok()?,
            own_queue: memory.u64_at(task.u64_at(layout.done_condition).ok()?).ok(),
        }))
    }

    fn alive(&mut self, threads: &[u64], memory: &dyn Memory) -> Option<Vec<Task>> {
        let (mut alive, mut reads) = (Vec::new(), 0);
        for &thread in threads {
            let root = memory.field(thread, self.layout.root_task).ok()?;
            let count = memory.u32_field(thread, self.layout.task_count).ok().filter(|&n| n <= LONGEST_LIST)?;
            let listed = words(memory, memory.field(thread, self.layout.task_list).ok()?, count.into())?;
            for address in listed.into_iter().chain([root]) {
                if address == 0 || self.ended.contains(&address) {
                    continue;
                }
                reads += 1;
                if reads > MOST_READS || alive.len() > MOST_ALIVE {
                    return None;
                }
                match self.task(address, address == root, memory)? {
                    // Only the first thread's first task runs the program.
                    Some(_) if address == root && thread != threads[0] => {}
                    Some(task) => alive.push(task),
                    None => {
                        self.ended.insert(address);
                        self.has_missed_some |= !self.known.contains_key(&address);
                    }
                }
            }
        }
        Some(alive)
    }

    fn identify(&mut self, alive: &[Task], has_collected: bool) {
        let earlier = std::mem::take(&mut self.known);
        for Task { address, stack, birth_mark, .. } in alive {
            let is_same = |known: &&Known| known.stack == *stack && (!has_collected || known.birth_mark == *birth_mark);
            self.last_id += 1;
            let id = earlier.get(address).filter(is_same).map_or(self.last_id, |known| known.id);
            self.known.insert(*address, Known { id, stack: stack.clone(), birth_mark: *birth_mark });
        }
    }

    fn describe(&self, alive: &[Task], threads: &[u64], key: u64, memory: &dyn Memory) -> Vec<LiveTask> {
        let current: FxHashSet<u64> =
            threads.iter().filter_map(|&thread| memory.field(thread, self.layout.current_task).ok()).collect();
        let by_queue: FxHashMap<u64, u64> =
            alive.iter().filter_map(|task| Some((task.own_queue?, task.address))).collect();
        let (mut tasks, mut waiters) = (Vec::new(), FxHashMap::default());
        for task in alive {
            let id = self.known[&task.address].id;
            let frames = handler::frames(&self.layout, task.address, task.handler, key, &task.stack, memory);
            // Its frames must be those of this very wait.
            if let (Some(&awaited), Some((_, stack))) = (by_queue.get(&task.queue), &frames)
                && memory.field(task.address, self.layout.queue) == Ok(task.queue)
            {
                for other in handler::vector_with(&self.layout, task.handler, awaited, stack, memory) {
                    waiters.entry(other).or_insert(id);
                }
                waiters.insert(awaited, id);
            }
            let is_on_a_thread = current.contains(&task.address);
            tasks.push(LiveTask { id, stack: task.stack.clone(), frames, is_on_a_thread, waiter: None });
        }
        for (live, task) in tasks.iter_mut().zip(alive) {
            live.waiter = waiters.get(&task.address).copied().filter(|&waiter| waiter != live.id);
        }
        tasks
    }
}

impl TaskReader for Reader {
    fn read(&mut self, memory: &dyn Memory) -> Option<Census> {
        let counter = self.bias.wrapping_add(self.layout.collections);
        let collections = memory.u32_at(counter).ok()?;
        let has_collected = self.collections != Some(collections);
        if has_collected {
            self.ended.clear();
            self.has_missed_some = true;
        }
        let threads = self.threads(memory)?;
        let key = handler::key(&self.layout, *threads.first()?, memory)?;
        let alive = self.alive(&threads, memory)?;
        if memory.u32_at(counter) != Ok(collections) {
            return None;
        }
        self.collections = Some(collections);
        self.identify(&alive, has_collected);
        let described = self.describe(&alive, &threads, key, memory);
        // What was read of the others says nothing of a task that has ended meanwhile.
        let is_alive = |task: &Task| memory.u8_at(task.address.wrapping_add(self.layout.state)) == Ok(RUNNABLE);
        let tasks: Vec<LiveTask> =
            described.into_iter().zip(&alive).filter(|(_, task)| is_alive(task)).map(|(live, _)| live).collect();
        self.has_missed_some |= tasks.len() < alive.len();
        Some(Census { tasks, has_missed_some: std::mem::take(&mut self.has_missed_some) })
    }
}
