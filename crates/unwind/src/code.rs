//! One module as the unwinder sees it: for each address, what to do next, worked out once.

use crate::chain::Link;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::disassemble::{LONGEST_CALL, ends_with_call};
use scoville_binary::{
    CfaRule, DebugSearch, Epilogues, FrameTable, Image, RegisterRule, UnwindRule, UnwindTables, WayOut, inspect,
};
use scoville_events::Arch;
use scoville_profile::{Gap, ModuleId};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) enum Step {
    Unwind(UnwindRule),
    /// Just after the system call that makes a thread: the rule holds for the parent, and the child begins here.
    AfterClone(UnwindRule),
    /// A thread or coroutine begins here.
    Root,
    /// This frame is real, and its caller cannot be found.
    Stuck(Gap),
    /// No call returns here, so the step before was misled.
    NotACaller,
}

struct KnownStep {
    step: Rc<Step>,
    /// In this window.
    is_used: bool,
}

pub struct Code {
    module: Cell<ModuleId>,
    binary: Option<(Arc<Image>, DebugSearch)>,
    tables: OnceCell<UnwindTables>,
    /// For one function of a JIT that gives no unwind table: its code.
    jit_function: Option<(Arch, Vec<u8>)>,
    is_generated: bool,
    /// What a runtime keeps in place of unwind tables.
    pub frame_table: OnceCell<Box<dyn FrameTable>>,
    function_starts: OnceCell<FxHashSet<u64>>,
    epilogues: RefCell<Epilogues>,
    steps: RefCell<FxHashMap<(u64, bool), KnownStep>>,
    /// By address, for call chains that another profiler followed.
    pub(crate) links: RefCell<FxHashMap<u64, Link>>,
}

impl Code {
    pub fn new(module: ModuleId, image: Arc<Image>, search: DebugSearch) -> Self {
        Self { binary: Some((image, search)), ..Self::opaque(module) }
    }

    /// Code of which nothing is known but where it lies.
    pub fn opaque(module: ModuleId) -> Self {
        Self {
            module: Cell::new(module),
            binary: None,
            jit_function: None,
            is_generated: false,
            frame_table: OnceCell::new(),
            tables: OnceCell::new(),
            function_starts: OnceCell::new(),
            epilogues: RefCell::default(),
            steps: RefCell::default(),
            links: RefCell::default(),
        }
    }

    /// One function from a JIT, whose addresses count from its start.
    pub fn jit_function(module: ModuleId, arch: Arch, code: Vec<u8>) -> Self {
        Self { jit_function: Some((arch, code)), ..Self::anonymous(module) }
    }

    /// Code in memory that has no file.
    pub fn anonymous(module: ModuleId) -> Self {
        Self { is_generated: true, ..Self::opaque(module) }
    }

    pub fn module(&self) -> ModuleId {
        self.module.get()
    }

    /// Each window of a recording numbers its modules anew. It inherits only the steps that the last one used.
    pub fn begin_window(&self, module: ModuleId) {
        self.module.set(module);
        self.steps.borrow_mut().retain(|_, known| std::mem::take(&mut known.is_used));
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.is_generated
    }

    /// Its binary and that binary's unwind tables, while the file is as it was.
    pub fn tables(&self) -> Option<(&Image, &UnwindTables)> {
        let (image, search) = self.binary.as_ref().filter(|(image, _)| image.is_unchanged())?;
        let tables = self.tables.get_or_init(|| {
            let mut tables = UnwindTables::of(image);
            if let Some(file) = search.separate_file(image) {
                tables.add_debug_frame(&file);
            }
            tables
        });
        Some((image, tables))
    }

    pub fn image(&self) -> Option<&Arc<Image>> {
        self.binary.as_ref().map(|(image, _)| image)
    }

    pub(crate) fn step(&self, address: u64, is_return_address: bool) -> Rc<Step> {
        let mut steps = self.steps.borrow_mut();
        let new = || KnownStep { step: Rc::new(self.work_out(address, is_return_address)), is_used: true };
        let known = steps.entry((address, is_return_address)).or_insert_with(new);
        known.is_used = true;
        known.step.clone()
    }

