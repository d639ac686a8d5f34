//! All that one binary tells about itself, without running it.

use crate::optimization::Survey;
use crate::recipe::Goal;
use crate::{Build, checks};
use scoville_binary::{DebugInfo, DebugSearch, Image, ImageError, Storage, Symbols, UnwindTables};
use scoville_profile::{Finding, text};
use scoville_source::cython::{self, Generated};
use scoville_source::{Sources, own};
use std::collections::BTreeSet;
use std::path::Path;

/// A large library is judged by an even sample of its functions.
const MOST_FUNCTIONS: usize = 2000;

pub struct Checkup {
    /// Each question, with its answer and the evidence.
    pub facts: Vec<(&'static str, String)>,
    pub findings: Vec<Finding>,
}

pub fn examine(path: &Path, search: &DebugSearch) -> Result<Checkup, ImageError> {
    let (image, storage) = (Image::open(path)?, Storage::default());
    let files = search.find(&image);
    let mut tables = UnwindTables::of(&image);
    files.separate.iter().for_each(|file| tables.add_debug_frame(file));
    let symbols = Symbols::of(&image, files.with_symbols(), &tables);
    let loaded = DebugInfo::load(&storage, &image, &files, search);
    let debug = loaded.as_ref().ok().and_then(Option::as_ref);
    let name = text::file_name(&text::from_path(path)).to_owned();
    let build = Build { name: &name, image: &image, symbols: &symbols, debug, is_own: !own::is_installed(path) };

    let shares = code_shares(&symbols);
    let file_at = |address| Some(debug?.frames(address).ok()?.first()?.file?.to_owned());
    let described: Vec<(u64, f64, String)> =
        shares.iter().filter_map(|&(address, share)| Some((address, share, file_at(address)?))).collect();
    let with_lines: f64 = described.iter().map(|(_, share, _)| share).sum();
    let source_files: BTreeSet<&str> = described.iter().map(|(.., file)| &**file).collect();
    let sources = Sources::default();
    let present = source_files.iter().filter(|file| sources.locate(Path::new(file)).readable.is_some()).count();

    // Start-up code and static libraries can far outweigh what the user wrote, so that is judged alone.
    let own_files: BTreeSet<&str> =
        source_files.iter().copied().filter(|file| own::is_own_source(Path::new(file), false, build.is_own)).collect();
    let own_code = || described.iter().filter(|(.., file)| own_files.contains(&**file));
    let (has_own_lines, own_share) = (!own_files.is_empty(), own_code().map(|(_, share, _)| share).sum::<f64>());
    let survey = match own_share > 0.0 {
        true => Survey::of(&build, own_code().map(|&(address, share, _)| (address, share / own_share))),
        false => Survey::of(&build, shares.iter().copied()).by_majority(),
    };

    // An interpreter's time goes to script lines.
    let is_interpreter = ["_PyEval_EvalFrameDefault", "ruby_init"].iter().any(|name| build.defines(name));
    let mut findings = Vec::new();
    if let Err(error) = &loaded {
        let message = format!("The debug info of {name} is damaged ({error}).");
        findings.push(Finding::new("damaged-debug-info", message).with_fix("Rebuild or reinstall it."));
    } else if !is_interpreter && !has_own_lines && (build.is_own || with_lines < 0.5) {
        findings.extend(build.mismatches(&files));
        findings.extend(build.without_lines());
    }
    findings.extend(build.without_inlined_calls());
    if tables.is_empty() {
        let message = format!("{name} has no .eh_frame or .debug_frame, so stacks may end in it.");
        findings
            .push(Finding::new("no-unwind-tables", message).with_fix("Compile with `-fasynchronous-unwind-tables`."));
    }
    findings.extend(build.slowdowns_given(&survey));
    if build.defines("__pyx_") {
        findings.extend(cython_fault(&build, &sources));
    } else if build.is_own && present == 0 && has_own_lines {
        findings.push(build.without_sources());
    }

    let either = |is_so: bool, yes: String, no: &str| if is_so { yes } else { no.to_owned() };
    let checks: Vec<String> = checks::of(&build).iter().map(ToString::to_string).collect();
    let facts = vec![
        ("symbols", either(symbols.has_local_names(), "yes".into(), "no: only what it exports")),
        (
            "lines",
            either(!described.is_empty(), format!("yes: for {:.0}% of its named code", with_lines * 100.0), "no"),
        ),
        ("unwind_tables", either(!tables.is_empty(), "yes".into(), "no")),
        (
            "sources",
            either(
                !described.is_empty(),
                format!("{present} of {} files found", source_files.len()),
                "unknown: it names none",
            ),
        ),
        ("optimized", survey.verdict()),
        ("checks", either(!checks.is_empty(), checks.join(", "), "none seen")),
    ];
    Ok(Checkup { facts, findings: findings.into_iter().map(|finding| finding.in_module(&name)).collect() })
}

/// The start of each function, with its share of the code.
fn code_shares(symbols: &Symbols) -> Vec<(u64, f64)> {
    let stride = symbols.iter().count() / MOST_FUNCTIONS + 1;
    let sizes = || {
        let written = symbols.iter().filter(|symbol| !symbol.name.ends_with(b"@plt"));
        written
            .step_by(stride)
            .map(|symbol| (symbol.range.start, symbol.range.end.saturating_sub(symbol.range.start) as f64))
    };
    let total = sizes().map(|(_, size)| size).sum::<f64>().max(1.0);
    sizes().map(|(address, size)| (address, size / total)).collect()
}

/// A Cython module's lines lead through its generated C.
fn cython_fault(build: &Build, sources: &Sources) -> Option<Finding> {
    let start = build.symbols.iter().find(|symbol| symbol.name.starts_with(b"PyInit_"))?.range.start;
    let function = build.debug?.frames(start).ok()?.first()?.function.clone()?;
    let c_file = sources.locate(Path::new(function.file.as_deref().filter(|file| !cython::is_source(file))?));
    let shown = text::from_path(&c_file.path);
    let Some(generated) = Generated::read(&c_file) else {
        let message = format!("{shown} is gone or has no position comments, so rows will show functions.");
        return Some(build.finding("generated-source-missing", message, Goal::Lines));
    };
    let folders =
        cython::search_folders(build.debug?.build_dir(start).as_deref(), &c_file.path, Some(&build.image.path));
    let files = generated.locate_files(sources, &folders);
    let is_same_c = generated.declares("PyInit_", function.line?);
    let changed = if is_same_c { generated.changed_among(&files)? } else { &c_file };
    let message = format!("{} has changed since {} was built.", text::from_path(&changed.path), build.name);
    Some(Finding::new("stale-source", message).with_fix("Rebuild and reinstall the module."))
}
