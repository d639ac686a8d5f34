//! `pclntab`, from Go 1.18 on.
//!
//! <https://github.com/golang/go/blob/go1.22.0/src/runtime/symtab.go>

use scoville_binary::{Image, inspect};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// Words of `moduledata`. Its first points to the table.
const MODULE_TEXT: usize = 22;
/// `gofunc` moves between versions.
const MODULE_GOFUNC: std::ops::Range<usize> = 38..48;
const PCDATA_INLINE_INDEX: u64 = 2;
const FUNCDATA_INLINE_TREE: u64 = 3;

/// All but the count are addresses.
#[derive(Clone, Copy)]
pub struct Table {
    has_first_lines: bool,
    /// The size of an instruction, as the pc tables count.
    quantum: u64,
    count: u64,
    text: u64,
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
    /// What the offsets of inline trees count from.
    gofunc: Option<u64>,
}

fn u32_at(image: &Image, base: u64, offset: u64) -> Option<u32> {
    Some(u32::from_le_bytes(*image.bytes_from(base.checked_add(offset)?)?.first_chunk()?))
}

/// `None` unless a string begins there.
fn string_at(image: &Image, table: u64, offset: u32) -> Option<&str> {
    let (before, from) = image.bytes_from(table)?.split_at_checked(offset as usize)?;
    let text = std::ffi::CStr::from_bytes_until_nul(from).ok()?.to_str().ok();
    text.filter(|_| before.last().is_none_or(|&byte| byte == 0))
}

impl Table {
    /// Through `moduledata`, since the table's own section may have been merged into another.
    pub fn find(image: &Image) -> Option<Self> {
        if !image.has_section(".go.buildinfo") {
            return None;
        }
        let sections = inspect::words_of(image, &[".go.module", ".noptrdata"]);
        sections.iter().flat_map(|words| words.windows(MODULE_GOFUNC.end)).find_map(|module| Self::of(image, module))
    }

    fn of(image: &Image, module: &[u64]) -> Option<Self> {
        let start = module[0];
        let (header, _) = image.bytes_from(start)?.first_chunk::<72>()?.as_chunks::<8>();
        let word = |index: usize| u64::from_le_bytes(header[index]);
        let part = |index| start.wrapping_add(word(index));
        let magic =
            Some(word(0) as u32).filter(|magic| [MAGIC_1_18, MAGIC_1_20].contains(magic) && module[1] == part(4))?;
        let table = Self {
            has_first_lines: magic == MAGIC_1_20,
            quantum: header[0][6].into(),
            count: word(1).min(u32::MAX.into()),
            text: module[MODULE_TEXT],
            names: part(4),
            units: part(5),
            files: part(6),
            values: part(7),
            functions: part(8),
            gofunc: None,
        };
        let mut candidates = module[MODULE_GOFUNC].iter().map(|&gofunc| Self { gofunc: Some(gofunc), ..table });
        Some(candidates.find(|candidate| candidate.has_sound_trees(image)).unwrap_or(table))
    }

    fn has_sound_trees(&self, image: &Image) -> bool {
        const CHECKED: usize = 20;
        const MOST_FUNCTIONS: u64 = 2000;
        let functions = (0..self.count.min(MOST_FUNCTIONS)).filter_map(|index| self.function(image, index));
        let mut with_trees = functions.filter(|function| function.inline_tree().is_some()).take(CHECKED);
        with_trees.all(|function| function.inlined(0).is_some_and(|call| call.name.contains('.')))
    }

    fn start_of(&self, image: &Image, index: u64) -> Option<u64> {
        self.text.checked_add(u32_at(image, self.functions, 8 * index)?.into())
    }

    fn function<'a>(&self, image: &'a Image, index: u64) -> Option<Function<'a>> {
        let record = self.functions.checked_add(u32_at(image, self.functions, 8 * index + 4)?.into())?;
        Some(Function {
            image,
            table: *self,
            record,
            start: self.start_of(image, index)?,
            end: self.start_of(image, index + 1)?,
        })
    }

    pub fn function_at<'a>(&self, image: &'a Image, address: u64) -> Option<Function<'a>> {
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.start_of(image, middle)? <= address { low = middle } else { high = middle }
        }
        self.function(image, low).filter(|function| (function.start..function.end).contains(&address))
    }
}

/// A `_func`.
pub struct Function<'a> {
    image: &'a Image,
    table: Table,
    record: u64,
    pub start: u64,
    end: u64,
}

pub struct Call<'a> {
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub first_line: Option<u32>,
}