    fn work_out(&self, address: u64, is_return_address: bool) -> Step {
        if let Some((arch, code)) = &self.jit_function {
            return jit_step(*arch, code, address as usize, is_return_address);
        }
        let Some((image, tables)) = self.tables() else { return Step::Stuck(Gap::NoUnwindInfo) };
        let inside = address.wrapping_sub(is_return_address.into());
        match self.frame_table.get().and_then(|table| table.way_out(inside)) {
            Some(WayOut::Rule(rule)) => return Step::Unwind(rule),
            Some(WayOut::Root) => return Step::Root,
            Some(WayOut::OtherStack) => return Step::Stuck(Gap::OtherStack),
            None => {}
        }
        if !is_return_address && let Some(rule) = scoville_binary::pe::rule_between_calls(image, tables, address) {
            return Step::Unwind(rule);
        }
        // A call that never returns may be a function's last instruction, so look inside the call.
        let rule = tables.rule_at(inside);
        if is_return_address && !rule.as_ref().is_some_and(|rule| rule.is_signal_frame) && !follows_call(image, address)
        {
            // A coroutine is started with its entry stub as a made-up return address.
            return match tables.rule_at(address) {
                Some(rule) if rule.is_signal_frame => Step::Unwind(rule),
                Some(rule) if rule.function_start == address || rule.return_address == RegisterRule::Undefined => {
                    Step::Root
                }
                _ if follows_made_up_call(image, address) => Step::Root,
                _ => Step::NotACaller,
            };
        }
        match rule {
            Some(rule) => Step::Unwind(rule),
            None if !is_return_address && let Some(rule) = before_clone(image, tables, address) => {
                Step::AfterClone(rule)
            }
            None if is_entry_stub(image, address) || (is_return_address && follows_main(image, address)) => Step::Root,
            None if !is_return_address && (is_linkage_jump(image, address) || self.starts_function(image, address)) => {
                Step::Unwind(at_function_entry(image.arch, address))
            }
            None if !is_return_address && let Some(rule) = self.rule_from_epilogue(image, address) => {
                Step::Unwind(rule)
            }
            None => Step::Stuck(Gap::NoUnwindInfo),
        }
    }

    fn starts_function(&self, image: &Image, address: u64) -> bool {
        self.function_starts.get_or_init(|| inspect::function_starts(image)).contains(&address)
    }

    fn rule_from_epilogue(&self, image: &Image, address: u64) -> Option<UnwindRule> {
        let mut epilogues = (image.arch == Arch::X86_64).then(|| self.epilogues.borrow_mut())?;
        epilogues.follow(address, false, &|address| image.bytes_from(address).unwrap_or_default().into());
        epilogues.rule_at(address).cloned()
    }
}

fn follows_call(image: &Image, address: u64) -> bool {
    let before =
        (2..=LONGEST_CALL as u64).rev().find_map(|length| image.bytes_in(address.checked_sub(length)?..address));
    before.is_none_or(|code| ends_with_call(image.arch, code))
}

/// A fiber's trampoline pushes the address after itself, and jumps to the fiber's entry. Each is through a register.
fn follows_made_up_call(image: &Image, address: u64) -> bool {
    let before = address.checked_sub(3).and_then(|start| image.bytes_in(start..address));
    image.arch == Arch::X86_64 && matches!(before, Some([0x50..=0x57, 0xff, 0xe0..=0xe7]))
}

/// glibc ends the unwind table of `clone` just before its system call, where parent and child part.
fn before_clone(image: &Image, tables: &UnwindTables, address: u64) -> Option<UnwindRule> {
    const SYSCALL_THEN_TEST_RAX: [u8; 5] = [0x0f, 0x05, 0x48, 0x85, 0xc0];
    let mut starts = address.checked_sub(9)?..=address;
    let call =
        starts.find(|&start| image.bytes_from(start).is_some_and(|code| code.starts_with(&SYSCALL_THEN_TEST_RAX)))?;
    tables.rule_at(call.checked_sub(1)?)
}

