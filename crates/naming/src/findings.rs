//! What naming noticed about a binary that took a real share of the time.

use crate::Heat;
use crate::native::Binary;
use crate::resolved::{Line, NamedModule};
use scoville_binary::{DebugFiles, FileStamp};
use scoville_doctor::Build;
use scoville_profile::{Finding, FrameId, Module, Role, text};
use scoville_source::own;

pub fn unreadable(module: &Module, reason: &str) -> Finding {
    let message =
        format!("{} could not be read, so its rows show addresses: {reason}.", text::from_bytes(&module.path));
    Finding::new("unreadable-module", message)
        .in_module(module.name())
        .with_fix("Record again, and leave the file in place until scoville ends.")
}

pub fn of_binary(
    binary: &Binary,
    files: &DebugFiles,
    module: &NamedModule,
    frames: &[(u64, FrameId)],
    heat: &Heat,
) -> Vec<Finding> {
    let name = &binary.name;
    let build = Build {
        name,
        image: binary.image,
        symbols: &binary.symbols,
        debug: binary.debug.as_ref(),
        is_own: module.is_own,
    };
    let faults = binary.runtime.faults();
    let mut findings = Vec::new();
    if let Some(error) = binary.damage.get() {
        let message = format!("The debug info of {name} is damaged ({error}), so some lines are missing.");
        findings.push(Finding::new("damaged-debug-info", message).with_fix("Rebuild or reinstall it."));
    }
    findings.extend(build.without_inlined_calls());
    if !binary.runtime.is_interpreter() && lacks_lines(module, heat) {
        findings.extend(build.mismatches(files));
        for error in &files.server_errors {
            let message = format!("The debug file of {name} could not be downloaded from {error}.");
            findings.push(
                Finding::new("debuginfod-failed", message)
                    .with_fix("Check DEBUGINFOD_URLS, or allow more seconds in DEBUGINFOD_TIMEOUT."),
            );
        }
        if binary.damage.get().is_none() && faults.is_empty() {
            findings.extend(build.without_lines());
        }
    }
    findings.extend(build.slowdowns(frames.iter().map(|&(address, id)| (address, heat.executing(id)))));
    let without_sources = (faults.is_empty() && lacks_sources(module)).then(|| build.without_sources());
    findings.extend(faults.into_iter().chain(stale_source(binary, module)).chain(without_sources));
    findings.into_iter().map(|finding| finding.in_module(name)).collect()
}

/// Whether the rows that this module gives the user are mostly without a line.
fn lacks_lines(module: &NamedModule, heat: &Heat) -> bool {
    let shown = || {
        module
            .frames
            .iter()
            .filter_map(|(id, named)| Some((*id, named.places.iter().rfind(|place| place.role != Role::Plumbing)?)))
    };
    let without: f64 = shown().filter(|(_, place)| place.line.is_none()).map(|(id, _)| heat.executing(id)).sum();
    let with: f64 = shown().filter(|(_, place)| place.line.is_some()).map(|(id, _)| heat.executing(id)).sum();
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
