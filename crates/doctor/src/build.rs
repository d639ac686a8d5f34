//! One binary's build, and the findings about it that `run` and `doctor` share.

use crate::checks;
use crate::optimization::Survey;
use crate::recipe::{BuildSystem, Goal};
use scoville_binary::{DebugFiles, DebugInfo, Image, Symbols};
use scoville_profile::{Finding, text};
use std::path::PathBuf;

pub struct Build<'a, 'data> {
    pub name: &'a str,
    pub image: &'a Image,
    pub symbols: &'a Symbols<'data>,
    pub debug: Option<&'a DebugInfo<'data>>,
    /// Whether the user built it, rather than installed it.
    pub is_own: bool,
}

impl Build<'_, '_> {
    pub(crate) fn mentions(&self, section: &str, text: &str) -> bool {
        self.image
            .section(section)
            .is_some_and(|section| memchr::memmem::find(&section.data, text.as_bytes()).is_some())
    }

    pub(crate) fn defines(&self, prefix: &str) -> bool {
        self.symbols.iter().any(|symbol| symbol.name.starts_with(prefix.as_bytes()) && !symbol.name.ends_with(b"@plt"))
    }

    pub(crate) fn is_rust(&self) -> bool {
        self.mentions(".comment", "rustc")
    }

    pub(crate) fn is_nim(&self) -> bool {
        self.symbols.iter().any(|symbol| scoville_source::nim::is_main(&symbol.name))
            || (!self.is_rust() && self.mentions(".rodata", "fatal.nim"))
    }

    pub(crate) fn finding(&self, code: &str, message: String, goal: Goal) -> Finding {
        Finding::new(code, message).in_module(self.name).with_fix(BuildSystem::of(self).fix(goal))
    }

    /// For a binary that the caller found to lack lines.
    pub fn without_lines(&self) -> Vec<Finding> {
        let name = self.name;
        let part = if self.debug.is_some() && !self.is_own { " for much of its code" } else { "" };
        let message = format!("{name} has no line information{part}, so its rows show functions.");
        let mut findings = vec![self.finding("no-debug-info", message, Goal::Lines)];
        if !self.symbols.has_local_names() {
            let message =
                format!("{name} is stripped, so functions that it does not export are shown by their start address.");
            let finding = self.finding("no-symbols", message, Goal::Lines);
            let keep = "Do not strip it: drop `-s` and `strip`, or give its debug file's folder in --debug-dir.";
            findings.push(if self.is_own { finding.with_fix(keep) } else { finding });
        }
        findings
    }

    /// Why the debug files that were found for it were not used.
    pub fn mismatches(&self, files: &DebugFiles) -> Vec<Finding> {
        let mismatch = |path: &PathBuf| {
            let (path, name) = (text::from_path(path), self.name);
            let message = format!("{path} was not used: it is damaged or belongs to another build of {name}.");
            Finding::new("debug-file-mismatch", message)
                .with_fix("Name the folder with this build's debug file in --debug-dir.")
        };
        files.refused.iter().map(mismatch).collect()
    }

    /// If a part of its debug info lies in a file that was not found.
    pub fn without_inlined_calls(&self) -> Option<Finding> {
        let path = text::from_path(self.debug?.missing_file()?);
        let message = format!("{path} is missing or belongs to another build, so inlined calls may not be shown.");
        let fix = "Name the folder with this build's .dwo, .dwp or dwz files in --debug-dir.";
        Some(Finding::new("debug-file-missing", message).with_fix(fix))
    }

    /// For a binary whose source files the caller did not find.
    pub fn without_sources(&self) -> Finding {
        let message = format!("No source file of {} is where its debug info says, so rows lack their text.", self.name);
        Finding::new("source-missing", message).in_module(self.name).with_fix("Record with `--source-map OLD=NEW`.")
    }

    /// What makes it slower than the build that would be shipped. Each address comes with its share of the whole.
    pub fn slowdowns(&self, shares: impl Iterator<Item = (u64, f64)>) -> Vec<Finding> {
        self.slowdowns_given(&Survey::of(self, shares))
    }

    pub(crate) fn slowdowns_given(&self, survey: &Survey) -> Vec<Finding> {
        let name = self.name;
        let unoptimized = survey.fault().map(|evidence| {
            let message = format!("{name} looks unoptimised ({evidence}), so its hot spots may not be a release's.");
            self.finding("unoptimized", message, Goal::Speed)
        });
        // A distribution leaves plain assertions on by choice, and its users run that very build.
        let skewing = checks::of(self).into_iter().filter(|check| self.is_own || check.goal != Goal::NoAssertions);
        let checks = skewing.map(|check| {
            let message = format!("{name} has {check}, whose cost is in the profile.");
            self.finding("checks-enabled", message, check.goal)
        });
        unoptimized.into_iter().chain(checks).collect()
    }
}
