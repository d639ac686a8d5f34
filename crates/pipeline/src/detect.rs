//! Asks every runtime about each binary, once.

use crate::interpreter_binary::InterpreterBinary;
use crate::libraries::Libraries;
use rustc_hash::FxHashMap;
use scoville_binary::inspect;
use scoville_events::JitRegistry;
use scoville_profile::{Builder, Carry, Finding, ModuleId};
use scoville_runtimes::{Detection, RUNTIMES, Scheduler, Subjects};
use scoville_unwind::{Code, jit::gdb};
use std::rc::Rc;

/// What one binary holds.
#[derive(Default)]
pub struct Contents {
    /// Indices into [`RUNTIMES`].
    pub runtimes: Vec<usize>,
    pub interpreters: Vec<Rc<InterpreterBinary>>,
    pub scheduler: Option<Rc<dyn Scheduler>>,
    pub subjects: Option<Rc<dyn Subjects>>,
    pub keeps_frame_pointers: bool,
    /// What to say if its JIT never lists its code.
    pub if_silent: Option<Finding>,
    /// The address of the list through which a JIT describes its code to gdb.
    pub gdb_descriptor: Option<u64>,
    pub jit_registry: Option<JitRegistry>,
}

#[derive(Default)]
pub struct Detector {
    contents: FxHashMap<ModuleId, Contents>,
    pub libraries: Libraries,
}

pub fn unknown_runtime(name: &str, fix: &str, module: String) -> Finding {
    let message = format!("scoville does not know the layout of this {name}, so only its native frames are shown.");
    Finding::new("unknown-runtime", message).in_module(module).with_fix(fix)
}

impl Detector {
    pub fn contents(&mut self, code: &Rc<Code>, builder: &mut Builder) -> &Contents {
        self.contents.entry(code.module()).or_insert_with(|| {
            self.libraries.add(code, &builder.profile().modules[code.module() as usize].name());
            detect(code, builder)
        })
    }

    pub fn carry(&mut self, carry: &Carry) {
        carry.keep_by_module(&mut self.contents);
        self.libraries.carry(carry);
    }

    pub fn has_met_interpreter(&self) -> bool {
        self.contents.values().any(|contents| !contents.interpreters.is_empty())
    }
}

fn detect(code: &Rc<Code>, builder: &mut Builder) -> Contents {
    let Some(image) = code.image() else { return Contents::default() };
    let module = builder.profile().modules[code.module() as usize].name();
    let gdb_descriptor = match RUNTIMES.iter().any(|runtime| runtime.hides_gdb_descriptor(image)) {
        true => inspect::symbol(image, gdb::DESCRIPTOR),
        false => image.exported(gdb::DESCRIPTOR),
    };
    let mut contents = Contents { gdb_descriptor, ..Contents::default() };
    for (index, runtime) in RUNTIMES.iter().enumerate() {
        if let Some(table) = runtime.frame_table(image) {
            code.frame_table.get_or_init(|| table);
        }
        contents.subjects = contents.subjects.or_else(|| runtime.subjects(image));
        contents.jit_registry = contents.jit_registry.or_else(|| runtime.jit_registry(image));
        match runtime.detect(image) {
            None => continue,
            Some(Detection::Interpreter(interpreter)) => {
                log::info!("{module} holds {}", interpreter.name());
                contents.interpreters.push(Rc::new(InterpreterBinary::new(interpreter, code.clone())));
            }
            Some(Detection::UnknownVersion { name, fix }) => {
                builder.add_finding(unknown_runtime(&name, fix, module.clone()));
            }
            Some(Detection::SilentJit { name, fix }) => {
                let message = format!("{name} has not listed the code that it compiled, so that has no names.");
                contents.if_silent = Some(Finding::new("unknown-runtime", message).in_module(&*module).with_fix(fix));
            }
            Some(Detection::DescribedJit) => {}
            Some(Detection::Jit) => {
                log::info!("{module} holds a JIT whose code keeps frame pointers");
                contents.keeps_frame_pointers = true;
            }
        }
        contents.scheduler = contents.scheduler.or_else(|| runtime.scheduler(image));
        contents.runtimes.push(index);
    }
    contents
}
