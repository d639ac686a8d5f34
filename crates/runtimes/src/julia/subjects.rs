//! The method that Julia is compiling, and the top-level statement that it is interpreting.

use super::objects::{Methods, Statements};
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
    /// The variable is a `jl_code_instance_t`.
    Emitting,
    /// The variable is an `interpreter_state`.
    Interpreting,
}

/// Each function with its variable. The first that has a place at an address is read there.
const WATCHED: [(&str, &str, Kind); 7] = [
    ("jl_compile_method_internal", "mi", Kind::Compiling),
    ("jl_compile_method_internal", "codeinst", Kind::Emitting),
    ("jl_generate_fptr_impl", "mi", Kind::Compiling),
    ("jl_generate_fptr_impl", "codeinst", Kind::Emitting),
    (UNSPECIALIZED, "unspec", Kind::Emitting),
    ("jl_type_infer", "mi", Kind::Compiling),
    (INTERPRETER, "s", Kind::Interpreting),
];
const INTERPRETER: &str = "jl_interpret_toplevel_thunk";
const UNSPECIALIZED: &str = "jl_generate_fptr_for_unspecialized_impl";
/// Exported by the runtime, and by its code generator.
const MARKS: [&str; 2] = ["ijl_gc_collect", UNSPECIALIZED];

struct Described {
    methods: Methods,
    statements: Option<Statements>,
    variables: Vec<(Range<u64>, Location, Kind)>,
}

pub struct Frames {
    image: Arc<Image>,
    described: OnceCell<Option<Described>>,
}

impl Frames {
    pub fn of(image: &Arc<Image>) -> Option<Self> {
        MARKS.iter().find_map(|mark| image.exported(mark))?;
        Some(Self { image: image.clone(), described: OnceCell::new() })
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
        let methods = Methods::of(debug, variables.first()?.0.start)?;
        let statements = inspect::symbol(image, INTERPRETER).and_then(|address| Statements::of(debug, address));
        Some(Described { methods, statements, variables })
    }
}

impl Subjects for Frames {
    fn functions(&self) -> Vec<Range<u64>> {
        inspect::functions_named(&self.image, &WATCHED.map(|(name, ..)| name))
    }

    fn read(&self, frame: &Working) -> Option<(ScriptFunction, u32)> {
        let Described { methods, statements, variables } = self.described.get_or_init(|| self.describe()).as_ref()?;
        let &(_, location, kind) = variables.iter().find(|(range, ..)| range.contains(&frame.address))?;
        let value = match location {
            Location::Register(number) => frame.registers.get(number)?,
            Location::InFrame(offset) => frame.stack.u64_at(frame.cfa.wrapping_add_signed(offset)).ok()?,
        };
        match kind {
            Kind::Compiling => Some((methods.of_instance(value, frame.process)?, 0)),
            Kind::Emitting => Some((methods.of_code(value, frame.process)?, 0)),
            Kind::Interpreting => statements.as_ref()?.current(value, frame.stack, frame.process),
        }
    }
}
