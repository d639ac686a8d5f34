//! Code whose globals say where it was written.
//!
//! Jinja compiles a template to Python under the template's own file name, and a global maps its lines back.
//! cloudpickle names the file of each function that it sends `<dynamic-code>`, and sends `__file__` along.

use super::dicts::{Globals, Lookup};
use super::objects::Objects;
use crate::code::LONGEST_LINE_TABLE;
use crate::error::if_valid;
use crate::{Memory, Span, Text, WalkError};

/// By the name of its file. Only such code has its globals looked at.
pub fn may_need_globals(memory: &dyn Memory, file: Text<Span>) -> Result<bool, WalkError> {
    let (width, mut bytes) = (usize::from(file.width), [0; 12]);
    let Some(end) = bytes.get_mut(..3 * width) else { return Ok(false) };
    let Some(start) = file.bytes.length.checked_sub(end.len() as u64) else { return Ok(true) };
    memory.read(file.bytes.address.wrapping_add(start), end)?;
    let end = [0, 1, 2].map(|index| end.get(index * width).copied().unwrap_or(0));
    // Of the names in angle brackets, these end `<template>` and `<dynamic-code>`.
    Ok(end != *b".py" && (end[2] != b'>' || end == *b"te>" || end == *b"de>"))
}

/// The text of `debug_info`, such as `1=12&2=14`. It is empty for code that is no template.
pub fn line_map(objects: &Objects, globals: u64) -> Result<Span, WalkError> {
    let global = |name| Lookup::default().global(objects, Globals(globals), name);
    let find = || {
        if global("__jinja_template__")?.is_none() {
            return Ok(None);
        }
        let Some(map) = global("debug_info")? else { return Ok(None) };
        // The string is ASCII, and may be longer than a name.
        let length = objects.field(map, 0)?.min(LONGEST_LINE_TABLE);
        Ok::<_, WalkError>(Some(Span { length, ..objects.string(map)?.bytes }))
    };
    Ok(if_valid(find())?.flatten().unwrap_or_default())
}

/// It is empty for code that has no module.
pub fn module_file(objects: &Objects, globals: u64) -> Result<Text<Span>, WalkError> {
    let find =
        || Lookup::default().global(objects, Globals(globals), "__file__")?.map(|it| objects.string(it)).transpose();
    Ok(if_valid(find())?.flatten().unwrap_or_default())
}
