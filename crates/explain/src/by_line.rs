//! What is known of every line at once, for comparing two programs.

use crate::spot::{Shares, ratio};
use crate::tally::Scope;
use scoville_profile::{Profile, StackId};
use scoville_report::{Cause, Query, QueryError, Selection, Stacks, summary};

/// Of the lines' CPU time.
const MOST: f64 = 0.6;

pub struct LineCauses<'p> {
    pub causes: Vec<Cause>,
    /// CPU time by the user's line, and by whether it was in a loop that computes on vectors or on single numbers.
    loops: Shares<(&'p str, u32, Option<bool>)>,
}

fn is_among(places: &[(String, u32)], file: &str, line: u32) -> bool {
    places.iter().any(|place| place.0 == file && place.1 == line)
}

impl<'p> LineCauses<'p> {
    pub fn of(profile: &'p Profile, query: &Query) -> Result<Self, QueryError> {
        let (stacks, cpu) = (Stacks::new(profile, query)?, Selection::new(profile, &summary::of_cpu(query))?);
        let by_stack: Shares<StackId> = cpu.samples().map(|sample| (sample.stack, sample.weight)).collect();
        let mut entries = Vec::new();
        let locate = |(&stack, weight)| {
            stacks.expand(stack, &mut entries);
            let place = entries[stacks.innermost_own(&entries)?].place;
            let hot = profile.names.frames[profile.leaf_of(stack).0 as usize].hot.as_ref();
            let shape = hot.and_then(|hot| hot.in_loop.as_ref()).filter(|shape| shape.computations > 0);
            let file = &*profile.names.files[place.file? as usize].path;
            Some(((file, place.line?, shape.map(|shape| shape.vector_bytes > 0)), weight))
        };
        let loops = by_stack.iter().filter_map(locate).collect();
        Ok(Self { causes: crate::within(profile, query, Scope::Line)?, loops })
    }

    pub fn at(&self, places: &[(String, u32)]) -> impl Iterator<Item = &Cause> {
        let is_there = |cause: &&Cause| {
            cause.file.as_deref().zip(cause.line).is_some_and(|(file, line)| is_among(places, file, line))
        };
        self.causes.iter().filter(is_there)
    }

    /// `None` unless most of these lines' time is in loops of one kind.
    pub fn is_vectorized(&self, places: &[(String, u32)]) -> Option<bool> {
        let there = self.loops.iter().filter(|&(&(file, line, _), _)| is_among(places, file, line));
        let kinds: Shares<Option<bool>> = there.map(|(&(.., kind), weight)| (kind, weight)).collect();
        *kinds.heaviest().filter(|&(_, weight)| ratio(weight, kinds.total()) >= MOST)?.0
    }
}
