//! What symbolizing noticed about a binary that took a real share of the time.

use crate::Shares;
use crate::lookup::Lookup;
use crate::named::NamedModule;
use scoville_binary::{DebugFiles, FileStamp};
use scoville_doctor::findings as build;
use scoville_profile::{Finding, FrameId, Module, Role, text};
use scoville_runtimes::{Binary, Line, Resolved, own};

pub fn unreadable(module: &Module, reason: &str) -> Finding {
    let message =
        format!("{} could not be read, so its rows show addresses: {reason}.", text::from_bytes(&module.path));
    Finding::new("unreadable-module", message)
        .in_module(module.name())
        .with_fix("Record again, and leave the file in place until scoville ends.")
}

pub fn failed(module: &Module, panic: &str) -> Finding {
    let name = module.name();
    let message = format!("scoville failed while reading {name}, so its rows show addresses: {panic}.");
    Finding::new("unreadable-module", message)
        .in_module(name)
        .with_fix("This is a fault in scoville. Please report it.")
}

pub fn of_binary(
    lookup: &Lookup,
    files: &DebugFiles,
    module: &NamedModule,
    frames: &[(u64, FrameId)],
    shares: &Shares,
) -> Vec<Finding> {
    let (binary, faults) = (lookup.binary, lookup.faults());
    let name = &binary.name;
    let mut findings = Vec::new();
    findings.extend(build::damaged(binary));
    findings.extend(build::without_inlined_calls(binary));
    if lacks_lines(module, shares) && !binary.is_interpreter() {
        findings.extend(build::mismatches(binary, files));
        for error in &files.server_errors {
            let message = format!("The debug file of {name} could not be downloaded from {error}.");
            findings.push(
                Finding::new("debuginfod-failed", message)
                    .with_fix("Check DEBUGINFOD_URLS, and the limits in DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXSIZE."),
            );
        }
        if binary.damage.get().is_none() && faults.is_empty() {
            findings.extend(build::without_lines(binary));
        }
    }
    findings.extend(build::slowdowns(binary, frames.iter().map(|&(address, id)| (address, shares.executing(id)))));
    let without_sources = (faults.is_empty() && lacks_sources(module)).then(|| build::without_sources(binary));
    findings.extend(faults.into_iter().chain(stale_source(binary, module)).chain(without_sources));
    findings.into_iter().map(|finding| finding.in_module(name)).collect()
}

/// Whether the rows that this module gives the user are mostly without a line.
fn lacks_lines(module: &NamedModule, shares: &Shares) -> bool {
    let shown = || {
        module
            .frames
            .iter()
            .filter_map(|(id, named)| Some((*id, named.places.iter().rfind(|place| place.role != Role::Plumbing)?)))
    };
    // A compiler gives line 0 to an instruction that it has made of several lines.
    let is_described = |place: &Resolved| place.line.is_some() || place.defined.is_some();
    let without: f64 = shown().filter(|(_, place)| !is_described(place)).map(|(id, _)| shares.executing(id)).sum();
    let with: f64 = shown().filter(|(_, place)| is_described(place)).map(|(id, _)| shares.executing(id)).sum();
    (without > with && without >= 0.05)
        || (module.is_own && shown().count() > 0 && shown().all(|(_, place)| place.line.is_none()))
}

/// One line of each source file that the module's frames name, in the order of their paths.
fn line_per_file(module: &NamedModule) -> Vec<&Line> {
    let places = module.frames.iter().flat_map(|(_, named)| &named.places);
    let mut lines: Vec<&Line> = places.filter_map(|place| place.line.as_ref()).collect();
    lines.sort_by_key(|line| (line.file.path.as_os_str(), line.generated.is_none()));
    lines.dedup_by_key(|line| line.file.path.as_os_str());
    lines
}

/// Whether the user's own lines are known, and none of their files is where it was.
fn lacks_sources(module: &NamedModule) -> bool {
    let lines = line_per_file(module).into_iter();
    let mut own_lines = lines.filter(|line| own::is_own_source(&line.file.path, false, module.is_own)).peekable();
    own_lines.peek().is_some() && own_lines.all(|line| line.file.readable.is_none() && line.generated.is_none())
}

fn stale_source(binary: &Binary, module: &NamedModule) -> Option<Finding> {
    // Packaging tools give files a made-up time long ago.
    const YEAR_2001_NS: u64 = 978_307_200_000_000_000;
    let built_ns = Some(binary.image.stamp.modified_ns).filter(|&built_ns| module.is_own && built_ns > YEAR_2001_NS)?;
    let files = line_per_file(module).into_iter().filter_map(|line| line.file.readable.as_ref());
    let is_newer =
        |path: &&std::path::PathBuf| path.metadata().is_ok_and(|file| FileStamp::of(&file).modified_ns > built_ns);
    let newer = files.filter(is_newer).find(|path| !own::is_installed(path))?;
    let message = format!(
        "{} is newer than {}, so the text beside its line numbers may be wrong.",
        text::from_path(newer),
        binary.name
    );
    Some(Finding::new("stale-source", message).with_fix("Rebuild, then record again."))
}
