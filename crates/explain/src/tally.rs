//! Adds the stacks up by their causes and their lines, and keeps the causes that have a real share.

use crate::calls::{self, Kind, Verdict};
use crate::counted::Counts;
use crate::fixes;
use crate::loops::Loops;
use crate::signs::Signs;
use crate::spot::{Shares, Spot, percent, ratio};
use scoville_profile::{ModuleKind, Profile, StackId};
use scoville_report::{Cause, Selection, Stacks, text};
use scoville_runtimes::advice::code;
use std::collections::BTreeMap;

/// These are one cause, however many lines have them.
const OF_MANY_LINES: [&str; 6] = [
    code::IMPORTS,
    code::NO_BYTECODE_CACHE,
    code::COMPILING,
    code::GARBAGE_COLLECTION,
    code::SERIALIZATION,
    code::PAGE_FAULTS,
];
/// A cause that is spread over many lines needs this share, and one that has no line of the user's the second.
const LEAST_SPREAD: f64 = 0.1;
const LEAST_WITHOUT_LINE: f64 = 0.25;
/// A smaller part of a line's time is not why that line is slow.
const LEAST_OF_LINE: f64 = 0.2;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Run,
    /// Each line is judged alone.
    Line,
}

impl Scope {
    pub fn least_share(self) -> f64 {
        if self == Self::Run { 0.05 } else { 0.01 }
    }
}

#[derive(Default)]
struct Evidence<'p> {
    spots: Shares<Spot<'p>>,
    details: Shares<(Spot<'p>, String)>,
}

#[derive(Default)]
struct Tally<'p> {
    by_kind: BTreeMap<Kind<'p>, Evidence<'p>>,
    lines: Shares<Spot<'p>>,
    /// The part of `lines` that has no cause.
    plain: Shares<Spot<'p>>,
}

impl<'p> Tally<'p> {
    fn add(&mut self, spot: Spot<'p>, weight: u64, verdict: Option<Verdict<'p>>) {
        self.lines.add(spot, weight);
        let Some(Verdict { kind, detail, .. }) = verdict else { return self.plain.add(spot, weight) };
        let evidence = self.by_kind.entry(kind).or_default();
        evidence.spots.add(spot, weight);
        detail.into_iter().for_each(|detail| evidence.details.add((spot, detail), weight));
    }
}

pub fn causes(stacks: &Stacks, selection: &Selection, counts: &Counts, scope: Scope) -> Vec<Cause> {
    let profile = stacks.profile;
    let total = selection.samples().fold(0, |sum, sample| sample.weight.saturating_add(sum));
    let working = selection.samples().filter(|sample| !sample.sample_type.is_blocked());
    let by_stack: Shares<StackId> = working.map(|sample| (sample.stack, sample.weight)).collect();
    let (mut tally, mut loops, mut signs, mut entries) =
        (Tally::default(), Loops::default(), Signs::default(), Vec::new());
    let (mut in_allocator, mut under_allocator) = (Shares::default(), Vec::new());
    for (&stack, weight) in by_stack.iter().filter(|&(&stack, _)| !profile.is_spinning(stack)) {
        stacks.expand(stack, &mut entries);
        let (first, second) = (
            calls::of_the_language(stacks, stack, &entries, &mut signs),
            calls::of_the_system(stacks, stack, &entries),
        );
        let own = first.as_ref().map_or(stacks.innermost_own(&entries), |verdict| verdict.own);
        // A function that a JIT gave no file is told by the line that calls it.
        let own = own.map(|own| match profile.module_kind(profile.frames[entries[own].frame as usize]) {
            Some(ModuleKind::Jit) if entries[own].place.file.is_none() => {
                stacks.innermost_own(&entries[..own]).unwrap_or(own)
            }
            _ => own,
        });
        let spot = Spot::of(stacks, own.map(|own| &entries[own]));
        let is_allocating = first.as_ref().is_some_and(|it| it.kind.code == code::ALLOCATION);
        // A compiled line's checks may have been inlined from its runtime.
        let second = second.filter(|it| first.is_none() || it.kind.code != code::RUNTIME_CALLS);
        if let Some(own) =
            own.filter(|_| first.is_none() && second.as_ref().is_none_or(|it| it.kind.code == code::RUNTIME_CALLS))
        {
            loops.add(stacks, stack, &entries[own..], spot, weight);
        }
        if is_allocating && second.is_some() {
            under_allocator.push((spot, weight, first, second));
            continue;
        }
        in_allocator.add(spot, if is_allocating { weight } else { 0 });
        tally.add(spot, weight, first.or(second));
    }
    // One large allocation may set off a collection or many page faults. Only many allocations keep the allocator itself busy.
    let set_off: Shares<Spot> = under_allocator.iter().map(|&(spot, weight, ..)| (spot, weight)).collect();
    for (spot, weight, allocation, other) in under_allocator {
        tally.add(
            spot,
            weight,
            if ratio(in_allocator.of(&spot), set_off.of(&spot)) >= LEAST_OF_LINE { allocation } else { other },
        );
    }
    let Tally { by_kind, lines, plain } = tally;
    let mut causes = loops.causes(profile, counts, total, scope);
    for (kind, mut evidence) in by_kind {
        let is_real = |spot: &Spot, weight| ratio(weight, lines.of(spot)) >= LEAST_OF_LINE;
        if kind.takes_its_line {
            let marked = evidence.spots.iter().filter(|&(spot, weight)| spot.is_known() && is_real(spot, 2 * weight));
            evidence.spots = marked.map(|(&spot, weight)| (spot, weight.saturating_add(plain.of(&spot)))).collect();
        }
        let is_large = |&(spot, weight): &(&Spot, u64)| {
            spot.is_known() && is_real(spot, weight) && ratio(weight, total) >= scope.least_share()
        };
        let mut large: Vec<_> = evidence.spots.iter().filter(is_large).collect();
        if scope == Scope::Run && (large.is_empty() || OF_MANY_LINES.contains(&kind.code)) {
            large.clear();
            causes.extend(evidence.spread(profile, kind, total));
        }
        causes.extend(
            large.into_iter().map(|(spot, weight)| evidence.cause(profile, kind, (*spot, Some(*spot)), weight, total)),
        );
    }
    causes
}

