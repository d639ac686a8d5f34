//! The method that Julia is compiling, and the top-level statement that it is interpreting.

use super::objects::Offsets;
use crate::{Binary, Context, DebugStore, Subjects, Working};
use scoville_binary::{DebugSearch, Image, Location, inspect};
use scoville_profile::ScriptFunction;
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy)]
enum Kind {
    /// The variable is a `jl_method_instance_t`.
    Compiling,
    /// The variable is an `interpreter_state`.
    Interpreting,
}

/// Each function with its variable.
const WATCHED: [(&str, &str, Kind); 3] = [
    ("jl_compile_method_internal", "mi", Kind::Compiling),
    ("jl_type_infer", "mi", Kind::Compiling),
    ("jl_interpret_toplevel_thunk", "s", Kind::Interpreting),
];

struct Described {
    offsets: Offsets,
    variables: Vec<(Range<u64>, Location, Kind)>,
}

pub struct Frames {
    image: Arc<Image>,
    described: OnceCell<Option<Described>>,
}

impl Frames {
    pub fn of(image: &Arc<Image>) -> Self {
        Self { image: image.clone(), described: OnceCell::new() }
    }

    fn describe(&self) -> Option<Described> {
        let image = &*self.image;
        let (store, context) = (DebugStore::find(image, DebugSearch::default()).with_locations(), Context::default());
        let binary = Binary::load(String::new(), image, &store, &context);
        let debug = binary.debug.as_ref()?;
        let mut variables = Vec::new();
        for (name, variable, kind) in WATCHED {
            for function in inspect::functions_named(image, &[name]) {
                for (range, location) in debug.locations(function.start, variable).unwrap_or_default() {
                    variables.push((range.start.max(function.start)..range.end.min(function.end), location, kind));
                }
            }
        }
        let offsets = Offsets::of(debug, inspect::symbol(image, "jl_interpret_toplevel_thunk")?)?;
        Some(Described { offsets, variables })
    }
}

impl Subjects for Frames {
    fn functions(&self) -> Vec<Range<u64>> {
        inspect::functions_named(&self.image, &WATCHED.map(|(name, ..)| name))
    }

    fn read(&self, frame: &Working) -> Option<(ScriptFunction, u32)> {
        let Described { offsets, variables } = self.described.get_or_init(|| self.describe()).as_ref()?;
        let &(_, location, kind) = variables.iter().find(|(range, ..)| range.contains(&frame.address))?;
        let value = match location {
            Location::Register(number) => frame.registers.get(number)?,
            Location::InFrame(offset) => frame.stack.u64_at(frame.cfa.wrapping_add_signed(offset)).ok()?,
        };
        match kind {
            Kind::Compiling => Some((offsets.method(value, frame.process)?, 0)),
            Kind::Interpreting => offsets.statement(value, frame.stack, frame.process),
        }
    }
}
