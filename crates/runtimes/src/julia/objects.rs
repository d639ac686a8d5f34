//! Julia's methods and lowered code, in the memory of a process.
//!
//! <https://github.com/JuliaLang/julia/blob/v1.12.0/src/julia.h>, and `ircode.c` beside it for `codelocs`.

use super::{NAME, TOP_LEVEL, symbols};
use scoville_binary::DebugInfo;
use scoville_events::{Memory, read_bytes};
use scoville_profile::{ScriptFunction, text};

/// The small tags that stand for these types in an object's header.
const SYMBOL: u64 = 7;
const MODULE: u64 = 8;
const STRING: u64 = 10;
/// A symbol's text follows two links and a hash.
const SYMBOL_TEXT: u64 = 24;
const MOST_EXPANSIONS: usize = 64;

enum Lines {
    /// Until 1.11: for each statement, an index into a vector of `LineInfoNode`s.
    Nodes {
        codelocs: u64,
        linetable: u64,
    },
    Packed(Packed),
}

/// From 1.12: a `DebugInfo`, whose `def` is the file.
#[derive(Clone, Copy)]
struct Packed {
    debuginfo: u64,
    codelocs: u64,
    edges: u64,
    linetable: u64,
}

/// Offsets in methods, and in their instances.
pub struct Methods {
    code_def: u64,
    instance_def: u64,
    method_name: u64,
    method_file: u64,
    method_line: u64,
}

/// Offsets in the interpreter's state, and in the code that it runs.
pub struct Statements {
    state_src: u64,
    state_ip: u64,
    lines: Lines,
}

#[derive(Clone, Copy)]
pub struct Place {
    /// The address of a symbol.
    pub file: u64,
    pub line: u32,
}

fn is_a(tag: u64, object: u64, memory: &dyn Memory) -> bool {
    memory.u64_at(object.wrapping_sub(8)).is_ok_and(|header| header >> 4 == tag)
}

fn symbol(object: u64, memory: &dyn Memory) -> Option<Vec<u8>> {
    const LONGEST: usize = 4096;
    // Each read stays within one page.
    const STEP: u64 = 64;
    let (mut bytes, mut next) = (Vec::new(), is_a(SYMBOL, object, memory).then(|| object.wrapping_add(SYMBOL_TEXT))?);
    while !bytes.contains(&0) && bytes.len() < LONGEST {
        let length = STEP - next % STEP;
        bytes.extend(read_bytes(memory, next, length as usize).ok()?);
        next = next.wrapping_add(length);
    }
    bytes.truncate(bytes.iter().position(|&byte| byte == 0)?);
    Some(bytes)
}

impl Methods {
    /// `address` lies in a unit that declares them.
    pub fn of(debug: &DebugInfo, address: u64) -> Option<Self> {
        let offset = |kind, member| debug.member_offset(address, &[kind, member]);
        Some(Self {
            code_def: offset("_jl_code_instance_t", "def")?,
            instance_def: offset("_jl_method_instance_t", "def")?,
            method_name: offset("_jl_method_t", "name")?,
            method_file: offset("_jl_method_t", "file")?,
            method_line: offset("_jl_method_t", "line")?,
        })
    }

    pub fn of_code(&self, code: u64, memory: &dyn Memory) -> Option<ScriptFunction> {
        self.of_instance(memory.field(code, self.code_def).ok()?, memory)
    }

    pub fn of_instance(&self, instance: u64, memory: &dyn Memory) -> Option<ScriptFunction> {
        let method = memory.field(instance, self.instance_def).ok()?;
        let compiled = ScriptFunction { language: NAME.into(), is_being_compiled: true, ..ScriptFunction::default() };
        if is_a(MODULE, method, memory) {
            return Some(ScriptFunction { name: TOP_LEVEL.into(), ..compiled });
        }
        let text_of = |member| symbol(memory.field(method, member).ok()?, memory);
        Some(ScriptFunction {
            name: symbols::as_written(&text::from_bytes(&text_of(self.method_name)?)).0.into(),
            file: text_of(self.method_file)?,
            first_line: memory.u32_field(method, self.method_line).ok()?,
            ..compiled
        })
    }
}

