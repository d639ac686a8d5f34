//! A Cython module: names from its symbols, and lines through its generated C.

use crate::cython::{self, Decoded, Generated, Kind, Position};
use crate::python::{BUILD_FOR_LINES, method_names};
use crate::{Binary, Line, Resolved, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::{Image, SourceFrame, Symbols, without_clone_suffix};
use scoville_profile::{Finding, Role, text};
use scoville_source::Located;
use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A generated C file, with the place of each source that it names.
struct Unit {
    generated: Arc<Generated>,
    files: Vec<Arc<Located>>,
}

pub struct Module {
    /// The last part of its dotted name.
    name: String,
    /// The dotted names that it holds for tracebacks, from after the module's name.
    traceback_names: FxHashSet<String>,
    methods: OnceCell<FxHashMap<u64, Option<String>>>,
    units: RefCell<FxHashMap<String, Option<Arc<Unit>>>>,
    faults: RefCell<Vec<Finding>>,
}

impl Module {
    pub fn of(image: &Image, symbols: &Symbols) -> Option<Self> {
        let name = symbols.iter().find_map(|symbol| symbol.name.strip_prefix(b"PyInit_"))?;
        let (name, strings) = (text::from_bytes(name), image.section(".rodata")?);
        let mut texts = strings.data.split(|&byte| byte == 0).filter_map(|bytes| std::str::from_utf8(bytes).ok());
        let prefix = format!("{name}.");
        let traceback_names = texts.clone().filter_map(|text| Some(text.split_once(&prefix)?.1.to_owned())).collect();
        let is_cython = symbols.iter().any(|symbol| symbol.name.starts_with(b"__pyx_"))
            || texts.any(|text| text.contains("cython_runtime") || text.contains("_cython_"));
        is_cython.then(|| Self {
            name,
            traceback_names,
            methods: OnceCell::new(),
            units: RefCell::default(),
            faults: RefCell::default(),
        })
    }

    fn report(&self, code: &str, message: String, fix: &str) {
        if self.faults.borrow().iter().all(|fault| fault.code != code) {
            self.faults.borrow_mut().push(Finding::new(code, message).with_fix(fix));
        }
    }

    fn decode(&self, symbol: &str) -> Option<Decoded> {
        if symbol.starts_with("__pyx_pymod_exec_") {
            return Some(Decoded { name: "<module>".to_owned(), kind: Kind::Body });
        }
        cython::decode(symbol, &self.name, |name| self.traceback_names.contains(name))
    }

    /// For a stripped module: the `def` whose entry starts exactly where this function does.
    fn method_at(&self, binary: &Binary, address: u64) -> Option<String> {
        let name = self
            .methods
            .get_or_init(|| method_names(binary.image))
            .get(&binary.function_range(address)?.start)?
            .as_deref()?;
        let variant =
            name.strip_prefix("__pyx_fuse_").map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        // Further fused types add `_1`, `_2` and so on.
        let is_index = |rest: &&str| rest.starts_with('_') && rest[1..].starts_with(|c: char| c.is_ascii_digit());
        let plain = std::iter::successors(variant, |rest| {
            Some(*rest).filter(is_index).map(|rest| rest[1..].trim_start_matches(|c: char| c.is_ascii_digit()))
        });
        Some(plain.last().unwrap_or(name).to_owned())
    }

    fn translate(
        &self,
        binary: &Binary,
        address: u64,
        symbol: &str,
        decoded: Decoded,
        frame: Option<&SourceFrame>,
        place: &mut Resolved,
    ) {
        let is_generator = decoded.kind == Kind::Generator;
        let role = if decoded.kind == Kind::Entry { Role::Adapter } else { Role::Code };
        let name = if is_generator { format!("[{} of {}]", decoded.name, self.name) } else { decoded.name.clone() };
        let plain = std::mem::replace(place, Resolved { role, ..Resolved::plain(name, "cython") });
        let Some((frame, function)) = frame.and_then(|frame| Some((frame, frame.function.as_deref()?))) else { return };
        if frame.file.is_some_and(cython::is_source) {
            return with_directives(binary, address, frame, plain, is_generator, place);
        }
        let Some((file, declared)) =
            function.file.as_deref().zip(function.line).or_else(|| outlined_from(binary, frame, symbol))
        else {
            return;
        };
        let Some(unit) = self.unit(binary, address, file) else { return };
        if !unit.generated.declares(symbol, declared) {
            let message =
                format!("{file} is not the file that {} was built from, so its rows show functions.", binary.name);
            return self.report("stale-source", message, "Rebuild and reinstall the module, then record again.");
        }
        let line = |at: Position| Line {
            generated: Some(unit.generated.clone()),
            ..Line::new(unit.files[at.file].clone(), at.line)
        };
        let statement = frame
            .line
            .filter(|_| frame.file == Some(file))
            .and_then(|c_line| unit.generated.statement_at(c_line, declared));
        if decoded.name == "<module>" {
            return place.line = statement.map(line);
        }
        let Some(written) = unit.generated.function_at(declared) else {
            // Cython's own additions, such as pickling, come from no file.
            return place.role = if unit.files.is_empty() { role } else { Role::Plumbing };
        };
        if let Some(name) = written.name.filter(|name| is_generator || !name.is_ascii()) {
            place.name = decoded
                .name
                .rsplit_once('.')
                .map_or(
                    name.clone(),
                    |(scope, _)| if scope.ends_with(&name) { scope.to_owned() } else { format!("{scope}.{name}") },
                )
                .into();
        }
        // A fused function's dispatcher and a cpdef's Python side are bodies by their symbols, but only pass the call on.
        let mut start = (declared..declared.saturating_add(60))
            .filter_map(|number| unit.generated.source.line(number))
            .take_while(|line| *line != "}");
        if (written.is_cpdef && symbol.contains("__pyx_pf_")) || start.any(|line| line.contains("__pyx_v_signatures")) {
            place.role = Role::Adapter;
        }
        (place.defined, place.line) = (Some(line(written.defined)), Some(line(statement.unwrap_or(written.defined))));
    }

    fn unit(&self, binary: &Binary, address: u64, c_file: &str) -> Option<Arc<Unit>> {
        if let Some(known) = self.units.borrow().get(c_file) {
            return known.clone();
        }
        let located = binary.context.sources.locate(Path::new(c_file));
        let generated = Generated::read(&located);
        if generated.is_none() {
            let message =
                format!("{c_file} is gone or has no position comments, so the rows of {} show functions.", binary.name);
            self.report("generated-source-missing", message, BUILD_FOR_LINES);
        }
        let unit = generated.map(|generated| {
            let files =
                generated.locate_files(&binary.context.sources, &search_folders(binary, address, &located.path));
            if let Some(changed) = generated.changed_among(&files) {
                let message = format!(
                    "{} has changed since {} was built. Rows show its lines as they were then.",
                    text::from_path(&changed.path),
                    binary.name
                );
                self.report("stale-source", message, "Rebuild and reinstall the module, then record again.");
            }
            Arc::new(Unit { generated: Arc::new(generated), files })
        });
        self.units.borrow_mut().entry(c_file.to_owned()).or_insert(unit).clone()
    }
}

impl Symbolizer for Module {
    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        for (depth, place) in places.iter_mut().enumerate() {
            let frame = frames.get(depth);
            let symbol = without_clone_suffix(&place.name).to_owned();
            if let Some(decoded) = self.decode(&symbol) {
                self.translate(binary, address, &symbol, decoded, frame, place);
            } else if depth == 0
                && binary.symbols.at(address).is_none()
                && let Some(name) = self.method_at(binary, address)
            {
                *place = Resolved { role: Role::Adapter, ..Resolved::plain(name, "cython") };
            } else if is_helper(&symbol, frame) {
                place.role = Role::Plumbing;
            }
        }
    }

    fn faults(&self) -> Vec<Finding> {
        self.faults.borrow().clone()
    }
}

