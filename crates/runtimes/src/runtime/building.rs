//! What scoville asks a runtime about how a binary was built.

use crate::{Binary, Goal, Recipe};
use scoville_profile::Finding;
use std::path::{Path, PathBuf};

pub trait Building {
    /// Whether the binary is its interpreter. That needs no lines of its own, since its time goes to script lines.
    fn is_interpreter(&self, _binary: &Binary) -> bool {
        false
    }

    /// How to rebuild a binary that its tools made.
    fn recipe(&self, _binary: &Binary) -> Option<Recipe> {
        None
    }

    /// How to rebuild what was built in this folder, if it holds the files of one of its build systems.
    fn recipe_in(&self, _folder: &Path) -> Option<Recipe> {
        None
    }

    /// The run-time checks that the build left in.
    fn checks(&self, _binary: &Binary) -> Vec<Check> {
        Vec::new()
    }

    /// Evidence of an unoptimised build, from a compiler that does not record its options.
    fn unoptimized(&self, _binary: &Binary) -> Option<String> {
        None
    }

    /// For a binary whose lines lead through generated code: what is wrong with that code. `None` for any other.
    fn generated_source_faults(&self, _binary: &Binary) -> Option<Vec<Finding>> {
        None
    }

    /// For a program that is only a stub: the folder of its libraries, from its own, and how their names begin.
    fn libraries(&self, _program: &str) -> Option<(&'static str, Vec<String>)> {
        None
    }

    /// Where the installed package of this name is.
    fn find_package(&self, _name: &Path) -> Option<PathBuf> {
        None
    }
}

/// A run-time check in a build.
pub struct Check {
    pub what: &'static str,
    pub evidence: String,
    /// The rebuild that removes it.
    pub goal: Goal,
}

impl Check {
    pub(crate) fn by_symbol(symbol: &str, what: &'static str, goal: Goal) -> Self {
        Self { what, evidence: format!("it names `{symbol}`"), goal }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.what, self.evidence)
    }
}
