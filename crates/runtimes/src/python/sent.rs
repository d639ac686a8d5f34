//! Functions that cloudpickle sent to a worker. It keeps their names and lines, and drops the name of their file.

use super::headers;
use crate::{Context, own};
use scoville_profile::{ScriptFunction, text};
use std::path::{Path, PathBuf};

const SENT: &[u8] = b"<dynamic-code>";
const SENT_FROM: &[u8] = b"<dynamic-code> from ";

/// `module_file` is the `__file__` of the function's globals, which is sent along.
pub fn file_name(file: Vec<u8>, module_file: &[u8]) -> Vec<u8> {
    if file == SENT && !module_file.is_empty() { [SENT_FROM, module_file].concat() } else { file }
}

/// Its module's file, unless it was made from a string there. A notebook has no such file, but its cells were seen
/// to run, and one of them may be the only one that defines it at that line.
pub fn origin(function: &ScriptFunction, seen: &[&[u8]], context: &Context) -> Option<PathBuf> {
    let defines_it = |path: &Path| {
        let located = context.sources.locate(path);
        located.text().and_then(|source| headers::definition(&function.name, function.first_line, source)).is_some()
    };
    if let Some(file) = function.file.strip_prefix(SENT_FROM) {
        return Some(text::to_path(file)).filter(|path| defines_it(path));
    }
    if function.file != SENT {
        return None;
    }
    let mut files = seen.iter().map(|file| text::to_path(file)).filter(|it| !own::is_installed(it) && defines_it(it));
    files.next().filter(|_| files.next().is_none())
}
