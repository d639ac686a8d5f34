//! One Cython module's functions, with the addresses at which each of their lines can be stopped.

use scoville_binary::{
    DebugInfo, DebugSearch, Image, SourceFrame, Storage, Symbols, UnwindTables, without_clone_suffix,
};
use scoville_doctor::optimization_level;
use scoville_profile::text;
use scoville_runtimes::cython::{self, Generated, Kind, Position};
use scoville_runtimes::python::BUILD_FOR_LINES;
use scoville_source_text::Sources;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;

struct Stop {
    address: u64,
    at: Position,
    c_line: u32,
    /// Tells apart the inlined copies of a function: the real function's start, and the lines of the calls.
    copy: (u64, Vec<Option<u32>>),
}

struct Function {
    name: String,
    defined: Position,
    /// The C lines from its declaration to its exit code, which jumps back to the `def` line.
    body: std::ops::Range<u32>,
    lines: BTreeMap<u32, Position>,
    stops: Vec<Stop>,
}

/// `None` for helpers, wrappers and dispatchers, which the user did not write.
fn users_function(generated: &Generated, module: &str, symbol: &str, frame: &SourceFrame) -> Option<Function> {
    let symbol = without_clone_suffix(symbol);
    let decoded = cython::decode(symbol, module, |_| false).filter(|decoded| decoded.kind != Kind::Entry)?;
    let c_text = |number| generated.source.line(number).unwrap_or_default();
    // The body of a `prange` is a function without a line of its own.
    let above = frame.function.as_ref()?.line.or(frame.line)?;
    let declared =
        (1..=above).rev().find(|&number| !c_text(number).starts_with(' ') && generated.declares(symbol, number))?;
    let written = generated.function_at(declared)?;
    if c_text(declared).contains("__pyx_v_signatures") || (written.is_cpdef && symbol.contains("__pyx_pf_")) {
        return None;
    }
    let exit = (declared..generated.source.line_count())
        .find(|&number| c_text(number).contains("/* function exit code */"))?;
    let name = match written.name {
        Some(name) if decoded.kind == Kind::Generator || !decoded.name.ends_with(&name) => name,
        _ => decoded.name,
    };
    Some(Function { name, defined: written.defined, body: declared..exit, lines: BTreeMap::new(), stops: Vec::new() })
}

fn functions(
    generated: &Generated,
    module: &str,
    symbols: &Symbols,
    debug: &DebugInfo,
) -> BTreeMap<String, Option<Function>> {
    let mut functions = BTreeMap::new();
    for symbol in symbols.iter().filter(|symbol| symbol.name.windows(6).any(|part| part == b"__pyx_")) {
        let mut previous = Vec::new();
        for row in debug.rows(symbol.range.clone()) {
            let frames = debug.frames(row.range.start).unwrap_or_default();
            let mut current = Vec::new();
            for (depth, frame) in frames.iter().enumerate() {
                let Some((described, c_line)) = frame.function.as_ref().zip(frame.line) else { continue };
                let name = text::from_bytes(&described.plain_name);
                let known =
                    functions.entry(name.clone()).or_insert_with(|| users_function(generated, module, &name, frame));
                let Some(function) = known else { continue };
                let Some(at) = generated.statement_at(c_line, function.body.start) else { continue };
                function.lines.insert(c_line, at);
                // A closing brace follows the last statement of a block, but runs even if that did not.
                let code = generated.source.line(c_line).unwrap_or_default().trim();
                if !function.body.contains(&c_line)
                    || code == "}"
                    || (code.starts_with("__pyx_L") && code.ends_with(":;"))
                {
                    continue;
                }
                current.push((name, at));
                if !current.last().is_some_and(|place| previous.contains(place)) {
                    let copy = (symbol.range.start, frames[..depth].iter().map(|frame| frame.line).collect());
                    function.stops.push(Stop { address: row.range.start, at, c_line, copy });
                }
            }
            previous = current;
        }
    }
    functions
}

fn as_json(function: &Function) -> Value {
    let is_first_among = |stop: &Stop, is_rival: &dyn Fn(&Stop) -> bool| {
        let mut rivals = function.stops.iter().filter(|other| other.copy == stop.copy && is_rival(other));
        rivals.all(|other| other.address >= stop.address)
    };
    let stop = |stop: &Stop| {
        let opens_line = is_first_among(stop, &|other| other.at == stop.at && other.c_line <= stop.c_line);
        let is_earliest = !function
            .stops
            .iter()
            .any(|other| other.copy == stop.copy && other.at == stop.at && other.c_line < stop.c_line);
        json!([stop.address, stop.at.file, stop.at.line, opens_line && is_earliest, is_first_among(stop, &|_| true)])
    };
    json!({
        "name": function.name,
        "defined": [function.defined.file, function.defined.line],
        "lines": function.lines.iter().map(|(c_line, at)| json!([c_line, at.file, at.line])).collect::<Value>(),
        "stops": function.stops.iter().map(stop).collect::<Value>(),
    })
}

/// What `gdb/cy_modules.py` reads. An error is a message for the user, with its fix.
pub fn map_of(path: &Path) -> Result<Value, String> {
    let shown = text::from_path(path);
    let image = Image::open(path).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let (search, storage) = (DebugSearch::default(), Storage::default());
    let files = search.find(&image);
    let symbols = Symbols::of(&image, files.with_symbols(), &UnwindTables::of(&image));
    let lacks = |what: &str| format!("{shown} {what}. {BUILD_FOR_LINES}");
    let module = text::file_name(&shown).split('.').next().unwrap_or_default();
    let start = image.exported(&format!("PyInit_{module}")).ok_or_else(|| format!("{shown} is no Python extension"))?;
    let debug =
        DebugInfo::load(&storage, &image, &files, &search).ok().flatten().ok_or_else(|| lacks("has no debug info"))?;
    let init = debug.frames(start).ok().and_then(|frames| frames.first()?.function.clone());
    let (c_file, declared) =
        init.and_then(|init| init.file.clone().zip(init.line)).ok_or_else(|| lacks("has no debug info"))?;
    let sources = Sources::default();
    let c_file = sources.locate(Path::new(&c_file));
    let generated = Generated::read(&c_file).filter(|generated| generated.declares("PyInit_", declared));
    let generated =
        generated.ok_or_else(|| lacks("was built from C that is gone, has changed or has `#line` directives"))?;
    let folders = cython::search_folders(debug.build_dir(start).as_deref(), &c_file.path, Some(path));
    let located = generated.locate_files(&sources, &folders);
    let functions = functions(&generated, module, &symbols, &debug).into_iter();
    let producer = debug.producer(start).unwrap_or_default();
    Ok(json!({
        "files": located.iter().map(|file| text::from_path(&file.path)).collect::<Value>(),
        "changed": generated.changed_among(&located).map(|file| text::from_path(&file.path)),
        "optimization": optimization_level(&producer).filter(|level| level.starts_with("-O") && *level != "-O0"),
        "texts": generated.texts().map(|(at, text)| json!([at.file, at.line, text])).collect::<Value>(),
        "functions": functions.filter_map(|(symbol, function)| Some((symbol, as_json(&function?)))).collect::<Value>(),
    }))
}
