//! The plain facts of a language.

use crate::RUNTIMES;
use scoville_source_text::{SourceMap, Sources};
use std::path::PathBuf;

pub struct Language {
    /// As reports spell it.
    pub name: &'static str,
    /// Its `DW_LANG_` names, without that prefix and without a version.
    pub dwarf_names: &'static [&'static str],
    /// The endings of its files, for debug info that does not give a language.
    pub extensions: &'static [&'static str],
    /// Whether its functions lie within namespaces and types that belong in their names.
    pub has_scopes: bool,
    /// Whether its debug info may say which function each call means.
    pub describes_calls: bool,
    /// Whether it runs on a runtime, whose plumbing is hidden and charged to it.
    pub is_script: bool,
    /// Whether its runtime moves work between threads unseen, so that what a thread does says nothing of the program.
    pub hides_its_threads: bool,
    /// How the names of its runtime's built-in script files begin.
    pub built_in_files: &'static [&'static str],
    /// How it begins the file name of code that was made from a string.
    pub made_up_files: &'static [&'static str],
    /// The endings of the files that its interpreter names by their full paths.
    pub fully_named_files: &'static [&'static str],
    /// The endings of the files in which its compiler takes a lone carriage return for the end of a line.
    pub split_at_returns: &'static [&'static str],
    pub colour: Option<Colour>,
}

#[derive(Clone, Copy)]
pub struct Colour {
    /// Light enough for black text.
    pub fill: &'static str,
    /// One of the Firefox Profiler's colours.
    pub firefox: &'static str,
}

impl Language {
    pub(crate) const fn named(name: &'static str) -> Self {
        Self {
            name,
            dwarf_names: &[],
            extensions: &[],
            has_scopes: false,
            describes_calls: false,
            is_script: false,
            hides_its_threads: false,
            built_in_files: &[],
            made_up_files: &[],
            fully_named_files: &[],
            split_at_returns: &[],
            colour: None,
        }
    }
}

pub fn languages() -> impl Iterator<Item = &'static Language> {
    RUNTIMES.iter().flat_map(|runtime| runtime.languages())
}

/// They are split into lines as their compilers split them. `roots` are those of processes in containers.
pub fn sources(map: SourceMap, roots: Vec<PathBuf>) -> Sources {
    Sources::new(map, roots, languages().flat_map(|language| language.split_at_returns).copied().collect())
}

pub fn language(name: &str) -> Option<&'static Language> {
    languages().find(|language| language.name == name)
}

pub fn language_in_dwarf(name: &str) -> Option<&'static Language> {
    let family = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    languages().find(|language| language.dwarf_names.contains(&family))
}

pub fn language_of_file(path: &str) -> Option<&'static Language> {
    let (_, extension) = path.rsplit_once('.')?;
    languages().find(|language| language.extensions.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::language_in_dwarf;

    #[test]
    fn every_version_of_a_language_has_one_name() {
        let names = ["C", "C11", "C_plus_plus_14", "Fortran08", "Mips_Assembler", "Cobol85"];
        let found = names.map(|name| language_in_dwarf(name).map(|language| language.name));
        assert_eq!(found, [Some("c"), Some("c"), Some("c++"), Some("fortran"), Some("assembly"), None]);
    }
}
