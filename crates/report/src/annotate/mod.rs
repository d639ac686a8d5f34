//! The share of the profile that each source line and instruction has.

mod listing;
mod print;

use crate::{Measure, Query, QueryError, Selection, Stacks, select};
use rustc_hash::FxHashMap;
use scoville_profile::{FileId, Frame, ModuleId, Profile, SourceLine};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Default)]
struct Weights {
    own: u64,
    /// With all that the line called.
    total: u64,
    /// The total of the loop that the line opens.
    in_loop: u64,
}

#[derive(Default)]
struct FileHeat {
    own: u64,
    total: u64,
    lines: BTreeMap<u32, Weights>,
    /// The stretches that `--only` asks for by function.
    wanted: Vec<RangeInclusive<u32>>,
}

pub struct Annotation<'p> {
    profile: &'p Profile,
    measure: Measure,
    only: Option<&'p str>,
    total: u64,
    files: Vec<FileHeat>,
    instructions: FxHashMap<(Option<ModuleId>, u64), u64>,
}

fn grow(sum: &mut u64, weight: u64) {
    *sum = sum.saturating_add(weight);
}

pub fn is_file(path: &str, given: &str) -> bool {
    path.strip_suffix(given.trim_start_matches("./"))
        .is_some_and(|folder| folder.is_empty() || folder.ends_with(['/', '\\']))
}

impl<'p> Annotation<'p> {
    /// `only` names a file or a function.
    pub fn new(profile: &'p Profile, query: &Query, only: Option<&'p str>) -> Result<Self, QueryError> {
        let (stacks, names) = (Stacks::new(profile, query)?, &profile.names);
        let files = names.files.iter().map(|_| FileHeat::default()).collect();
        let selection = Selection::new(profile, query)?;
        let measure = selection.measure.clone();
        let mut this = Self { profile, measure, only, total: 0, files, instructions: FxHashMap::default() };
        let loops_of = |lines: &[SourceLine]| -> Vec<RangeInclusive<u32>> {
            lines.iter().filter_map(|line| Some(line.number..=line.loop_end?)).collect()
        };
        let loops: Vec<_> = names.files.iter().map(|file| loops_of(&file.lines)).collect();
        let (mut entries, mut extents) = (Vec::new(), FxHashMap::<_, (u32, u32)>::default());
        for (stack, amount) in crate::tally::by_stack(profile, &selection) {
            stacks.expand(stack, &mut entries);
            if let (_, Frame::Native { module, address }) = profile.leaf_of(stack) {
                grow(this.instructions.entry((Some(module), address)).or_default(), amount.weight);
            }
            let lines: Vec<_> = entries.iter().map(|entry| entry.place.file.zip(entry.place.line)).collect();
            this.add(&lines, &loops, amount.weight);
            for (entry, (file, line)) in entries.iter().zip(&lines).filter_map(|(entry, line)| Some((entry, (*line)?)))
            {
                let function = stacks.function(&entry.place);
                if only.is_some_and(|given| select::is_called(&function.name, given)) {
                    let first = function.line.filter(|_| function.file == Some(file)).unwrap_or(line);
                    let extent = extents.entry((file, entry.place.function)).or_insert((first, line));
                    *extent = (extent.0.min(line), extent.1.max(line));
                }
            }
        }
        extents.into_iter().for_each(|((file, _), (first, last))| this.files[file as usize].wanted.push(first..=last));
        let is_known = |given| {
            names.files.iter().any(|file| is_file(&file.path, given))
                || names.functions.iter().any(|function| select::is_called(&function.name, given))
        };
        match only.filter(|given| !is_known(given)) {
            Some(given) => Err(QueryError::NoMatch {
                what: "file or function",
                given: given.to_owned(),
                listed_by: "`scoville report`",
            }),
            None => Ok(this),
        }
    }

    /// Adds one stack, given as its lines. Each line, loop and file counts once, however deep the recursion.
    fn add(&mut self, stack: &[Option<(FileId, u32)>], loops: &[Vec<RangeInclusive<u32>>], weight: u64) {
        grow(&mut self.total, weight);
        if let Some(&Some((file, line))) = stack.last() {
            let heat = &mut self.files[file as usize];
            grow(&mut heat.own, weight);
            grow(&mut heat.lines.entry(line).or_default().own, weight);
        }
        let mut lines: Vec<(FileId, u32)> = stack.iter().flatten().copied().collect();
        lines.sort_unstable();
        lines.dedup();
        for in_file in lines.chunk_by(|a, b| a.0 == b.0) {
            let file = in_file[0].0 as usize;
            let heat = &mut self.files[file];
            grow(&mut heat.total, weight);
            in_file.iter().for_each(|&(_, line)| grow(&mut heat.lines.entry(line).or_default().total, weight));
            for range in loops[file].iter().filter(|range| in_file.iter().any(|(_, line)| range.contains(line))) {
                grow(&mut heat.lines.entry(*range.start()).or_default().in_loop, weight);
            }
        }
    }
}
