//! How to rebuild a binary, by whatever built it.

use crate::origin::Origin;
use crate::{Binary, RUNTIMES, c};
use scoville_profile::text;
use std::path::Path;

/// What a rebuild is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Lines,
    Speed,
    NoAssertions,
    NoInstruments,
    ReleaseRuntime,
    /// Releases keep these, so only a profile can show that they are worth removing.
    NoBoundsChecks,
}

/// The advice for each goal.
pub struct Recipe {
    pub(crate) lines: String,
    pub(crate) speed: String,
    pub(crate) no_assertions: String,
    pub(crate) no_instruments: String,
    pub(crate) release_runtime: String,
}

impl Recipe {
    pub fn of(binary: &Binary) -> Self {
        if let Some(recipe) = RUNTIMES.iter().find_map(|runtime| runtime.recipe(binary)) {
            return recipe;
        }
        if !binary.is_own {
            let release = "Install a release build of it.";
            let lines = Origin::of(&binary.image.path).advice().into();
            return Self { lines, no_instruments: release.into(), ..Self::by(release) };
        }
        Self::of_nearest_build_folder(binary).unwrap_or_else(c::by_hand)
    }

    pub(crate) fn of_nearest_build_folder(binary: &Binary) -> Option<Self> {
        folders_above(binary).find_map(|folder| RUNTIMES.iter().find_map(|runtime| runtime.recipe_in(folder)))
    }

    /// For a build system in which one step gives lines and speed, and drops assertions.
    pub(crate) fn by(advice: &str) -> Self {
        Self {
            lines: advice.into(),
            speed: advice.into(),
            no_assertions: advice.into(),
            no_instruments:
                "Remove `-fsanitize=...` and `--coverage` from the compiler's and linker's flags, and rebuild.".into(),
            release_runtime: "Use a release build of that runtime, and rebuild against it.".into(),
        }
    }

    pub(crate) fn run_in(folder: &Path, command: &str) -> Self {
        Self::by(&format!("cd '{}' && {command}", text::from_path(folder).replace('\'', r"'\''")))
    }

    pub fn advice(self, goal: Goal) -> String {
        match goal {
            Goal::Lines => self.lines,
            Goal::Speed | Goal::NoBoundsChecks => self.speed,
            Goal::NoAssertions => self.no_assertions,
            Goal::NoInstruments => self.no_instruments,
            Goal::ReleaseRuntime => self.release_runtime,
        }
    }
}

/// Where a binary's project may be, nearest first. The folders above an installed file are its installer's.
pub fn folders_above<'a>(binary: &Binary<'a>) -> impl Iterator<Item = &'a Path> {
    binary.image.path.ancestors().skip(1).take(if binary.is_own { 8 } else { 0 })
}
