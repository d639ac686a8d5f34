//! What a stack says of Julia's tasks.

use super::NAME;
use super::layout::Layout;
use super::tasks::Reader;
use crate::{Landmark, Resolved, Scheduler, TaskReader};
use scoville_binary::{Image, inspect};
use scoville_profile::{Role, ScriptFunction};
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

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
    landmarks: Vec<(Range<u64>, Landmark)>,
    layout: OnceCell<Option<Layout>>,
}

impl Tasks {
    pub fn of(image: &Arc<Image>) -> Option<Self> {
        image.exported("ijl_task_get_next")?;
        let marked = |names: &[&str], landmark| {
            inspect::functions_named(image, names).into_iter().map(move |function| (function, landmark))
        };
        // A thread looks for its next task on the stack of its last one, from inside `jl_finish_task`.
        let landmarks = marked(&["start_task"], Landmark::TaskStart)
            .chain(marked(&["jl_finish_task", "jl_threadfun"], Landmark::NoTask))
            .chain(marked(&["ijl_task_get_next"], Landmark::AwaitsWork))
            .chain(marked(&HELPERS, Landmark::Helper))
            .collect();
        Some(Self { image: image.clone(), landmarks, layout: OnceCell::new() })
    }
}

/// Whether this is code that `@threads` puts around a loop's body.
fn is_around_a_loop(place: &Resolved) -> bool {
    let line = place.line.as_ref().or(place.defined.as_ref());
    line.is_some_and(|line| line.file.path.ends_with("threadingconstructs.jl"))
}

impl Scheduler for Tasks {
    fn name(&self) -> &'static str {
        "Julia"
    }

    fn landmark(&self, address: u64) -> Option<Landmark> {
        self.landmarks.iter().find(|(function, _)| function.contains(&address)).map(|&(_, landmark)| landmark)
    }

    fn reader(&self, bias: u64) -> Option<Box<dyn TaskReader>> {
        let layout = (*self.layout.get_or_init(|| Layout::of(&self.image)))?;
        Some(Box::new(Reader::new(layout, bias)))
    }

    /// Julia's own system image is slow to read, and holds none of the program.
    fn may_launch(&self, image: &Image) -> bool {
        image.exported("jl_image_pointers").is_some() && !image.path.ends_with("julia/sys.so")
    }

    fn launched<'p>(&self, places: &'p [Resolved]) -> Option<&'p Resolved> {
        let mut code = places.iter().filter(|place| place.role == Role::Code).peekable();
        let is_loop = is_around_a_loop(code.peek()?);
        let body = code.find(|place| !is_around_a_loop(place))?;
        body.launch.filter(|launch| launch.is_joined == is_loop).map(|_| body)
    }

    fn joining(&self, places: &[&Resolved]) -> Option<usize> {
        let is_run = |place: &&Resolved| &*place.name == "threading_run" && !place.is_nested && is_around_a_loop(place);
        places[..places.iter().rposition(is_run)?].iter().rposition(|place| !is_around_a_loop(place))
    }

    /// Where it expands a macro, it has the macro's line in the program's file.
    fn is_top_level(&self, place: &Resolved) -> bool {
        &*place.name == "top-level scope"
    }

    fn is_subject(&self, function: &ScriptFunction) -> bool {
        function.language == NAME
    }
}
