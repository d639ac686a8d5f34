//! Functions that cloudpickle sent to a worker. It keeps their names and lines, and drops the name of their file.

use super::headers;
use crate::Context;
use scoville_profile::{ScriptFunction, text};
use std::path::PathBuf;

const SENT: &[u8] = b"<dynamic-code>";
const SENT_FROM: &[u8] = b"<dynamic-code> from ";

/// `module_file` is the `__file__` of the function's globals, which is sent along.
pub fn file_name(file: Vec<u8>, module_file: &[u8]) -> Vec<u8> {
    if file == SENT && !module_file.is_empty() { [SENT_FROM, module_file].concat() } else { file }
}

/// Its module's file, unless it was made from a string there.
pub fn origin(function: &ScriptFunction, context: &Context) -> Option<PathBuf> {
    let path = text::to_path(function.file.strip_prefix(SENT_FROM)?);
    headers::definition(&function.name, function.first_line, context.sources.locate(&path).text()?).map(|_| path)
}
