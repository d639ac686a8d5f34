//! What a stack says of Julia's tasks.

use super::layout::Layout;
use super::tasks::Reader;
use crate::{Scheduler, TaskReader, TaskRole};
use scoville_binary::{Image, inspect};
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

pub const NAME: &str = "Julia";
/// These threads block only between collections, or between signals.
const HELPERS: [&str; 5] = [
    "signal_listener",
    "jl_gc_mark_threadfun",
    "jl_gc_sweep_threadfun",
    "jl_parallel_gc_threadfun",
    "jl_concurrent_gc_threadfun",
];

pub struct Tasks {
    image: Arc<Image>,
    starts: Vec<Range<u64>>,
    layout: OnceCell<Option<Layout>>,
}

impl Tasks {
    pub fn of(image: &Arc<Image>) -> Option<Self> {
        image.exported("ijl_task_get_next")?;
        let starts = inspect::functions_named(image, &["start_task"]);
        Some(Self { image: image.clone(), starts, layout: OnceCell::new() })
    }
}

pub fn is_runtime(module: &str) -> bool {
    module.starts_with("libjulia-internal")
}

pub fn role(function: &str, module: &str, file: Option<&str>) -> Option<TaskRole> {
    if !is_runtime(module) {
        let is_around_a_loop = file.is_some_and(|file| file.ends_with("threadingconstructs.jl"));
        return match function {
            // Where it expands a macro, it has only the statement's first line.
            super::TOP_LEVEL if !is_around_a_loop => Some(TaskRole::TopLevel),
            "threading_run" if is_around_a_loop => Some(TaskRole::JoinsLoop),
            _ => is_around_a_loop.then_some(TaskRole::AroundLoop),
        };
    }
    match function {
        "start_task" => Some(TaskRole::Start),
        // A thread looks for its next task on the stack of its last one, from inside `jl_finish_task`.
        "jl_finish_task" | "jl_threadfun" => Some(TaskRole::BetweenTasks),
        "jl_task_get_next" => Some(TaskRole::AwaitsWork),
        _ => HELPERS.contains(&function).then_some(TaskRole::Helper),
    }
}

impl Scheduler for Tasks {
    fn name(&self) -> &'static str {
        NAME
    }

    fn starts_task(&self, address: u64) -> bool {
        self.starts.iter().any(|function| function.contains(&address))
    }

    fn reader(&self, bias: u64) -> Option<Box<dyn TaskReader>> {
        let layout = (*self.layout.get_or_init(|| Layout::of(&self.image)))?;
        Some(Box::new(Reader::new(layout, bias)))
    }
}
