//! Symbolizes all the frames of one binary.

use crate::lookup::Lookup;
use crate::named::{Named, NamedModule};
use crate::{Job, Shares, findings, hot, listing, shared, tail_calls, twins};
use scoville_binary::{DebugSearch, Image};
use scoville_events::{Arch, is_agent};
use scoville_profile::{Finding, Label, Module, ModuleKind};
use scoville_runtimes::{Binary, Context, DebugStore, RUNTIMES, Resolved, UNKNOWN_RUNTIME};

pub fn name(job: &Job, image: &Image, search: DebugSearch, context: &Context, shares: &Shares) -> NamedModule {
    let store = DebugStore::find(image, search);
    name_with(job, &Lookup::new(&load(job.module, image, &store, context)), &store, shares)
}

pub fn load<'a>(module: &Module, image: &'a Image, store: &'a DebugStore, context: &'a Context) -> Binary<'a> {
    let mut binary = Binary::load(module.name(), image, store, context);
    binary.is_own &= module.kind() == ModuleKind::File;
    if module.kind() == ModuleKind::Vdso {
        binary.symbols.follow_jumps(image, &binary.tables);
    }
    binary
}

pub fn name_with(job: &Job, lookup: &Lookup, store: &DebugStore, shares: &Shares) -> NamedModule {
    let (binary, image, is_file) = (lookup.binary, lookup.binary.image, job.module.kind() == ModuleKind::File);
    if is_agent(job.module) {
        let frames = job.frames.iter().map(|&(address, id)| (id, in_agent(lookup, address))).collect();
        return NamedModule { id: job.id, frames, ..NamedModule::default() };
    }
    let frame = |&(address, id): &(u64, _)| {
        let instruction = if shares.executing(id) > 0.0 { listing::instruction_at(lookup, address) } else { None };
        let makes_no_system_call = makes_no_system_call(image, address);
        let operands = job.inputs.operands.get(&(job.id, address)).copied();
        let is_hot = shares.executing(id) >= hot::LEAST_SHARE || operands.is_some_and(|it| it.transfer_bytes.is_some());
        let hot = is_hot.then(|| hot::describe(lookup, address, operands)).flatten();
        (id, Named { places: lookup.places(address), instruction, makes_no_system_call, hot, ..Named::default() })
    };
    let frames: Vec<_> = job.frames.iter().map(frame).collect();
    let mut module = NamedModule {
        id: job.id,
        is_own: binary.is_own,
        callees: tail_calls::callees(lookup, job, shares),
        listings: listing::of_hot_functions(lookup, job, &frames, shares),
        frames,
        findings: Vec::new(),
    };
    if is_file && shares.matters(job.id, binary.is_own) {
        module.findings = findings::of_binary(lookup, &store.files, &module, &job.frames, shares);
    } else if job.module.kind() == ModuleKind::Jit {
        module.findings = lookup.faults();
    } else if is_file && shares.may_run_the_program(job.id) {
        module.findings = lookup.faults().into_iter().filter(|fault| fault.code == UNKNOWN_RUNTIME).collect();
    }
    // The lines of generated code would be of no use.
    let asks_for_lines = |finding: &Finding| ["no-debug-info", "no-symbols"].contains(&&*finding.code);
    if module.findings.iter().any(asks_for_lines) && RUNTIMES.iter().any(|runtime| runtime.has_generated(binary)) {
        module.findings.retain(|finding| !asks_for_lines(finding));
    }
    if binary.is_own {
        let finding = shared::tell_apart(lookup, &job.frames, &mut module.frames, shares);
        let finding = finding.or(twins::name(lookup, &job.frames, &mut module.frames));
        module.findings.extend(finding.map(|finding| finding.in_module(&binary.name)));
    }
    module
}

/// A thread stands after its system call, or at it if that is to be restarted.
fn makes_no_system_call(image: &Image, address: u64) -> bool {
    let call: &[u8] = if image.arch == Arch::X86_64 { &[0x0f, 0x05] } else { &[0x01, 0, 0, 0xd4] };
    let around = address.saturating_sub(call.len() as u64)..address.saturating_add(call.len() as u64);
    image.bytes_in(around).is_some_and(|code| !code.starts_with(call) && !code.ends_with(call))
}

/// The agent's lines are of no use to a user. Only what it exports in place of the C library keeps its name.
fn in_agent(lookup: &Lookup, address: u64) -> Named {
    let function = lookup.places(address).into_iter().next();
    match function.filter(|function| !function.name.contains("::")) {
        Some(function) => {
            Named { places: vec![Resolved { defined: None, line: None, ..function }], ..Named::default() }
        }
        None => Named::plain(Label::Profiler.name(), ""),
    }
}
