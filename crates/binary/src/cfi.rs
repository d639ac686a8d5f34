//! Unwind tables: for each address, how to find the caller's registers.

use crate::Image;
use crate::arm64_vdso::Arm64Vdso;
use crate::pe::FunctionTable;
use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    UnwindSection,
};
use scoville_events::Arch;
use std::ops::Range;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// DWARF expression bytecode.
pub type Expression = Box<[u8]>;

#[derive(Clone, Debug, PartialEq)]
pub enum CfaRule {
    Offset { register: u16, offset: i64 },
    Expression(Expression),
}

#[derive(Clone, Debug, PartialEq)]
pub enum RegisterRule {
    Undefined,
    Register(u16),
    /// Saved at this offset from the canonical frame address (CFA).
    SavedAt(i64),
    CfaPlus(i64),
    SavedAtExpression(Expression),
    Expression(Expression),
}

#[derive(Clone, Debug, PartialEq)]
pub struct UnwindRule {
    pub cfa: CfaRule,
    /// `Undefined` in a thread's outermost frame.
    pub return_address: RegisterRule,
    pub registers: Vec<(u16, RegisterRule)>,
    /// The caller was interrupted rather than calling, so its address is not a return address.
    pub is_signal_frame: bool,
    pub function_start: u64,
}

/// A copy of a section, so that unwinding is safe from a file that changes under its mapping.
struct Table {
    data: Vec<u8>,
    bases: BaseAddresses,
    is_debug_frame: bool,
    /// Each function's start with the offset of its entry, by address.
    index: Vec<(u64, usize)>,
}

pub struct UnwindTables {
    arch: Arch,
    tables: Vec<Table>,
    vdso: Option<Arm64Vdso>,
    function_table: Option<FunctionTable>,
}

/// Runs `$body` with `$section` bound to the table as gimli's type for it.
macro_rules! with_section {
    ($table:expr, $arch:expr, |$section:ident| $body:expr) => {{
        let vendor = if $arch == Arch::Arm64 { gimli::Vendor::AArch64 } else { gimli::Vendor::Default };
        if $table.is_debug_frame {
            let mut $section = DebugFrame::new(&$table.data, LittleEndian);
            $section.set_vendor(vendor);
            $body
        } else {
            let mut $section = EhFrame::new(&$table.data, LittleEndian);
            $section.set_vendor(vendor);
            $body
        }
    }};
}

impl UnwindTables {
    pub fn of(image: &Image) -> Self {
        let mut tables = Self {
            arch: image.arch,
            tables: Vec::new(),
            vdso: Arm64Vdso::of(image),
            function_table: FunctionTable::of(image),
        };
        tables.add_eh_frame(image);
        tables.add_debug_frame(image);
        tables
    }

    pub fn is_empty(&self) -> bool {
        self.tables.iter().all(|table| table.index.is_empty()) && self.function_table.is_none()
    }

    pub(crate) fn function_table(&self) -> Option<&FunctionTable> {
        self.function_table.as_ref()
    }

    fn add_eh_frame(&mut self, image: &Image) {
        let header = image.unwind_index_address().and_then(|address| read_header(image, address));
        let section = image.section(".eh_frame").map(|section| (section.address, section.data.into_owned()));
        let from_header =
            || header.as_ref().and_then(|(address, _)| Some((*address, image.bytes_from(*address)?.to_vec())));
        let Some((address, data)) = section.or_else(from_header) else { return };
        let index = header.filter(|(indexed, _)| *indexed == address).map(|(_, index)| index).unwrap_or_default();
        self.add(Table { data, bases: BaseAddresses::default().set_eh_frame(address), is_debug_frame: false, index });
    }

    /// Adds the `.debug_frame` of the binary itself or of its debug file.
    pub fn add_debug_frame(&mut self, image: &Image) {
        if let Some(section) = image.section(".debug_frame") {
            self.add(Table {
                data: section.data.into_owned(),
                bases: BaseAddresses::default(),
                is_debug_frame: true,
                index: Vec::new(),
            });
        }
    }

