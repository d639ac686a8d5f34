//! The names that V8 gives its compiled code.

use crate::{Line, Resolved, own};
use scoville_source_text::Sources;
use std::path::Path;

const KINDS: [&str; 6] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];

pub fn is_of_function(symbol: &str) -> bool {
    KINDS.iter().any(|kind| symbol.starts_with(kind))
}

/// V8 writes `JS:*name /path/file.js:3:15`, where the mark before the name is the tier that compiled it.
pub fn from_symbol(symbol: &str, sources: &Sources) -> Option<Resolved> {
    let rest = KINDS.iter().find_map(|kind| symbol.strip_prefix(kind))?;
    let rest = rest.trim_start_matches(['*', '~', '^', '+', '\'']);
    let split = [" /", " file://", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '));
    let (name, location) = split.map_or((rest, ""), |split| (&rest[..split], &rest[split + 1..]));
    let defined =
        location.rsplit_once(':').and_then(|(rest, _column)| rest.rsplit_once(':')).and_then(|(file, number)| {
            Some(Line::new(sources.locate(Path::new(file.trim_start_matches("file://"))), number.parse().ok()?))
        });
    let is_own =
        defined.as_ref().is_some_and(|line| line.file.readable.is_some() && !own::is_installed(&line.file.path));
    Some(Resolved {
        defined,
        is_own,
        ..Resolved::plain(if name.is_empty() { "(anonymous)" } else { name }, super::NAME)
    })
}
