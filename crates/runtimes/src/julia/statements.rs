//! The lines of top-level statements.
//!
//! Where a statement is a macro call, Julia pairs the line numbers of the macro's own code with the statement's file.
//! Only the statement's first line is always right, so any other must be shown to lie within the statement.

use super::outline::{Outline, Outlines};
use super::{NAME, TOP_LEVEL};
use crate::{Context, Resolved};
use scoville_profile::{Frame, Profile, ScriptFunction, text};
use std::borrow::Cow;

fn line_within(outline: &Outline, first: u32, line: u32) -> u32 {
    if outline.is_in_statement(first, line) { line } else { first }
}

/// For a statement that was compiled. Its function is defined on its first line.
pub fn mend_compiled(place: &mut Resolved, outlines: &Outlines, context: &Context) {
    if let (TOP_LEVEL, Some(first), Some(line)) = (&*place.name, &place.defined, &mut place.line)
        && first.file.path == line.file.path
        && first.number != line.number
    {
        line.number = line_within(&outlines.of(&line.file, context), first.number, line.number);
    }
}

/// For those that were interpreted. Afterwards, all the statements of a file are one function.
pub fn mend_interpreted(profile: &mut Cow<Profile>, context: &Context) {
    let is_statement =
        |script: &ScriptFunction| script.language == NAME && script.name == TOP_LEVEL && script.first_line > 0;
    if !profile.scripts.iter().any(is_statement) {
        return;
    }
    let (Profile { frames, scripts, .. }, outlines) = (profile.to_mut(), Outlines::default());
    for frame in frames {
        if let Frame::Script { function, line } = frame
            && let Some(script) = scripts.get(*function as usize).filter(|script| is_statement(script))
            && *line != script.first_line
        {
            let file = context.sources.locate(&text::to_path(&script.file));
            *line = line_within(&outlines.of(&file, context), script.first_line, *line);
        }
    }
    scripts.iter_mut().filter(|script| is_statement(script)).for_each(|script| script.first_line = 0);
}