impl Statements {
    /// `address` lies in the interpreter.
    pub fn of(debug: &DebugInfo, address: u64) -> Option<Self> {
        let offset = |kind, member| debug.member_offset(address, &[kind, member]);
        let lines = match offset("_jl_code_info_t", "debuginfo") {
            Some(debuginfo) => Lines::Packed(Packed {
                debuginfo,
                codelocs: offset("_jl_debuginfo_t", "codelocs")?,
                edges: offset("_jl_debuginfo_t", "edges")?,
                linetable: offset("_jl_debuginfo_t", "linetable")?,
            }),
            None => Lines::Nodes {
                codelocs: offset("_jl_code_info_t", "codelocs")?,
                linetable: offset("_jl_code_info_t", "linetable")?,
            },
        };
        Some(Self {
            state_src: offset("interpreter_state", "src")?,
            state_ip: offset("interpreter_state", "ip")?,
            lines,
        })
    }

    /// The interpreter's state lies on the stack.
    pub fn current(&self, state: u64, stack: &dyn Memory, memory: &dyn Memory) -> Option<(ScriptFunction, u32)> {
        let (code, index) = (stack.field(state, self.state_src).ok()?, stack.field(state, self.state_ip).ok()?);
        let start = self.start_of(code, memory)?;
        let places = match self.lines {
            Lines::Nodes { codelocs, linetable } => {
                let indices = memory.u64_at(memory.field(code, codelocs).ok()?).ok()?;
                let node = memory.u32_field(indices, index.checked_mul(4)?).ok()?;
                by_nodes(memory.field(code, linetable).ok()?, node, memory)?
            }
            Lines::Packed(table) => table.places(code, index.checked_add(1)?, memory)?,
        };
        // What a macro was given lies within the macro's code.
        let innermost = places.iter().rfind(|place| place.file == start.file).unwrap_or(&start);
        Some((start.statement(memory)?, innermost.line))
    }

    /// Where lowered code says that it begins.
    pub fn start_of(&self, code: u64, memory: &dyn Memory) -> Option<Place> {
        let places = match self.lines {
            Lines::Nodes { linetable, .. } => by_nodes(memory.field(code, linetable).ok()?, 1, memory),
            Lines::Packed(table) => table.places(code, 0, memory),
        };
        places?.first().copied()
    }

    /// The line of `Expr(:toplevel, line, statement)`, which `include` fills anew for each statement.
    pub fn included(&self, expression: u64, memory: &dyn Memory) -> Option<Place> {
        const ARGUMENTS: u64 = 8;
        let length_offset = if let Lines::Nodes { .. } = self.lines { 8 } else { 16 };
        let arguments = memory.field(expression, ARGUMENTS).ok()?;
        memory.field(arguments, length_offset).ok().filter(|&length| length == 2)?;
        let node = memory.u64_at(memory.u64_at(arguments).ok()?).ok()?;
        let file = memory.field(node, 8).ok().filter(|&file| is_a(SYMBOL, file, memory))?;
        Some(Place { file, line: memory.u64_at(node).ok()?.try_into().ok()? })
    }
}

impl Place {
    /// The statement that begins here.
    pub fn statement(self, memory: &dyn Memory) -> Option<ScriptFunction> {
        // Code that `eval` was given has no file.
        let file = symbol(self.file, memory).filter(|file| file != b"none")?;
        let (name, language) = (TOP_LEVEL.into(), NAME.into());
        Some(ScriptFunction { name, language, file, first_line: self.line, ..ScriptFunction::default() })
    }
}

fn string(object: u64, memory: &dyn Memory) -> Option<Vec<u8>> {
    const LONGEST: u64 = 1 << 20;
    let length = memory.u64_at(object).ok().filter(|&length| length <= LONGEST && is_a(STRING, object, memory))?;
    read_bytes(memory, object.wrapping_add(8), length as usize).ok()
}

