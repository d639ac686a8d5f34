//! Finds the file of each script, and keeps its text only if that fits what was running.

use rustc_hash::FxHashMap;
use scoville_profile::{Finding, Frame, Profile, ScriptFunction, text};
use scoville_runtimes::{Context, RUNTIMES, own};
use scoville_source_text::{Located, ScriptFiles};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// What was seen running in one file.
#[derive(Default)]
struct Seen<'p> {
    functions: Vec<&'p ScriptFunction>,
    last_line: u32,
}

pub struct Scripts {
    /// One for each script function of the profile.
    pub files: Vec<Option<Arc<Located>>>,
    pub finding: Option<Finding>,
}

/// For each script function, the name of its file.
fn file_names<'p>(profile: &'p Profile, context: &Context) -> Vec<Cow<'p, [u8]>> {
    let name = |script: &'p ScriptFunction| {
        let lost = RUNTIMES.iter().find_map(|runtime| runtime.lost_file(script, context));
        lost.map_or(Cow::from(&script.file[..]), |path| path.into_os_string().into_encoded_bytes().into())
    };
    profile.scripts.iter().map(name).collect()
}

pub fn locate(profile: &Profile, views: &ScriptFiles, context: &Context) -> Scripts {
    let (sources, names) = (&context.sources, file_names(profile, context));
    let mut by_file = BTreeMap::<&[u8], Seen>::new();
    for (script, name) in profile.scripts.iter().zip(&names).filter(|(_, name)| !name.is_empty()) {
        by_file.entry(name).or_default().functions.push(script);
    }
    for frame in &profile.frames {
        if let Frame::Script { function, line } = *frame
            && let Some(seen) = by_file.get_mut(&*names[function as usize])
        {
            seen.last_line = seen.last_line.max(line);
        }
    }
    let (mut files, mut doubted) = (FxHashMap::default(), Vec::new());
    for (file, seen) in by_file {
        let named = text::to_path(file);
        // The process may have had another working directory, or have been frozen with the names from its build.
        let guess = Some(Path::new(&profile.meta.working_dir).join(&named));
        let guess = guess.filter(|path| named.is_relative() && path.is_file());
        let installed = RUNTIMES.iter().find_map(|runtime| runtime.locate_script(seen.functions[0], context));
        let guess = guess.filter(|_| installed.is_none());
        let located = installed.or_else(|| sources.locate_script(guess.as_ref().unwrap_or(&named), views));
        let is_guess = guess.is_some() && !profile.meta.command.iter().any(|argument| Path::new(argument) == named);
        let is_trusted = located.as_ref().is_some_and(|located| fits(located, &seen, is_guess));
        let located = located.unwrap_or_else(|| sources.locate(&named));
        if !is_trusted && seen.last_line > 0 && !own::is_installed(&located.path) {
            doubted.push(text::from_path(&located.path));
        }
        files.insert(file, if is_trusted { located } else { Arc::new(located.without_text()) });
    }
    Scripts { files: names.iter().map(|name| files.get(&**name).cloned()).collect(), finding: finding(&doubted) }
}

/// A function may be made from a string under its maker's file name, so the majority decides.
fn fits(located: &Located, seen: &Seen, is_guess: bool) -> bool {
    let Some(source) = located.text() else { return true };
    let vote = |function| RUNTIMES.iter().find_map(|runtime| runtime.fits_source(function, source));
    let votes: Vec<bool> = seen.functions.iter().copied().filter_map(vote).collect();
    let in_favour = votes.iter().filter(|&&fits| fits).count();
    let added_lines: u32 = RUNTIMES.iter().map(|runtime| runtime.lines_past_the_end(seen.functions[0])).sum();
    let is_long_enough = seen.last_line <= source.line_count() + added_lines;
    match (in_favour, votes.len() - in_favour) {
        (0, 0) => is_long_enough && !(is_guess && seen.functions.iter().any(|function| names_files_fully(function))),
        (in_favour, against) => in_favour > against,
    }
}

fn names_files_fully(function: &ScriptFunction) -> bool {
    let endings = scoville_runtimes::language(&function.language).map_or(&[][..], |it| it.fully_named_files);
    endings.iter().any(|ending| function.file.ends_with(ending.as_bytes()))
}

fn finding(doubted: &[String]) -> Option<Finding> {
    let (first, others) = doubted.split_first()?;
    let others = if others.is_empty() { String::new() } else { format!(" The same goes for {} more.", others.len()) };
    let message = format!("{first} does not seem to be the file that was running, so its rows have no text.{others}");
    let fix = "Leave sources unchanged until scoville ends. For sources that are elsewhere, give --source-map.";
    Some(Finding::new("stale-source", message).with_fix(fix))
}
