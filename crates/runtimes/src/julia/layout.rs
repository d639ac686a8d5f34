//! Where Julia keeps its tasks, from the DWARF that its runtime library is released with.

use crate::{Binary, Context, DebugStore};
use scoville_binary::{DebugSearch, Image, inspect};
use scoville_events::Arch;

/// The first three are addresses in the library. The rest are offsets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub threads: u64,
    pub thread_count: u64,
    pub collections: u64,
    // In a thread's state.
    pub pthread: u64,
    pub root_task: u64,
    pub current_task: u64,
    pub task_count: u64,
    pub task_list: u64,
    // In a task.
    pub queue: u64,
    pub done_condition: u64,
    pub random_state: u64,
    pub state: u64,
    pub handler: u64,
    pub stack: u64,
    pub stack_size: u64,
    // In an exception handler.
    pub jump_buffer: u64,
    pub roots: u64,
}

impl Layout {
    pub fn of(image: &Image) -> Option<Self> {
        // Only there is it known how to read a `jmp_buf`.
        if image.arch != Arch::X86_64 {
            return None;
        }
        let (store, context) = (DebugStore::find(image, DebugSearch::default()), Context::default());
        let binary = Binary::load(String::new(), image, &store, &context);
        let debug = binary.debug.as_ref()?;
        let (tasks, collector) = (inspect::symbol(image, "start_task")?, image.exported("ijl_gc_collect")?);
        let offset = |path: &str| debug.member_offset(tasks, &path.split('.').collect::<Vec<_>>());
        let task = |member: &str| offset(&format!("_jl_task_t.{member}"));
        let thread = |member: &str| offset(&format!("_jl_tls_states_t.{member}"));
        let list = |member: &str| {
            thread(&format!("gc_tls_common.heap.live_tasks.{member}"))
                .or_else(|| thread(&format!("heap.live_tasks.{member}")))
        };
        let pauses = debug.member_offset(collector, &["jl_gc_num_t", "pause"])?;
        Some(Self {
            threads: inspect::symbol(image, "jl_all_tls_states")?,
            thread_count: inspect::symbol(image, "jl_all_tls_states_size")?,
            collections: inspect::symbol(image, "gc_num")?.checked_add(pauses)?,
            pthread: thread("system_id")?,
            root_task: thread("root_task")?,
            current_task: thread("current_task")?,
            task_count: list("len")?,
            task_list: list("items")?,
            queue: task("queue")?,
            done_condition: task("donenotify")?,
            random_state: task("rngState")?,
            state: task("_state")?,
            handler: task("eh")?,
            stack: task("ctx.stkbuf").or_else(|| task("stkbuf"))?,
            stack_size: task("ctx.bufsz").or_else(|| task("bufsz"))?,
            jump_buffer: offset("_jl_handler_t.eh_ctx")?,
            roots: offset("_jl_handler_t.gcstack")?,
        })
    }
}
