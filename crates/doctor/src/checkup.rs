//! All that one binary tells about itself, without running it.

use crate::findings;
use crate::optimization::{Survey, code_shares};
use scoville_binary::{DebugSearch, Image, ImageError};
use scoville_profile::{Finding, text};
use scoville_runtimes::{Binary, Context, DebugStore, RUNTIMES, own};
use std::collections::BTreeSet;
use std::path::Path;

pub struct Checkup {
    /// Each question, with its answer and the evidence.
    pub facts: Vec<(&'static str, String)>,
    pub findings: Vec<Finding>,
}

pub fn examine(path: &Path, search: &DebugSearch) -> Result<Checkup, ImageError> {
    let (image, context) = (Image::open(path)?, Context::default());
    let store = DebugStore::find(&image, search.clone());
    let binary = Binary::load(text::file_name(&text::from_path(path)).to_owned(), &image, &store, &context);
    let (Binary { name, symbols, tables, .. }, debug) = (&binary, binary.debug.as_ref());

    let shares = code_shares(symbols);
    let file_at = |address| Some(debug?.frames(address).ok()?.first()?.file?.to_owned());
    let described: Vec<(u64, f64, String)> =
        shares.iter().filter_map(|&(address, share)| Some((address, share, file_at(address)?))).collect();
    let with_lines: f64 = described.iter().map(|(_, share, _)| share).sum();
    let source_files: BTreeSet<&str> = described.iter().map(|(.., file)| &**file).collect();
    let present = source_files.iter().filter(|file| context.sources.locate(Path::new(file)).readable.is_some()).count();

    // Start-up code and static libraries can far outweigh what the user wrote, so that is judged alone.
    let own_files: BTreeSet<&str> =
        source_files.iter().copied().filter(|file| own::is_own_source(Path::new(file), false, binary.is_own)).collect();
    let own_code = || described.iter().filter(|(.., file)| own_files.contains(&**file));
    let (has_own_lines, own_share) = (!own_files.is_empty(), own_code().map(|(_, share, _)| share).sum::<f64>());
    let survey = match own_share > 0.0 {
        true => Survey::of(&binary, own_code().map(|&(address, share, _)| (address, share / own_share))),
        false => Survey::of(&binary, shares.iter().copied()).by_majority(),
    };

    let mut findings = Vec::new();
    if let Some(finding) = findings::damaged(&binary) {
        findings.push(finding);
    } else if !binary.is_interpreter() && !has_own_lines && (binary.is_own || with_lines < 0.5) {
        findings.extend(findings::mismatches(&binary, &store.files));
        findings.extend(findings::without_lines(&binary));
    }
    findings.extend(findings::without_inlined_calls(&binary));
    if tables.is_empty() {
        let message = format!("{name} has no .eh_frame or .debug_frame, so stacks may end in it.");
        let fix = binary.is_own.then(|| "Compile with `-fasynchronous-unwind-tables`.".to_owned());
        findings.push(Finding { fix, ..Finding::new("no-unwind-tables", message) });
    }
    findings.extend(findings::slowdowns_given(&binary, &survey));
    if let Some(faults) = RUNTIMES.iter().find_map(|runtime| runtime.generated_source_faults(&binary)) {
        findings.extend(faults);
    } else if binary.is_own && present == 0 && has_own_lines {
        findings.push(findings::without_sources(&binary));
    }

    let either = |is_so: bool, yes: String, no: &str| if is_so { yes } else { no.to_owned() };
    let checks: Vec<String> = findings::checks(&binary).iter().map(ToString::to_string).collect();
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
    Ok(Checkup { facts, findings: findings.into_iter().map(|finding| finding.in_module(name)).collect() })
}
