//! The files that interpreters name, as their own processes see them.

use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// What the processes that named one path found there.
#[derive(Clone, Default)]
pub(crate) struct Views {
    /// Whether one of them has our root.
    pub is_ours: bool,
    /// By root. A container's mounts go with its last process, so the file is read while that runs.
    pub copies: Vec<(PathBuf, Option<Vec<u8>>)>,
}

#[derive(Clone, Default)]
pub struct ScriptFiles(pub(crate) FxHashMap<PathBuf, Views>);

impl ScriptFiles {
    /// Forgets all other files.
    pub fn keep(&mut self, named: impl Iterator<Item = PathBuf>) {
        self.0 = named.filter_map(|path| self.0.remove_entry(&path)).collect();
    }

    /// `root` is the process's root folder, when that is not ours.
    pub fn add(&mut self, named: PathBuf, root: Option<&Path>) {
        let relative = named.strip_prefix("/").ok().map(Path::to_owned);
        let views = self.0.entry(named).or_default();
        match root {
            None => views.is_ours = true,
            Some(root) if views.copies.iter().all(|(known, _)| known != root) => {
                let path = relative.map(|relative| root.join(relative)).filter(|path| crate::store::is_source(path));
                views.copies.push((root.to_owned(), path.and_then(|path| std::fs::read(path).ok())));
            }
            Some(_) => {}
        }
    }
}
