//! Finds the sources that a generated file names, and tells whether they have changed since.

use super::Generated;
use scoville_source_text::{Located, Sources};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn is_source(path: &str) -> bool {
    [".pyx", ".pxd", ".pxi", ".py"].iter().any(|ending| path.ends_with(ending))
}

/// Where a path in a comment may count from: a package's root, or the folder that Cython ran in.
pub fn search_folders(build_dir: Option<&Path>, c_file: &Path, module: Option<&Path>) -> Vec<PathBuf> {
    let starts = build_dir.into_iter().chain(c_file.parent()).flat_map(Path::ancestors);
    let mut folders: Vec<PathBuf> =
        starts.flat_map(|folder| [folder.to_owned(), folder.join("src"), folder.join("lib")]).collect();
    folders.extend(module.into_iter().flat_map(|module| module.ancestors().skip(1).take(6)).map(Path::to_owned));
    folders
}

pub fn locate(sources: &Sources, folders: &[PathBuf], file: &str) -> Arc<Located> {
    let mut candidates = folders.iter().map(|folder| sources.locate(&folder.join(file)));
    candidates.find(|candidate| candidate.readable.is_some()).unwrap_or_else(|| sources.locate(Path::new(file)))
}

/// Comments drop what is not ASCII, and break up what would end a C comment.
pub fn is_same_line(now: Option<&str>, then: &str) -> bool {
    let letters = |text: &str| text.bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>();
    then.contains("[inserted by cython") || now.is_some_and(|now| letters(now) == letters(then))
}

impl Generated {
    /// `None` if the file is gone, is not Cython's, or has no position comments.
    pub fn read(c_file: &Located) -> Option<Self> {
        Self::parse(&std::fs::read(c_file.readable.as_ref()?).ok()?).filter(|generated| !generated.files.is_empty())
    }

    /// The place of each of [`Generated::files`], looked for in `folders`.
    pub fn locate_files(&self, sources: &Sources, folders: &[PathBuf]) -> Vec<Arc<Located>> {
        self.files.iter().map(|file| locate(sources, folders, file)).collect()
    }

    /// The first source that no longer says what was compiled. `files` are the places of [`Generated::files`].
    pub fn changed_among<'a>(&self, files: &'a [Arc<Located>]) -> Option<&'a Arc<Located>> {
        self.texts().find_map(|(at, then)| {
            files.get(at.file).filter(|file| file.text().is_some_and(|now| !is_same_line(now.line(at.line), then)))
        })
    }
}
