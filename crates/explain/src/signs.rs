//! Finds the functions in a stack that a language knows as signs of a cause.

use rustc_hash::FxHashMap;
use scoville_profile::{Frame, FrameId, Function, FunctionId, Place, Profile, StackId, text};
use scoville_report::{Entry, Stacks};
use scoville_runtimes::advice::{self, Reach, Sign, Under};

#[derive(Clone, Copy)]
pub struct Found<'p> {
    pub sign: &'static Sign,
    pub function: &'p Function,
    /// Among the stack's entries: the user's line that it belongs to.
    pub own: Option<usize>,
}

#[derive(Default)]
pub struct Signs(FxHashMap<FunctionId, Vec<&'static Sign>>);

fn is_within(profile: &Profile, function: &Function, part: &str) -> bool {
    function.file.is_some_and(|file| profile.names.files[file as usize].path.contains(part))
        || function.module.is_some_and(|module| text::from_bytes(&profile.modules[module as usize].path).contains(part))
}

/// With a runtime's plumbing, outermost first.
pub fn places(profile: &Profile, stack: StackId) -> Vec<(FrameId, &Place)> {
    let of_frame = |frame: FrameId| profile.names.frames[frame as usize].places.iter().rev().map(move |it| (frame, it));
    let mut places: Vec<_> = profile.frames_of(stack).flat_map(of_frame).collect();
    places.reverse();
    places
}

impl Signs {
    fn of(&mut self, profile: &Profile, id: FunctionId) -> &[&'static Sign] {
        let function = &profile.names.functions[id as usize];
        let is_meant = |sign: &&Sign| {
            advice::is_among(function.name.trim_end_matches("@plt"), sign.functions)
                && (sign.within.is_empty() || is_within(profile, function, sign.within))
        };
        self.0.entry(id).or_insert_with(|| advice::signs().filter(is_meant).collect())
    }

    /// The outermost one under the user's innermost line. During an import, only those that are meant for one count.
    pub fn find<'p>(
        &mut self,
        stacks: &Stacks<'p>,
        places: &[(FrameId, &Place)],
        entries: &[Entry],
        is_import: bool,
    ) -> Option<Found<'p>> {
        let profile = stacks.profile;
        let is_script = |frame: FrameId| matches!(profile.frames[frame as usize], Frame::Script { .. });
        let position = |entry: &Entry| {
            places.iter().rposition(|&(frame, it)| frame == entry.frame && it.function == entry.place.function)
        };
        let own = stacks.innermost_own(entries);
        let first_called = own.and_then(|own| position(&entries[own])).map_or(0, |position| position + 1);
        let innermost_script = places.iter().rfind(|&&(frame, _)| is_script(frame)).map(|(_, it)| stacks.function(it));
        let mut is_compiled = own.map_or(profile.scripts.is_empty(), |own| !is_script(entries[own].frame));
        for (index, &(frame, place)) in places.iter().enumerate() {
            is_compiled &= index < first_called || !is_script(frame);
            let applies = |sign: &&&Sign| match (sign.reach, sign.under) {
                (_, under) if is_import != (under == Under::AnImport) => false,
                (Reach::AroundCallbacks, _) => innermost_script.is_some_and(|it| is_within(profile, it, sign.within)),
                _ if index < first_called => false,
                (_, Under::CompiledLine) => is_compiled,
                (_, Under::LineOf(language)) => {
                    is_compiled && own.is_some_and(|own| stacks.function(&entries[own].place).language == language)
                }
                (_, Under::AnyLine | Under::AnImport) => true,
            };
            if let Some(&sign) = self.of(profile, place.function).iter().find(applies) {
                let is_above =
                    |entry: &Entry| stacks.is_own(&entry.place) && position(entry).is_some_and(|it| it < index);
                let own = if index < first_called { entries.iter().rposition(is_above) } else { own };
                return Some(Found { sign, function: stacks.function(place), own });
            }
        }
        None
    }
}