/// A statement's place, then those in the macros that it expands. The nodes count from 1.
fn by_nodes(nodes: u64, mut index: u32, memory: &dyn Memory) -> Option<Vec<Place>> {
    const FILE: u64 = 16;
    const LINE: u64 = 24;
    const INLINED_AT: u64 = 28;
    // A vector begins with a pointer to its elements.
    let (nodes, mut places) = (memory.u64_at(nodes).ok()?, Vec::new());
    while index > 0 && places.len() < MOST_EXPANSIONS {
        let node = memory.field(nodes, 8 * u64::from(index - 1)).ok()?;
        places.insert(0, Place { file: memory.field(node, FILE).ok()?, line: memory.u32_field(node, LINE).ok()? });
        index = memory.u32_field(node, INLINED_AT).ok()?;
    }
    Some(places)
}

impl Packed {
    /// As for [`by_nodes`].
    fn places(self, code: u64, mut statement: u64, memory: &dyn Memory) -> Option<Vec<Place>> {
        let (mut info, mut places) = (memory.field(code, self.debuginfo).ok()?, Vec::new());
        // Inference puts a table of its own in front.
        if !is_a(SYMBOL, memory.u64_at(info).ok()?, memory) {
            info = memory.field(info, self.linetable).ok()?;
        }
        while places.len() < MOST_EXPANSIONS {
            let entry = packed_entry(&string(memory.field(info, self.codelocs).ok()?, memory)?, statement)?;
            places.push(Place { file: memory.u64_at(info).ok()?, line: entry.line });
            if entry.edge == 0 {
                break;
            }
            // A simple vector's elements follow its length.
            info = memory.field(memory.field(info, self.edges).ok()?, 8 * u64::from(entry.edge)).ok()?;
            statement = entry.statement.into();
        }
        Some(places)
    }
}

struct Entry {
    line: u32,
    /// Which macro's table goes on from here, or 0, and at which of its statements.
    edge: u32,
    statement: u32,
}

/// A header of three numbers sets the sizes. The first line follows, and then an entry for each statement.
/// Statements count from 1, and 0 stands for that first line.
fn packed_entry(codelocs: &[u8], statement: u64) -> Option<Entry> {
    let (header, entries) = codelocs.split_first_chunk::<12>()?;
    let [offset, most_lines, most_edges] = [0, 1, 2].map(|index| u32::from_le_bytes(header.as_chunks().0[index]));
    let width = |largest| 1 + usize::from(largest >= 0xff) + 2 * usize::from(largest >= 0xffff);
    let (line_size, edge_size) = (width(most_lines), if most_edges == 0 { 0 } else { width(most_edges) });
    let (first, entries) = entries.split_at_checked(line_size)?;
    let entry_size = line_size + 2 * edge_size;
    let upto = entries.get(..usize::try_from(statement).ok()?.checked_mul(entry_size)?)?.chunks_exact(entry_size);
    let number = |entry: &[u8], start: usize, size: usize| {
        entry.iter().skip(start).take(size).rfold(0, |number, &byte| number << 8 | u32::from(byte))
    };
    // A statement with no line belongs with the one before it.
    let entry = upto.rev().chain([first]).find(|entry| number(entry, 0, line_size) > 0)?;
    Some(Entry {
        line: number(entry, 0, line_size).wrapping_add(offset).wrapping_sub(1),
        edge: number(entry, line_size, edge_size),
        statement: number(entry, line_size + edge_size, edge_size),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_statement_without_a_line_has_that_of_the_one_before() {
        let codelocs = [&[7, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0][..], &[1], &[0, 1, 3, 0]].concat();
        assert_eq!(
            [0, 1, 2, 3, 4, 5].map(|index| Some(super::packed_entry(&codelocs, index)?.line)),
            [Some(7), Some(7), Some(7), Some(9), Some(9), None]
        );
    }
}
