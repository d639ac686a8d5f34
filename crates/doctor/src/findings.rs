//! The findings about one binary's build, which `run` and `doctor` share.

use crate::optimization::{Survey, code_shares};
use scoville_binary::DebugFiles;
use scoville_profile::{Finding, text};
use scoville_runtimes::{Binary, Check, Goal, RUNTIMES, Recipe};
use std::path::PathBuf;

fn needing_rebuild(binary: &Binary, code: &str, message: String, goal: Goal) -> Finding {
    Finding::new(code, message).with_fix(Recipe::of(binary).advice(goal))
}

pub fn damaged(binary: &Binary) -> Option<Finding> {
    let (name, error) = (&binary.name, binary.damage.get()?);
    let message = format!("The debug info of {name} is damaged ({error}), so some lines are missing.");
    Some(Finding::new("damaged-debug-info", message).with_fix("Rebuild or reinstall it."))
}

/// For a binary that the caller found to lack lines.
pub fn without_lines(binary: &Binary) -> Vec<Finding> {
    let name = &binary.name;
    let part = if binary.debug.is_some() && !binary.is_own { " for much of its code" } else { "" };
    let message = format!("{name} has no line information{part}, so its rows show functions.");
    let mut findings = vec![needing_rebuild(binary, "no-debug-info", message, Goal::Lines)];
    if !binary.symbols.has_local_names() {
        let message =
            format!("{name} is stripped, so functions that it does not export are shown by their start address.");
        let finding = needing_rebuild(binary, "no-symbols", message, Goal::Lines);
        let keep = "Do not strip it: drop `-s` and `strip`, or give its debug file's folder in --debug-dir.";
        findings.push(if binary.is_own { finding.with_fix(keep) } else { finding });
    }
    findings
}

/// Why the debug files that were found for it were not used.
pub fn mismatches(binary: &Binary, files: &DebugFiles) -> Vec<Finding> {
    let mismatch = |path: &PathBuf| {
        let (path, name) = (text::from_path(path), &binary.name);
        let message = format!("{path} was not used: it is damaged or belongs to another build of {name}.");
        Finding::new("debug-file-mismatch", message)
            .with_fix("Name the folder with this build's debug file in --debug-dir.")
    };
    files.refused.iter().map(mismatch).collect()
}

/// If a part of its debug info lies in a file that was not found.
pub fn without_inlined_calls(binary: &Binary) -> Option<Finding> {
    let path = text::from_path(binary.debug.as_ref()?.missing_file()?);
    let message = format!("{path} is missing or belongs to another build, so inlined calls may not be shown.");
    let fix = "Name the folder with this build's .dwo, .dwp or dwz files in --debug-dir.";
    Some(Finding::new("debug-file-missing", message).with_fix(fix))
}

/// For a binary whose source files the caller did not find.
pub fn without_sources(binary: &Binary) -> Finding {
    let message = format!("No source file of {} is where its debug info says, so rows lack their text.", binary.name);
    Finding::new("source-missing", message).with_fix("Record with `--source-map OLD=NEW`.")
}

/// What makes it slower than the build that would be shipped. Each address comes with its share of the whole.
pub fn slowdowns(binary: &Binary, shares: impl Iterator<Item = (u64, f64)>) -> Vec<Finding> {
    let mut survey = Survey::of(binary, shares);
    if !binary.is_own && survey.fault().is_some() {
        survey = Survey::of(binary, code_shares(&binary.symbols).into_iter()).by_majority();
    }
    slowdowns_given(binary, &survey)
}

pub(crate) fn slowdowns_given(binary: &Binary, survey: &Survey) -> Vec<Finding> {
    let (name, mut findings) = (&binary.name, Vec::new());
    if let Some(evidence) = survey.fault() {
        let message = format!("{name} looks unoptimised ({evidence}), so its hot spots may not be a release's.");
        findings.push(needing_rebuild(binary, "unoptimized", message, Goal::Speed));
    }
    // A distribution leaves plain assertions on by choice, and its users run that very build.
    let is_a_fault =
        |check: &Check| check.goal != Goal::NoBoundsChecks && (binary.is_own || check.goal != Goal::NoAssertions);
    for check in checks(binary).into_iter().filter(is_a_fault) {
        let message = format!("{name} has {check}, whose cost is in the profile.");
        findings.push(needing_rebuild(binary, "checks-enabled", message, check.goal));
    }
    findings
}

/// The run-time checks that a build left in. Plain assertions are not worth a word beside any other.
pub(crate) fn checks(binary: &Binary) -> Vec<Check> {
    let mut checks: Vec<Check> = RUNTIMES.iter().flat_map(|runtime| runtime.checks(binary)).collect();
    if checks.len() > 1 {
        checks.retain(|check| check.goal != Goal::NoAssertions);
    }
    checks
}
