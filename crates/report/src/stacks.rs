//! Stacks as reports show them: inlined calls spelled out, plumbing hidden, and work under whoever launched it.

use crate::{Query, QueryError};
use globset::{Glob, GlobSet};
use scoville_profile::phase::{EXIT, STAND_INS, START_UP};
use scoville_profile::{
    CalledAs, Frame, FrameId, Function, FunctionId, Gap, Link, ModuleId, Place, Profile, Role, StackId, WaitReason,
};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub place: Place,
    pub frame: FrameId,
    /// Whether it comes from the thread or the task that launched the work.
    pub is_logical: bool,
}

pub struct Stacks<'p> {
    pub profile: &'p Profile,
    pub(crate) is_raw: bool,
    own_files: Vec<bool>,
    own_functions: Vec<bool>,
    /// The binaries that hold the operations of a lazy pipeline.
    pub(crate) pipelines: BTreeSet<ModuleId>,
    /// In the order of [`STAND_INS`].
    stand_ins: [Option<FunctionId>; 3],
}

/// What becomes of a runtime's own frames.
#[derive(Clone, Copy, PartialEq)]
enum Plumbing {
    Kept,
    Hidden,
    /// This function stands for each run of them.
    Marked(FunctionId),
}

/// A glob may match any ending of a path, and a folder stands for all that it holds.
pub(crate) fn own_globs(patterns: &[String]) -> Result<GlobSet, QueryError> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        for variant in
            [pattern.to_owned(), format!("{pattern}/**"), format!("**/{pattern}"), format!("**/{pattern}/**")]
        {
            set.add(Glob::new(&variant)?);
        }
    }
    Ok(set.build()?)
}

/// Code that several functions share may be told apart by its caller.
pub(crate) fn places(profile: &Profile, frame: FrameId, caller: Option<FrameId>) -> &[Place] {
    let (named, frames) = (&profile.names.frames[frame as usize], &profile.frames);
    let is_meant = |variant: &&CalledAs| match (frames[frame as usize], caller) {
        (Frame::Native { module, .. }, Some(caller)) => {
            frames[caller as usize] == Frame::Native { module, address: variant.call }
        }
        _ => false,
    };
    named.by_caller.iter().find(is_meant).map_or(&named.places, |variant| &variant.places)
}

impl<'p> Stacks<'p> {
    /// The profile must be named.
    pub fn new(profile: &'p Profile, query: &Query) -> Result<Self, QueryError> {
        let (names, globs) = (&profile.names, own_globs(&query.own)?);
        let own_files = names
            .files
            .iter()
            .map(|file| if globs.is_empty() { file.own } else { globs.is_match(&file.path) })
            .collect();
        let own_modules: Vec<bool> =
            profile.modules.iter().map(|module| globs.is_match(&*String::from_utf8_lossy(&module.path))).collect();
        let is_own = |function: &Function| {
            if globs.is_empty() {
                function.own
            } else {
                function.module.is_some_and(|module| own_modules[module as usize])
            }
        };
        let own_functions = names.functions.iter().map(is_own).collect();
        let id = |name| names.functions.iter().position(|function| function.name == name).map(|id| id as FunctionId);
        let pipelines = names.functions.iter().filter(|it| it.operation.is_some()).filter_map(|it| it.module).collect();
        Ok(Self { profile, is_raw: query.raw, own_files, own_functions, pipelines, stand_ins: STAND_INS.map(id) })
    }