/// An `inlinedCall`.
struct Inlined<'a> {
    name: &'a str,
    /// An address that has the position of the call.
    caller: u64,
    first_line: Option<u32>,
}

impl<'a> Function<'a> {
    const NAME: u64 = 1;
    const PCSP: u64 = 4;
    const PCFILE: u64 = 5;
    const PCLN: u64 = 6;
    const NPCDATA: u64 = 7;
    const CU_OFFSET: u64 = 8;
    const START_LINE: u64 = 9;

    fn field(&self, index: u64) -> Option<u32> {
        u32_at(self.image, self.record, 4 * index)
    }

    /// The field of four bytes that ends the record: `funcID`, `flag`, padding and `nfuncdata`.
    fn last_field(&self) -> u64 {
        Self::START_LINE + u64::from(self.table.has_first_lines)
    }

    pub fn name(&self) -> Option<&'a str> {
        string_at(self.image, self.table.names, self.field(Self::NAME)?)
    }

    pub fn switches_stacks(&self) -> bool {
        const FLAG_SPWRITE: u8 = 2;
        self.field(self.last_field()).is_some_and(|field| field.to_le_bytes()[1] & FLAG_SPWRITE != 0)
    }

    pub fn frame_size(&self, address: u64) -> Option<u32> {
        self.value(Self::PCSP, address)
    }

    /// From the pc table that a field names. `None` where the value is negative.
    fn value(&self, field: u64, address: u64) -> Option<u32> {
        let offset = self.field(field).filter(|&offset| offset != 0)?;
        let mut bytes = self.image.bytes_from(self.table.values.checked_add(offset.into())?)?;
        let mut varint = || {
            let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
            Some(bytes.split_off(..length)?.iter().rfold(0u32, |number, byte| number << 7 | u32::from(byte & 0x7f)))
        };
        let (mut value, mut pc) = (-1i32, self.start);
        while pc <= address {
            let change = varint().filter(|&change| change != 0 || pc == self.start)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            pc = pc.checked_add(u64::from(varint()?) * self.table.quantum)?;
        }
        value.try_into().ok()
    }

    fn inline_tree(&self) -> Option<u64> {
        let count = self.field(self.last_field())?.to_le_bytes()[3];
        let index = self.last_field() + 1 + u64::from(self.field(Self::NPCDATA)?) + FUNCDATA_INLINE_TREE;
        let offset =
            self.field(index).filter(|&offset| u64::from(count) > FUNCDATA_INLINE_TREE && offset != u32::MAX)?;
        self.table.gofunc?.checked_add(offset.into())
    }

    fn inlined(&self, index: u32) -> Option<Inlined<'a>> {
        let (size, name, parent_pc) = if self.table.has_first_lines { (16, 4, 8) } else { (20, 12, 16) };
        let field = |offset| u32_at(self.image, self.inline_tree()?, size * u64::from(index) + offset);
        Some(Inlined {
            name: string_at(self.image, self.table.names, field(name)?)?,
            caller: self.start.checked_add(field(parent_pc)?.into()).filter(|&caller| caller < self.end)?,
            first_line: field(12).filter(|_| self.table.has_first_lines),
        })
    }

    /// The calls that were inlined at an address, innermost first, and then the function itself.
    pub fn calls(&self, mut address: u64) -> Option<Vec<Call<'a>>> {
        const DEEPEST: usize = 256;
        let has_index = u64::from(self.field(Self::NPCDATA)?) > PCDATA_INLINE_INDEX;
        let mut calls = Vec::new();
        while calls.len() < DEEPEST {
            let (file, line) = (self.file(address), self.value(Self::PCLN, address));
            let index = self.value(self.last_field() + 1 + PCDATA_INLINE_INDEX, address).filter(|_| has_index);
            let Some(index) = index else {
                let first_line = self.field(Self::START_LINE).filter(|_| self.table.has_first_lines);
                let first_line = first_line.or_else(|| self.value(Self::PCLN, self.start));
                calls.push(Call { name: self.name()?, file, line, first_line });
                return Some(calls);
            };
            let Inlined { name, caller, first_line } = self.inlined(index)?;
            calls.push(Call { name, file, line, first_line });
            address = caller;
        }
        None
    }

    fn file(&self, address: u64) -> Option<&'a str> {
        let index = u64::from(self.field(Self::CU_OFFSET)?) + u64::from(self.value(Self::PCFILE, address)?);
        string_at(self.image, self.table.files, u32_at(self.image, self.table.units, 4 * index)?)
    }
}
