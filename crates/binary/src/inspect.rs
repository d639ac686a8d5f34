//! What a stripped binary still tells about its functions, through its code and its data.

use crate::{CfaRule, Image, UnwindTables, disassemble};
use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use object::{Object, ObjectSymbol, RelocationTarget};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::Arch;
use std::ops::Range;

/// Where a name is defined, exported or not.
pub fn symbol(image: &Image, name: &str) -> Option<u64> {
    image
        .exported(name)
        .or_else(|| Some(image.object()?.symbol_by_name(name).filter(|symbol| symbol.is_definition())?.address()))
}

/// The function around an address, then the other parts that the compiler split it into.
pub fn function_parts(image: &Image, tables: &UnwindTables, address: u64) -> Vec<Range<u64>> {
    let mut parts: Vec<Range<u64>> = tables.function_at(address).into_iter().collect();
    let Some(first) = parts.first().cloned() else { return parts };
    // A jump that lands where a frame is already built stays within one function.
    let is_bare =
        |cfa| matches!(cfa, CfaRule::Offset { register, offset: ..=8 } if register == image.arch.stack_pointer());
    let is_mid_frame = |target| tables.rule_at(target).is_some_and(|rule| !is_bare(rule.cfa));
    let mut seen = FxHashSet::default();
    for instruction in
        disassemble::instructions(image.arch, image.bytes_in(first.clone()).unwrap_or_default(), first.start)
    {
        let leaves = |target: &u64| parts.iter().all(|part| !part.contains(target)) && seen.insert(*target);
        let target = instruction.target.filter(leaves).filter(|&target| is_mid_frame(target));
        parts.extend(target.and_then(|target| tables.function_at(target)));
    }
    parts
}

/// The addresses of the x86 instructions that seem to name the C string that begins with `text`.
pub fn string_users(image: &Image, text: &str) -> Vec<u64> {
    let (Some(strings), Some(code), Arch::X86_64) = (image.section(".rodata"), image.section(".text"), image.arch)
    else {
        return Vec::new();
    };
    let Some(target) =
        memchr::memmem::find(&strings.data, text.as_bytes()).map(|offset| strings.address + offset as u64)
    else {
        return Vec::new();
    };
    let names_target = |&(bytes, address): &(&[u8], u64)| {
        let operand = i32::from_le_bytes([bytes[2], bytes[3], bytes[4], bytes[5]]).into();
        let is_relative_lea =
            bytes[0] == 0x8d && bytes[1] & 0xc7 == 0x05 && (address + 6).wrapping_add_signed(operand) == target;
        is_relative_lea || (bytes[1] & 0xf8 == 0xb8 && operand as u64 == target)
    };
    code.data.windows(6).zip(code.address..).filter(names_target).map(|(_, address)| address + 1).collect()
}

/// The words of the initialised data sections, as they are once loaded at address 0.
pub fn data_words(image: &Image) -> Vec<Vec<u64>> {
    words_of(image, &[".data", ".data.rel.ro", ".rodata"])
}

pub fn words_of(image: &Image, sections: &[&str]) -> Vec<Vec<u64>> {
    let relocations = image
        .object()
        .into_iter()
        .flat_map(|file| file.dynamic_relocations().into_iter().flatten().collect::<Vec<_>>());
    let relative = relocations.filter(|(_, relocation)| {
        relocation.target() == RelocationTarget::Absolute && !relocation.has_implicit_addend()
    });
    let pointers: FxHashMap<u64, u64> = relative.map(|(slot, relocation)| (slot, relocation.addend() as u64)).collect();
    let words = |section: crate::section::Section| {
        let slots = section.data.as_chunks::<8>().0.iter().zip((section.address..).step_by(8));
        slots.map(|(bytes, slot)| pointers.get(&slot).copied().unwrap_or(u64::from_le_bytes(*bytes))).collect()
    };
    sections.iter().filter_map(|name| image.section(name)).map(words).collect()
}

