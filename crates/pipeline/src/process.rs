//! One process's code as of the current event, and the unwinding of a snapshot through it.

use crate::copies::Copies;
use crate::interpreters::Interpreters;
use crate::jit::Jit;
use crate::modules::Modules;
use crate::moment::Moment;
use crate::scheduler::LoadedScheduler;
use rustc_hash::FxHashMap;
use scoville_events::{Arch, Fault, Host, InterpreterId, Origin, Root, Snapshot, UserStack};
use scoville_profile::{Builder, Finding, Gap, ModuleId, text};
use scoville_runtimes::Subjects;
use scoville_unwind::{AddressSpace, Code, Unwound, learn_way_out};
use scoville_vm::RawFrame;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Default)]
pub struct Process {
    pub space: AddressSpace,
    pub interpreters: Interpreters,
    pub jit: Option<Jit>,
    pub scheduler: Option<LoadedScheduler>,
    pub subjects: FxHashMap<ModuleId, Rc<dyn Subjects>>,
    /// Its module for code that nothing describes.
    pub anonymous: Option<Rc<Code>>,
    pub copies: Copies,
    /// What to say if its JIT never lists its code.
    pub if_silent: Option<Finding>,
    /// Its root folder, when that is not ours.
    pub root: Option<Arc<Root>>,
}

impl Process {
    pub fn add_functions(
        &mut self,
        frames: (InterpreterId, &[RawFrame]),
        origin: Origin,
        modules: &mut Modules,
        builder: &mut Builder,
    ) {
        for script in self.interpreters.add_functions(frames, origin, builder) {
            let file = text::to_path(&builder.profile().scripts[script as usize].file);
            modules.inputs.script_files.add(file, self.root.as_ref().map(|root| &*root.path));
        }
    }

    pub fn anonymous(&mut self, builder: &mut Builder) -> Rc<Code> {
        self.anonymous.get_or_insert_with(|| Modules::anonymous(builder)).clone()
    }

    pub fn close(self, pid: u32, modules: &mut Modules, host: &dyn Host, builder: &mut Builder) {
        let Some(mut jit) = self.jit else { return };
        jit.close(pid, modules, host, builder);
        if let Some(finding) = self.if_silent.filter(|_| jit.is_silent()) {
            builder.add_finding(finding);
        }
    }

    pub fn unwind(
        &mut self,
        arch: Arch,
        at: Moment,
        snapshot: &Snapshot,
        modules: &mut Modules,
        host: &dyn Host,
        builder: &mut Builder,
    ) -> Unwound {
        /// Each round names one more piece of a JIT's code, or finds the way out of one.
        const MOST_ROUNDS: usize = 64;
        if let Some((jit, anonymous)) = self.jit.as_mut().zip(self.anonymous.as_ref()) {
            jit.forget_old_code(at, &mut self.space, anonymous, builder.profile());
        }
        let (mut unwound, mut finding) = unwind_once(arch, &self.space, &snapshot.user);
        for _ in 0..MOST_ROUNDS {
            let nameless = crate::jit::nameless_addresses(&unwound, builder.profile());
            let mut has_learnt = false;
            if !nameless.is_empty() {
                let anonymous = self.anonymous(builder);
                let jit = self.jit.get_or_insert_default();
                jit.look_for_perf_map(at, host, builder);
                jit.forget_old_code(at, &mut self.space, &anonymous, builder.profile());
                has_learnt = self.copies.restore(&nameless, &mut self.space, &*host.memory(at.tid))
                    || jit.place(arch, &nameless, &mut self.space, modules, host, builder);
                if !has_learnt {
                    jit.note_nameless(&unwound, builder.profile());
                }
            }
            if !has_learnt && unwound.gap == Some(Gap::NoUnwindInfo) {
                has_learnt = learn_way_out(arch, &mut self.space, &unwound, &*host.memory(at.tid));
            }
            if !has_learnt {
                break;
            }
            (unwound, finding) = unwind_once(arch, &self.space, &snapshot.user);
        }
        if let Some(finding) = finding {
            builder.add_finding(finding);
        }
        unwound
    }
}

/// With the finding about what limits the result, if anything does that its gap does not tell.
fn unwind_once(arch: Arch, space: &AddressSpace, user: &UserStack) -> (Unwound, Option<Finding>) {
    match user {
        UserStack::Absent => (Unwound { gap: Some(Gap::RegisterUnknown), ..Unwound::default() }, None),
        UserStack::Leaf(pc) => (scoville_unwind::leaf(space, *pc), None),
        UserStack::Chain(chain) => {
            let (unwound, has_unchecked_links) = scoville_unwind::check_chain(arch, space, chain);
            (unwound, has_unchecked_links.then(unchecked_callers))
        }
        UserStack::Copied { registers, stack } => {
            let mut unwound = scoville_unwind::unwind(arch, space, *registers, stack);
            let Some(error) = stack.failure.filter(|_| unwound.gap == Some(Gap::StackNotCopied)) else {
                return (unwound, None);
            };
            log::debug!("a stack was not copied: {error}");
            unwound.gap = Some(Gap::StackUnreadable);
            (unwound, if let Fault::Refused(number) = error.fault { Some(refused_stacks(number)) } else { None })
        }
    }
}

fn unchecked_callers() -> Finding {
    let message = "Some callers were found by frame pointers in code that has no unwind tables here. \
                   They could not be checked, and may be wrong.";
    Finding::new("unchecked-callers", message)
        .with_fix("Record with `perf record --call-graph dwarf`, or with scoville.")
}

fn refused_stacks(error_number: i32) -> Finding {
    let cause = std::io::Error::from_raw_os_error(error_number);
    Finding::new("unreadable-stacks", format!("The system refused to let some stacks be read: {cause}."))
        .with_fix("Run scoville as the program's owner, and allow it the process_vm_readv system call.")
}
