//! `scoville doctor`: what this machine allows, or how well a build can be profiled.

use crate::console::Stream;
use anyhow::{Result, anyhow};
use scoville_binary::DebugSearch;
use scoville_doctor::{Checkup, binaries_of, examine};
use scoville_profile::{Finding, text};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Doctor {
    /// A program, library, build folder, interpreter or Python package; without one, this machine
    target: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Where else to find debug files
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    debug_dir: Vec<PathBuf>,
}

fn machine() -> Checkup {
    #[cfg(target_os = "linux")]
    let (facts, findings) = scoville_capture::preflight();
    #[cfg(not(target_os = "linux"))]
    let (facts, findings) = (vec![("report", "not available on this system".to_owned())], Vec::new());
    Checkup { facts, findings }
}

fn modules(target: &Path, search: &DebugSearch) -> Result<Vec<(String, Checkup)>> {
    let paths = binaries_of(target).map_err(|message| anyhow!(message))?;
    let checkup = |path: &PathBuf| {
        let shown = text::from_path(path);
        let checkup = examine(path, search).unwrap_or_else(|error| {
            let finding = Finding::new("unreadable-module", format!("{shown} could not be read: {error}."));
            let finding = finding.in_module(text::file_name(&shown)).with_fix("Rebuild or reinstall it.");
            Checkup { facts: Vec::new(), findings: vec![finding] }
        });
        (shown, checkup)
    };
    Ok(paths.iter().map(checkup).collect())
}

fn as_text(subjects: &[(String, Checkup)], findings: &[Finding]) -> String {
    let mut out = String::new();
    for (name, checkup) in subjects {
        out += &format!("{}\n", text::printable(name));
        for (question, answer) in &checkup.facts {
            out += &format!("  {:<18}{}\n", question.replace('_', " "), text::printable(answer));
        }
    }
    let advice = crate::show::printer(Stream::Out).findings(findings);
    format!("{out}\n{}", if advice.is_empty() { "Found nothing to fix.\n" } else { &advice })
}

pub fn main(doctor: Doctor) -> Result<ExitCode> {
    let search = DebugSearch { debug_dirs: doctor.debug_dir, root: None, use_servers: false };
    let subjects = match &doctor.target {
        Some(target) => modules(target, &search)?,
        None => vec![("this machine".to_owned(), machine())],
    };
    let findings: Vec<Finding> = subjects.iter().flat_map(|(_, checkup)| checkup.findings.clone()).collect();
    let facts = |checkup: &Checkup| -> Map<String, Value> {
        checkup.facts.iter().map(|(question, answer)| ((*question).to_owned(), json!(answer))).collect()
    };
    let out = if doctor.json {
        let (key, value) = match (&doctor.target, subjects.first()) {
            (None, Some((_, machine))) => ("machine", json!(facts(machine))),
            _ => (
                "modules",
                subjects.iter().map(|(path, checkup)| json!({"path": path, "facts": facts(checkup)})).collect(),
            ),
        };
        format!("{:#}\n", json!({"schema": 1, "findings": findings, key: value}))
    } else {
        as_text(&subjects, &findings)
    };
    Stream::Out.print(&out)?;
    Ok(ExitCode::SUCCESS)
}