/// The address that the loader puts in this slot, if it is one of the binary's own.
pub fn pointer_at(image: &Image, slot: u64) -> Option<u64> {
    let pointers = image.pointers.get_or_init(|| {
        let file = image.object();
        let relocations = file.as_ref().and_then(|file| file.dynamic_relocations());
        let own = relocations.into_iter().flatten().filter(|(_, it)| it.target() == RelocationTarget::Absolute);
        let mut pointers: Vec<_> = own.map(|(slot, relocation)| (slot, relocation.addend() as u64)).collect();
        pointers.sort_unstable();
        pointers
    });
    Some(pointers[pointers.binary_search_by_key(&slot, |&(slot, _)| slot).ok()?].1)
}

/// The C string at an address, if it is short and printable ASCII.
pub fn short_string(image: &Image, address: u64) -> Option<&str> {
    let bytes = image.bytes_from(address)?;
    let text = &bytes[..memchr::memchr(0, &bytes[..bytes.len().min(200)])?];
    std::str::from_utf8(text).ok().filter(|_| !text.is_empty() && text.iter().all(u8::is_ascii_graphic))
}

/// The functions of this binary that the one at `function` calls or jumps to directly.
pub fn local_callees(image: &Image, tables: &UnwindTables, function: u64) -> Vec<u64> {
    let Some(range) = tables.function_at(function) else { return Vec::new() };
    let instructions =
        disassemble::instructions(image.arch, image.bytes_in(range.clone()).unwrap_or_default(), range.start);
    instructions
        .filter_map(|instruction| instruction.target)
        .filter(|&target| tables.function_at(target).is_some_and(|callee| callee.start == target))
        .collect()
}

/// The addresses at which a symbol or a start-up section says that a function begins.
pub fn function_starts(image: &Image) -> FxHashSet<u64> {
    let sections = [".init", ".fini"].into_iter().filter_map(|name| image.section_range(name));
    let mut starts: FxHashSet<u64> = sections.map(|range| range.start).collect();
    if let Some(file) = image.object() {
        let functions = file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text);
        starts.extend(functions.map(|symbol| symbol.address()));
    }
    starts
}

/// How far below its frame pointer an x86 function's prologue moves the stack pointer, and whether
/// the function moves it further by an amount that only it knows.
pub fn frame_size(image: &Image, function: Range<u64>) -> Option<(u64, bool)> {
    use iced_x86::{FlowControl, Register};
    let code = image.bytes_in(function.clone()).filter(|_| image.arch == Arch::X86_64)?;
    let sets_frame_pointer = |one: &iced_x86::Instruction| {
        (one.mnemonic(), one.op0_register(), one.op1_register()) == (Mnemonic::Mov, Register::RBP, Register::RSP)
    };
    let (mut size, mut is_variable, mut is_prologue) = (None::<u64>, false, true);
    for instruction in Decoder::with_ip(64, code, function.start, DecoderOptions::NONE) {
        let Some(size) = size.as_mut() else {
            size = sets_frame_pointer(&instruction).then_some(0);
            continue;
        };
        is_prologue &= instruction.flow_control() == FlowControl::Next;
        let moves_sp = instruction.op0_kind() == OpKind::Register && instruction.op0_register() == Register::RSP;
        match (instruction.mnemonic(), instruction.try_immediate(1).ok().filter(|_| moves_sp)) {
            (Mnemonic::Push, _) if is_prologue => *size = size.wrapping_add(8),
            (Mnemonic::Sub, Some(amount)) if is_prologue => *size = size.wrapping_add(amount),
            (Mnemonic::Add, Some(amount)) if is_prologue && (amount as i64) < 0 => *size = size.wrapping_sub(amount),
            (Mnemonic::Sub, Some(amount)) => is_variable |= amount > 32,
            (Mnemonic::Sub | Mnemonic::And, _) => is_variable |= moves_sp,
            _ => {}
        }
    }
    size.map(|size| (size, is_variable))
}

