//! The method that Julia is compiling, and the top-level statement that it is working on.

use super::objects::{Methods, Place, Statements};
use crate::{Binary, Context, DebugStore, Subjects, Working};
use scoville_binary::{DebugSearch, Image, Location, inspect};
use scoville_profile::ScriptFunction;
use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The variable is a `jl_method_instance_t`.
    Compiling,
    /// The variable is a `jl_code_instance_t`.
    Emitting,
    /// The variable is an `interpreter_state`.
    Interpreting,
    /// The variable is the lowered code of a top-level statement, or null.
    Evaluating,
    /// The variable is the expression that holds the callee's statement.
    Including,
}

/// Each function with its variable. The first that has a place at an address is read there.
const WATCHED: [(&str, &str, Kind); 9] = [
    ("jl_compile_method_internal", "mi", Kind::Compiling),
    ("jl_compile_method_internal", "codeinst", Kind::Emitting),
    ("jl_generate_fptr_impl", "mi", Kind::Compiling),
    ("jl_generate_fptr_impl", "codeinst", Kind::Emitting),
    (UNSPECIALIZED, "unspec", Kind::Emitting),
    ("jl_type_infer", "mi", Kind::Compiling),
    (INTERPRETER, "s", Kind::Interpreting),
    (EVALUATOR, "thk", Kind::Evaluating),
    (EVALUATOR, "ex", Kind::Including),
];
const EVALUATOR: &str = "jl_toplevel_eval_flex";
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
    /// The lowered code that was last seen to be running, and where `include` then said it was from.
    last_included: Cell<Option<(u64, Place)>>,
}

impl Frames {
    pub fn of(image: &Arc<Image>) -> Option<Self> {
        MARKS.iter().find_map(|mark| image.exported(mark))?;
        Some(Self { image: image.clone(), described: OnceCell::new(), last_included: Cell::new(None) })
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

    /// A statement that is being compiled has no frame of its own. One such as `x = @time f()` has a frame in the
    /// macro's file.
    fn evaluated(&self, described: &Described, code: u64, frame: &Working) -> Option<(ScriptFunction, u32)> {
        let start = described.statements.as_ref()?.start_of(code, frame.process)?;
        let included = self.included(described, code, frame).filter(|place| place.file != start.file);
        let place = included.or(Some(start).filter(|_| !frame.runs_code))?;
        Some((place.statement(frame.process)?, place.line))
    }

    /// What `include` holds now counts only if the process is still at the same statement afterwards.
    fn included(&self, described: &Described, code: u64, frame: &Working) -> Option<Place> {
        let (_, expression) = described.read(frame.caller?, |kind| kind == Kind::Including)?;
        let place = described.statements.as_ref()?.included(expression, frame.process);
        let Some((_, Location::InFrame(offset))) = described.find(frame, |kind| kind == Kind::Evaluating) else {
            return None;
        };
        if frame.process.u64_at(frame.cfa.wrapping_add_signed(offset)) == Ok(code) {
            self.last_included.set(place.map(|place| (code, place)));
        }
        self.last_included.get().filter(|&(seen, _)| seen == code).map(|(_, place)| place)
    }
}

impl Described {
    fn find(&self, frame: &Working, is_wanted: impl Fn(Kind) -> bool) -> Option<(Kind, Location)> {
        let found = self.variables.iter().find(|(range, _, kind)| range.contains(&frame.address) && is_wanted(*kind));
        found.map(|&(_, location, kind)| (kind, location))
    }

    fn read(&self, frame: &Working, is_wanted: impl Fn(Kind) -> bool) -> Option<(Kind, u64)> {
        let (kind, location) = self.find(frame, is_wanted)?;
        let value = match location {
            Location::Register(number) => frame.registers.get(number)?,
            Location::InFrame(offset) => frame.stack.u64_at(frame.cfa.wrapping_add_signed(offset)).ok()?,
        };
        Some((kind, value))
    }
}

impl Subjects for Frames {
    fn functions(&self) -> Vec<Range<u64>> {
        inspect::functions_named(&self.image, &WATCHED.map(|(name, ..)| name))
    }

    fn read(&self, frame: &Working) -> Option<(ScriptFunction, u32)> {
        let described @ Described { methods, statements, .. } =
            self.described.get_or_init(|| self.describe()).as_ref()?;
        let (kind, value) = described.read(frame, |_| true).filter(|&(_, value)| value != 0)?;
        match kind {
            Kind::Compiling => Some((methods.of_instance(value, frame.process)?, 0)),
            Kind::Emitting => Some((methods.of_code(value, frame.process)?, 0)),
            Kind::Interpreting => statements.as_ref()?.current(value, frame.stack, frame.process),
            Kind::Evaluating => self.evaluated(described, value, frame),
            Kind::Including => None,
        }
    }
}