    fn add(&mut self, mut table: Table) {
        if table.index.is_empty() {
            table.index = with_section!(table, self.arch, |section| scan(&section, &table.bases));
        }
        table.index.sort_unstable();
        self.tables.push(table);
    }

    pub fn rule_at(&self, address: u64) -> Option<UnwindRule> {
        if let Some(table) = &self.function_table {
            return table.rule_at(address);
        }
        if let Some(rule) = self.vdso.as_ref().and_then(|vdso| vdso.rule_at(address)) {
            return Some(rule);
        }
        self.tables.iter().find_map(|table| {
            with_section!(table, self.arch, |section| rule(&section, table, &entry(&section, table, address)?, address))
        })
    }

    /// The bounds of the function around an address, which stripping leaves intact.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        if let Some(table) = &self.function_table {
            return table.function_at(address);
        }
        self.tables.iter().find_map(|table| {
            with_section!(table, self.arch, |section| {
                entry(&section, table, address).map(|entry| entry.initial_address()..entry.end_address())
            })
        })
    }
}

/// The address of `.eh_frame`, and the linker's index of it if it made one.
fn read_header(image: &Image, address: u64) -> Option<(u64, Vec<(u64, usize)>)> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    let header = EhFrameHdr::new(image.bytes_from(address)?, LittleEndian).parse(&bases, 8).ok()?;
    let frames = header.eh_frame_ptr().direct().ok()?;
    let mut index = Vec::new();
    if let Some(table) = header.table() {
        let mut rows = table.iter(&bases);
        while let Ok(Some((start, entry))) = rows.next() {
            index.push((start.pointer(), entry.pointer().wrapping_sub(frames) as usize));
        }
    }
    Some((frames, index))
}

fn scan<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            // Linkers leave the entries of discarded functions at address 0.
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index
}

fn entry<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    table: &Table,
    address: u64,
) -> Option<FrameDescriptionEntry<Slice<'a>>> {
    let after = table.index.partition_point(|&(start, _)| start <= address);
    let (_, offset) = table.index[after.checked_sub(1)?];
    section
        .fde_from_offset(&table.bases, offset.into(), S::cie_from_offset)
        .ok()
        .filter(|entry| entry.contains(address))
}

fn rule<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    table: &Table,
    entry: &FrameDescriptionEntry<Slice<'a>>,
    address: u64,
) -> Option<UnwindRule> {
    let mut context = gimli::UnwindContext::new();
    let row = entry.unwind_info_for_address(section, &table.bases, &mut context, address).ok()?;
    let bytecode =
        |expression: &gimli::UnwindExpression<usize>| expression.get(section).ok().map(|code| code.0.slice().into());
    let convert = |register: gimli::Register, rule: &gimli::RegisterRule<usize>| {
        Some(match rule {
            gimli::RegisterRule::SameValue => RegisterRule::Register(register.0),
            gimli::RegisterRule::Register(other) => RegisterRule::Register(other.0),
            gimli::RegisterRule::Offset(offset) => RegisterRule::SavedAt(*offset),
            gimli::RegisterRule::ValOffset(offset) => RegisterRule::CfaPlus(*offset),
            gimli::RegisterRule::Expression(code) => RegisterRule::SavedAtExpression(bytecode(code)?),
            gimli::RegisterRule::ValExpression(code) => RegisterRule::Expression(bytecode(code)?),
            _ => RegisterRule::Undefined,
        })
    };
    let link = entry.cie().return_address_register();
    let mut return_address = RegisterRule::Register(link.0);
    let mut registers = Vec::new();
    for (register, rule) in row.registers() {
        if *register == link {
            return_address = convert(link, rule)?;
        } else if register.0 < 32 {
            registers.push((register.0, convert(*register, rule)?));
        }
    }
    let cfa = match row.cfa() {
        gimli::CfaRule::RegisterAndOffset { register, offset } => {
            CfaRule::Offset { register: register.0, offset: *offset }
        }
        gimli::CfaRule::Expression(code) => CfaRule::Expression(bytecode(code)?),
    };
    Some(UnwindRule {
        cfa,
        return_address,
        registers,
        is_signal_frame: entry.is_signal_trampoline(),
        function_start: entry.initial_address(),
    })
}