    pub fn function(&self, place: &Place) -> &'p Function {
        &self.profile.names.functions[place.function as usize]
    }

    pub fn is_own(&self, place: &Place) -> bool {
        self.own_functions[place.function as usize] || place.file.is_some_and(|file| self.own_files[file as usize])
    }

    /// Whether this entry only marks frames as missing.
    pub fn is_gap(&self, entry: &Entry) -> bool {
        matches!(self.profile.frames[entry.frame as usize], Frame::Gap(_))
    }

    /// Fills `entries` with a stack, outermost first. Only the empty stack leaves it empty.
    pub fn expand(&self, stack: StackId, entries: &mut Vec<Entry>) {
        let has_hidden = self.expand_as(stack, if self.is_raw { Plumbing::Kept } else { Plumbing::Hidden }, entries);
        let takes_plumbing = |entry: &Entry| {
            self.profile.frames[entry.frame as usize] == Frame::Gap(Gap::ScriptNotRead)
                || self.function(&entry.place).is_script
                || self.stand_ins.contains(&Some(entry.place.function))
        };
        if has_hidden && !entries.iter().any(takes_plumbing) {
            // Of an interpreter whose frames are never read, plumbing is all there is.
            let mark = self.stand_ins[2].filter(|_| !self.profile.scripts.is_empty());
            self.expand_as(stack, mark.map_or(Plumbing::Kept, Plumbing::Marked), entries);
        }
    }

    /// What stands for a place and for `called`, if that is all an interpreter's start-up or its exit.
    fn stand_in(&self, place: &Place, called: &[Entry]) -> Option<FunctionId> {
        match self.function(place).phase.as_deref().filter(|_| !self.is_raw)? {
            START_UP if !called.iter().any(|entry| self.is_own(&entry.place)) => self.stand_ins[0],
            EXIT if !called.iter().any(|entry| self.function(&entry.place).is_script) => self.stand_ins[1],
            _ => None,
        }
    }

    /// Returns whether it hid anything.
    fn expand_as(&self, stack: StackId, plumbing: Plumbing, entries: &mut Vec<Entry>) -> bool {
        let (mut has_hidden, mut is_logical) = (false, false);
        entries.clear();
        let mut frames = self.profile.frames_of(stack).peekable();
        while let Some(frame) = frames.next() {
            if let Frame::Handover { link, .. } = self.profile.frames[frame as usize] {
                if self.is_raw && !entries.is_empty() {
                    break;
                }
                self.trim_before_handover(link, entries);
                is_logical = true;
            }
            let mut first_of_frame = entries.len();
            let standing_in = |function| Entry { place: Place { function, ..Place::default() }, frame, is_logical };
            for &place in places(self.profile, frame, frames.peek().copied()).iter().rev() {
                if let Some(function) = self.stand_in(&place, entries) {
                    (*entries, first_of_frame) = (vec![standing_in(function)], 0);
                    continue;
                }
                let is_hidden = match place.role() {
                    _ if plumbing == Plumbing::Kept => false,
                    Role::Code => false,
                    Role::Plumbing => true,
                    Role::Adapter => entries
                        .last()
                        .is_some_and(|callee| self.function(&callee.place).name == self.function(&place).name),
                };
                has_hidden |= is_hidden;
                if !is_hidden {
                    entries.push(Entry { place, frame, is_logical });
                } else if let Plumbing::Marked(function) = plumbing
                    && entries.last().is_none_or(|last| last.place.function != function)
                {
                    entries.push(standing_in(function));
                }
            }
            // Whatever is left outermost of a real frame stands for that frame.
            if let Some(outermost) = entries[first_of_frame..].last_mut() {
                outermost.place.inlined = false;
            }
        }
        entries.reverse();
        has_hidden
    }

    /// Leaves out what the logical frames replace. `entries` are innermost first.
    fn trim_before_handover(&self, link: Link, entries: &mut Vec<Entry>) {
        let kept = match link {
            Link::Suspended | Link::Idle => 0,
            // How the worker's thread began.
            _ => entries.iter().rposition(|entry| !self.function(&entry.place).is_system).map_or(0, |last| last + 1),
        };
        entries.truncate(kept);
    }

    /// Whether this entry only marks where work changed hands.
    pub fn is_handover(&self, entry: &Entry) -> bool {
        matches!(self.profile.frames[entry.frame as usize], Frame::Handover { .. })
    }

    /// How many of a blocked thread's entries lead to the call that says why it waits. That is the caller of the
    /// system's library if it has a line, and otherwise the function that it called. Of a lock, any name says more.
    /// `reasons` name the kinds of its waits.
    pub fn up_to_meaningful_call(&self, entries: &[Entry], reasons: &[&str]) -> usize {
        let is_caller = |entry: &Entry| !self.function(&entry.place).is_system && !self.is_gap(entry);
        let Some(caller) = entries.iter().rposition(is_caller).filter(|_| !self.is_raw) else { return entries.len() };
        let place = &entries[caller].place;
        let is_for_lock = [WaitReason::Lock, WaitReason::Interpreter].iter().any(|lock| reasons.contains(&lock.name()));
        if place.line.is_some() || (is_for_lock && self.function(place).is_named()) {
            return caller + 1;
        }
        // A wait of no known kind may be a page fault, which only the innermost function explains.
        if reasons.is_empty() { entries.len() } else { entries.len().min(caller + 2) }
    }

    pub(crate) fn first_of_script<'e>(&self, entries: &'e [Entry]) -> Option<&'e Entry> {
        entries.iter().find(|entry| self.function(&entry.place).is_script && entry.place.role() != Role::Adapter)
    }

    /// The root function of the task that a stack belongs to.
    pub fn task_root<'e>(&self, entries: &'e [Entry]) -> Option<&'e Entry> {
        let begins_task = |entry: &Entry| {
            matches!(self.profile.frames[entry.frame as usize], Frame::Handover { link: Link::Task, .. })
                || self.function(&entry.place).starts_task
        };
        match entries.iter().rposition(begins_task) {
            Some(start) => self.first_of_script(&entries[start..]),
            None => entries.iter().find(|entry| self.function(&entry.place).is_coroutine),
        }
    }
}
