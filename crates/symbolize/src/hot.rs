//! Describes the hot instructions of one binary, and their loops.

use crate::lookup::Lookup;
use scoville_binary::inspect;
use scoville_machine::{Callee, Code, Flow, Op};
use scoville_profile::{HotInstruction, Operands};
use scoville_runtimes::advice;

/// An instruction with a smaller share of the time is not described.
pub const LEAST_SHARE: f64 = 0.002;
/// A JIT loads its callee's address this many bytes before the call, at most.
const LOAD_BEFORE_CALL: u64 = 64;

pub fn describe(lookup: &Lookup, address: u64, operands: Option<Operands>) -> Option<HotInstruction> {
    let image = lookup.binary.image;
    let code = Code { arch: image.arch, bytes_from: &|address| image.bytes_from(address) };
    let described = scoville_machine::describe(code, address, &|call| failure(lookup, call))?;
    Some(HotInstruction { operands, ..described })
}

fn failure(lookup: &Lookup, call: &Op) -> Option<String> {
    let (binary, address) = (lookup.binary, call.step.address);
    let at = |target| binary.symbols.at(target).filter(|it| it.range.start == target).map(|it| it.name.to_vec());
    let callee = match call.step.flow {
        Flow::Jump(target) => at(target),
        Flow::Call(Callee::At(target)) if let Some(name) = at(target) => Some(name),
        Flow::Call(Callee::Through(slot)) => inspect::pointer_at(binary.image, slot).and_then(at),
        _ => binary.symbols.referred_to(address.saturating_sub(LOAD_BEFORE_CALL)..call.step.end).map(<[u8]>::to_vec),
    };
    // The function that reports the failure may have been inlined.
    let frames = binary.source_frames(address);
    let inlined = frames.iter().skip(1).filter_map(|frame| Some(frame.function.as_ref()?.name.to_vec()));
    let mut names = callee.into_iter().chain(inlined).map(|name| lookup.demangle(&name, None).0);
    names.find(|name| advice::reports_a_failed_check(name)).map(|name| name.replace("@plt", ""))
}
