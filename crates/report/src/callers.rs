//! The lines that call a function.

use crate::{Entry, Stacks};
use scoville_profile::Place;

/// Each counts once, however often the stack has it. `is_called` is by function. A function's calls of itself do not count.
pub fn in_stack(stacks: &Stacks, entries: &[Entry], is_called: &[bool], is_own_only: bool) -> Vec<Place> {
    let (mut places, mut caller) = (Vec::new(), None);
    for entry in entries.iter().filter(|entry| !stacks.is_handover(entry)) {
        if is_called[entry.place.function as usize] {
            places.extend(caller.take().filter(|place| !places.contains(place)));
        } else if !is_own_only || stacks.is_own(&entry.place) {
            caller = Some(Place { inlined: false, ..entry.place });
        }
    }
    places
}