/// The dynamic loader's entry code, and that of some C libraries, has no unwind table.
fn is_entry_stub(image: &Image, address: u64) -> bool {
    const LONGEST_STUB: u64 = 0x48;
    image.entry != 0 && address.wrapping_sub(image.entry) < LONGEST_STUB
}

/// musl calls `main` from a function with no unwind table and no name, which gives the result to `exit`.
fn follows_main(image: &Image, address: u64) -> bool {
    const RESULT_AS_ARGUMENT: [u8; 2] = [0x89, 0xc7];
    let next_callee = || inspect::called_before(image, address.checked_add(7)?);
    image.bytes_from(address).is_some_and(|code| code.starts_with(&RESULT_AS_ARGUMENT))
        && inspect::follows_indirect_call(image, address)
        && inspect::symbol(image, "__libc_start_main").is_some()
        && next_callee().is_some_and(|callee| inspect::symbol(image, "exit") == Some(callee))
}

/// Some linkers write no unwind table for their stubs. A stub's first jump has not touched the stack.
fn is_linkage_jump(image: &Image, address: u64) -> bool {
    let holds_it = |name: &&str| image.section_range(name).is_some_and(|range| range.contains(&address));
    let name = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().find(holds_it);
    name.and_then(|name| image.section(name)).is_some_and(|section| {
        // The first entry of `.plt` is the lazy binder, which does push.
        let stubs = scoville_binary::disassemble::indirect_jumps(image.arch, &section.data, section.address);
        stubs.iter().any(|(stub, _)| stub.contains(&address) && (stub.start % 8 == 0 || image.arch == Arch::Arm64))
    })
}

/// How to leave a function that has not yet touched the stack.
pub(crate) fn at_function_entry(arch: Arch, function_start: u64) -> UnwindRule {
    let (offset, return_address) = match arch {
        Arch::X86_64 => (8, RegisterRule::SavedAt(-8)),
        Arch::Arm64 => (0, RegisterRule::Register(30)),
    };
    let cfa = CfaRule::Offset { register: arch.stack_pointer(), offset };
    UnwindRule { cfa, return_address, registers: Vec::new(), is_signal_frame: false, function_start }
}

/// How to leave a function whose frame pointer is set up. It says nothing of the other registers.
pub(crate) fn by_frame_pointer(arch: Arch, function_start: u64) -> UnwindRule {
    let saved = (0..32).filter(|number| arch.callee_saved() >> number & 1 == 1);
    let registers = saved.map(|number| {
        (number, if number == arch.frame_pointer() { RegisterRule::SavedAt(-16) } else { RegisterRule::Undefined })
    });
    let cfa = CfaRule::Offset { register: arch.frame_pointer(), offset: 16 };
    UnwindRule {
        cfa,
        return_address: RegisterRule::SavedAt(-8),
        registers: registers.collect(),
        is_signal_frame: false,
        function_start,
    }
}

/// Outside the instructions that set its frame pointer up, a function's frame pointer is still its caller's.
fn jit_step(arch: Arch, code: &[u8], offset: usize, is_return_address: bool) -> Step {
    const PUSH_AND_SET: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
    const LONGEST_PREAMBLE: usize = 96;
    let set_up = code.windows(PUSH_AND_SET.len()).take(LONGEST_PREAMBLE).position(|bytes| bytes == PUSH_AND_SET);
    let mut rule = at_function_entry(Arch::X86_64, 0);
    match set_up.filter(|_| arch == Arch::X86_64) {
        None => return Step::Stuck(Gap::NoUnwindInfo),
        Some(_) if is_return_address => rule = by_frame_pointer(Arch::X86_64, 0),
        Some(push) if offset <= push || matches!(code.get(offset), Some(0xc2 | 0xc3)) => {}
        Some(push) if offset == push + 1 => {
            rule.cfa = CfaRule::Offset { register: Arch::X86_64.stack_pointer(), offset: 16 }
        }
        Some(_) => rule = by_frame_pointer(Arch::X86_64, 0),
    }
    Step::Unwind(rule)
}
