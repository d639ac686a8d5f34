//! Hides an interpreter's own native code.

use crate::{Resolved, own};
use scoville_profile::Role;
use std::path::PathBuf;

/// A program may link an interpreter into itself, so the lines that its author wrote stay in view.
/// `tree_marks` are files that tell the top of the interpreter's source tree.
pub fn hide_interpreter(places: &mut [Resolved], tree_marks: &[&str]) {
    let is_users = |path: &PathBuf| {
        !own::is_installed(path)
            && !path.ancestors().any(|folder| tree_marks.iter().any(|mark| folder.join(mark).exists()))
    };
    for place in places {
        if !place.line.as_ref().and_then(|line| line.file.readable.as_ref()).is_some_and(is_users) {
            place.role = Role::Plumbing;
        }
    }
}