/// Whether the x86 prologue at the start of this range points the frame pointer at the function's frame.
pub fn sets_frame_pointer(image: &Image, executed: Range<u64>) -> bool {
    use iced_x86::Register::{RBP, RSP};
    const LONGEST_PROLOGUE: usize = 12;
    let code = image.bytes_in(executed.clone()).unwrap_or_default();
    let mut saved_at = None;
    for one in Decoder::with_ip(64, code, executed.start, DecoderOptions::NONE).into_iter().take(LONGEST_PROLOGUE) {
        let slot = (one.memory_base() == RSP).then(|| one.memory_displacement64());
        match (one.mnemonic(), one.op0_register(), one.op1_register()) {
            (Mnemonic::Push, register, _) => saved_at = (register == RBP).then_some(0),
            (Mnemonic::Mov, _, RBP) if slot.is_some() => saved_at = slot,
            // The register must point at its own saved value, which lies just below the return address.
            (Mnemonic::Mov, RBP, RSP) => return saved_at == Some(0),
            (Mnemonic::Lea, RBP, _) => return slot.is_some() && saved_at == slot && slot != Some(0),
            (Mnemonic::Sub, RSP, _) => saved_at = None,
            _ => {}
        }
    }
    false
}

/// The target of the direct x86 call that returns to this address.
pub fn called_before(image: &Image, return_address: u64) -> Option<u64> {
    let [0xe8, distance @ ..] = *image.bytes_in(return_address.checked_sub(5)?..return_address)?.first_chunk::<5>()?
    else {
        return None;
    };
    (image.arch == Arch::X86_64).then(|| return_address.wrapping_add_signed(i32::from_le_bytes(distance).into()))
}

/// The same, where the call may also go through the table of global offsets.
pub fn any_called_before(image: &Image, return_address: u64) -> Option<u64> {
    match *image.bytes_in(return_address.checked_sub(6)?..return_address)?.first_chunk::<6>()? {
        [0xff, 0x15, distance @ ..] if image.arch == Arch::X86_64 => {
            pointer_at(image, return_address.wrapping_add_signed(i32::from_le_bytes(distance).into()))
        }
        _ => called_before(image, return_address),
    }
}

/// Whether an x86 call through a register or memory returns to this address.
pub fn follows_indirect_call(image: &Image, return_address: u64) -> bool {
    let before = image.bytes_in(return_address.saturating_sub(disassemble::LONGEST_CALL as u64)..return_address);
    !called_before(image, return_address).is_some_and(|callee| image.is_code(callee))
        && before.is_some_and(|code| disassemble::ends_with_indirect_call(image.arch, code))
}

/// The extent of a function whose symbol states none, as hand-written assembly may leave it.
pub(crate) fn function_from(image: &Image, start: u64) -> Option<Range<u64>> {
    let code = image.bytes_from(start).filter(|_| image.is_code(start))?;
    Some(start..disassemble::end_of_function(image.arch, code, start)?)
}

/// Every function with one of these names, and every copy or part that the optimiser made of one.
pub fn functions_named(image: &Image, names: &[&str]) -> Vec<Range<u64>> {
    let is_named = |symbol: &str, name: &str| symbol.starts_with(name) && crate::without_clone_suffix(symbol) == name;
    functions_where(image, |symbol| names.iter().any(|name| is_named(symbol, name)))
}

/// Every function whose symbol passes a test.
pub fn functions_where(image: &Image, is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
    let Some(file) = image.object() else { return Vec::new() };
    file.symbols()
        .chain(file.dynamic_symbols())
        .filter(|symbol| symbol.name().is_ok_and(&is_wanted))
        .map(|symbol| {
            let is_unsized = symbol.size() == 0 && symbol.kind() == object::SymbolKind::Text;
            let by_flow = is_unsized.then(|| function_from(image, symbol.address())).flatten();
            by_flow.unwrap_or(symbol.address()..symbol.address().saturating_add(symbol.size()))
        })
        .collect()
}