fn is_helper(symbol: &str, frame: Option<&SourceFrame>) -> bool {
    let is_from_python = frame.and_then(|frame| frame.file).is_some_and(|file| file.contains("/include/python3"));
    is_from_python || ["__Pyx_", "__pyx_", "Py_", "_Py", "PyInit_"].iter().any(|prefix| symbol.starts_with(prefix))
}

/// The body of a `prange` is a function of the compiler's making, with no line of its own. It lies
/// within the function that its symbol names.
fn outlined_from<'a>(binary: &Binary, frame: &SourceFrame<'a>, symbol: &str) -> Option<(&'a str, u32)> {
    let (file, line) = frame.file.zip(frame.line)?;
    let located = binary.context.sources.locate(Path::new(file));
    let Some(source) = located.text() else { return Some((file, line)) };
    let declared = (1..=line)
        .rev()
        .find(|&number| source.line(number).is_some_and(|text| !text.starts_with(' ') && text.contains(symbol)));
    Some((file, declared.unwrap_or(line)))
}

fn search_folders(binary: &Binary, address: u64, c_file: &Path) -> Vec<PathBuf> {
    let build_dir = binary.debug.as_ref().and_then(|debug| debug.build_dir(address));
    cython::search_folders(build_dir.as_deref(), c_file, Some(&binary.image.path))
}

/// With `--line-directives`, the debug info names the source itself, but joined to the wrong folder.
fn with_directives(
    binary: &Binary,
    address: u64,
    frame: &SourceFrame,
    plain: Resolved,
    is_generator: bool,
    place: &mut Resolved,
) {
    let Some(line) = plain.line else { return };
    let build_dir = binary.debug.as_ref().and_then(|debug| debug.build_dir(address)).unwrap_or_default();
    let relative = frame.file.and_then(|file| Path::new(file).strip_prefix(&build_dir).ok()?.to_str());
    let file = match relative.filter(|_| line.file.readable.is_none()) {
        Some(relative) => {
            cython::locate(&binary.context.sources, &search_folders(binary, address, &build_dir.join("_")), relative)
        }
        None => line.file,
    };
    // A directive stays in force past its statement, and can count beyond the end of the file.
    if file.text().is_none_or(|source| source.line(line.number).is_some()) {
        let def_above = |source: &scoville_source::SourceText| {
            (1..=line.number).rev().find_map(|number| {
                source
                    .line(number)?
                    .trim_start()
                    .trim_start_matches("async ")
                    .strip_prefix("def ")?
                    .split('(')
                    .next()
                    .filter(|_| source.block(number).contains(&line.number))
                    .map(Arc::from)
            })
        };
        place.name = file.text().filter(|_| is_generator).and_then(def_above).unwrap_or(place.name.clone());
        place.line = Some(Line::new(file, line.number));
    }
}