impl<'p> Evidence<'p> {
    fn spread(&self, profile: &'p Profile, kind: Kind, total: u64) -> Option<Cause> {
        let weight = self.spots.total();
        let heaviest = self.spots.iter().filter(|(spot, _)| spot.is_known()).max_by_key(|&(_, part)| part);
        let is_actionable = heaviest.is_some() || OF_MANY_LINES[..4].contains(&kind.code);
        if ratio(weight, total) < if is_actionable { LEAST_SPREAD } else { LEAST_WITHOUT_LINE } {
            return None;
        }
        let (&spot, part) = heaviest.filter(|&(_, part)| part > weight / 5).unwrap_or((&Spot::default(), weight));
        let mut cause = self.cause(profile, kind, (spot, None), weight, total);
        if ratio(part, weight) < 0.9 {
            cause.evidence += &format!("; this line has {} of that", percent(ratio(part, weight)));
        }
        Some(cause)
    }

    /// `only` is the line whose details count, if not all do.
    fn cause(
        &self,
        profile: &'p Profile,
        kind: Kind,
        (spot, only): (Spot<'p>, Option<Spot>),
        weight: u64,
        total: u64,
    ) -> Cause {
        let wanted = self.details.iter().filter(|((spot, _), _)| only.is_none_or(|only| only == *spot));
        let details: Shares<&str> = wanted.map(|((_, detail), weight)| (&**detail, weight)).collect();
        let detail =
            match details.heaviest().filter(|_| !kind.takes_its_line).map(|(it, part)| (it, ratio(part, weight))) {
                Some((detail, 0.9..)) => format!(", {detail}"),
                Some((detail, 0.6..)) => format!(", mostly {detail}"),
                Some((detail, 0.2..)) => format!(", much of it {detail}"),
                _ => String::new(),
            };
        let fix = match kind.fix {
            Some(fix) => fix.to_owned(),
            None if kind.code == code::MATH_CALL && detail.contains("pow") => {
                "multiply where the exponent is a small whole number, which changes the rounding, or keep the results that repeat".to_owned()
            }
            None => fixes::of(kind.code, spot.language(profile)),
        };
        let evidence = format!("{} goes to {}{detail}", text::duration(weight), kind.what);
        spot.cause(profile, kind.code, ratio(weight, total), evidence, fix)
    }
}
