//! Finds and reads the source files that debug info and interpreters name.

use crate::{ScriptFiles, SourceText};
use rustc_hash::FxHashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

const LARGEST_SOURCE: u64 = 64 << 20;

/// Pairs of a folder as the build named it, and where it is now.
pub type SourceMap = Vec<(PathBuf, PathBuf)>;

#[derive(Debug)]
pub struct Located {
    /// Where the file is, or where it was said to be.
    pub path: PathBuf,
    /// The path by which we can open it, if it exists.
    pub readable: Option<PathBuf>,
    is_split_at_returns: bool,
    text: OnceLock<Option<SourceText>>,
}

impl Located {
    /// The same file, where its text is not to be trusted.
    pub fn without_text(&self) -> Self {
        Self { path: self.path.clone(), readable: self.readable.clone(), text: OnceLock::from(None), ..*self }
    }

    pub fn text(&self) -> Option<&SourceText> {
        let read = || Some(SourceText::split(&std::fs::read(self.readable.as_ref()?).ok()?, self.is_split_at_returns));
        self.text.get_or_init(read).as_ref()
    }
}

#[derive(Default)]
pub struct Sources {
    map: SourceMap,
    /// The root folders of processes in containers.
    roots: Vec<PathBuf>,
    /// The endings of the files in which a lone carriage return ends a line.
    split_at_returns: Vec<&'static str>,
    known: Mutex<FxHashMap<PathBuf, Arc<Located>>>,
}

impl Sources {
    pub fn new(map: SourceMap, roots: Vec<PathBuf>, split_at_returns: Vec<&'static str>) -> Self {
        Self { map, roots, split_at_returns, known: Mutex::default() }
    }

    pub fn locate(&self, named: &Path) -> Arc<Located> {
        let mut known = self.known.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(located) = known.get(named) {
            return located.clone();
        }
        known.entry(named.to_owned()).or_insert(Arc::new(self.search(named, &self.roots))).clone()
    }

    /// A script is where its process saw it. `None` if processes saw different files there.
    pub fn locate_script(&self, named: &Path, seen: &ScriptFiles) -> Option<Arc<Located>> {
        let is_moved = self.map.iter().any(|(old, _)| tidied(named).starts_with(tidied(old)));
        let Some(views) = seen.0.get(named).filter(|_| !is_moved) else { return Some(self.locate(named)) };
        let ours = self.search(named, &[]);
        let Some((root, first)) = views.copies.first() else { return Some(Arc::new(ours)) };
        let is_same_here = || ours.readable.as_ref().and_then(|path| std::fs::read(path).ok()) == *first;
        if views.copies.iter().any(|(_, copy)| copy != first) || (views.is_ours && !is_same_here()) {
            return None;
        }
        let readable = first.as_ref().map(|_| root.join(named.strip_prefix("/").unwrap_or(named)));
        let text = OnceLock::from(first.as_deref().map(|bytes| SourceText::split(bytes, ours.is_split_at_returns)));
        Some(Arc::new(Located { path: tidied(named), readable, text, ..ours }))
    }

    fn search(&self, named: &Path, roots: &[PathBuf]) -> Located {
        let tidy = tidied(named);
        let moved = self.map.iter().find_map(|(old, new)| Some(new.join(tidy.strip_prefix(tidied(old)).ok()?)));
        let is_split_at_returns =
            named.extension().is_some_and(|it| self.split_at_returns.iter().any(|&end| it == end));
        let found = |path: PathBuf, readable: Option<PathBuf>| Located {
            path,
            readable,
            is_split_at_returns,
            text: OnceLock::new(),
        };
        if moved.is_none()
            && let Ok(relative) = tidy.strip_prefix("/")
            && let Some(readable) = roots.iter().map(|root| root.join(relative)).find(|path| is_source(path))
        {
            return found(tidy, Some(readable));
        }
        // A relative path counts from a build folder that is unknown, not from ours.
        let candidates = match moved {
            Some(moved) => vec![std::path::absolute(&moved).unwrap_or(moved)],
            None if named.is_absolute() => vec![tidy.clone(), named.to_owned()],
            None => Vec::new(),
        };
        match candidates.iter().find_map(|path| with_true_bytes(path).filter(|path| is_source(path))) {
            Some(path) => found(path.clone(), Some(path)),
            None => found(candidates.into_iter().next().unwrap_or(tidy), None),
        }
    }
}

pub(crate) fn is_source(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && (1..=LARGEST_SOURCE).contains(&file.len()))
}

/// Without `.` and `..`, which build folders leave in paths long after they are deleted.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}

/// The DWARF reader replaces bytes that are not UTF-8. This finds the one entry that each such name fits.
fn with_true_bytes(path: &Path) -> Option<PathBuf> {
    let mut found = PathBuf::new();
    for part in path {
        if !part.to_str().is_some_and(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            found.push(part);
            continue;
        }
        let entries = found.read_dir().ok()?.flatten().map(|entry| entry.file_name());
        let [only] = &entries.filter(|name| name.to_string_lossy() == part.to_string_lossy()).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        found.push(only);
    }
    Some(found)
}
