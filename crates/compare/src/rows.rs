//! Finds each row's partner on the other side, and judges the two together.
//!
//! A line is known by its function and its text. An edit takes a line's partner away, and a compiler may give one
//! line's time to its neighbour. Either way some line's time comes from nothing or goes to nothing, while other lines
//! of its function go the other way. That function is then compared as a whole.

use crate::estimate::{Change, trimmed_mean};
use crate::{Entry, NEW, OLD, SIDE_NAMES, Side, Tally};
use std::collections::BTreeMap;

/// Each row that is tested makes the others' intervals wider, so the small ones are not.
const LEAST_SHARE: f64 = 0.01;
/// A line with so many times more on one side has come or gone.
const CAME_OR_WENT: f64 = 10.0;
/// Such a line's time has moved if its function's other lines make up for this much of it.
const MADE_UP: f64 = 0.25;

pub struct Row {
    /// As the new side has it, if it does. For a whole function, the line that changed most.
    pub entry: Entry,
    pub is_whole_function: bool,
    pub change: Change,
    /// By side: the files and lines that it stands for.
    pub places: [Vec<(String, u32)>; 2],
    /// Such as the causes that came or went.
    pub notes: Vec<String>,
}

/// Entries that are compared as one.
#[derive(Default)]
struct Group<'t> {
    /// By side.
    entries: [Vec<&'t Entry>; 2],
    /// By pair and side.
    weights: Vec<[f64; 2]>,
}

impl<'t> Group<'t> {
    fn join(mut self, other: Self) -> Self {
        self.weights.resize(self.weights.len().max(other.weights.len()), [0.0; 2]);
        for (sum, pair) in self.weights.iter_mut().zip(other.weights) {
            *sum = [sum[OLD] + pair[OLD], sum[NEW] + pair[NEW]];
        }
        self.entries.iter_mut().zip(other.entries).for_each(|(all, more)| all.extend(more));
        self
    }

    fn mean(&self, side: Side) -> f64 {
        trimmed_mean(self.weights.iter().map(|pair| pair[side]))
    }

    fn size(&self) -> f64 {
        self.mean(OLD).max(self.mean(NEW))
    }

    fn difference(&self) -> f64 {
        trimmed_mean(self.weights.iter().map(|pair| pair[NEW] - pair[OLD]))
    }

    /// The side that it is on, if the other lacks it.
    fn only_side(&self) -> Option<Side> {
        [OLD, NEW].into_iter().find(|side| self.entries[NEW - side].is_empty())
    }

    fn entry(&self) -> Option<&'t Entry> {
        self.entries[NEW].first().or(self.entries[OLD].first()).copied()
    }
}

fn joined<'t>(groups: impl IntoIterator<Item = Group<'t>>) -> Group<'t> {
    groups.into_iter().fold(Group::default(), Group::join)
}

/// One for each line, with its partner if it has one.
fn partnered(recorded: &[[Tally; 2]], least: f64) -> Vec<Group<'_>> {
    let mut by_key = BTreeMap::<_, [BTreeMap<Option<u32>, Group>; 2]>::new();
    for (index, pair) in recorded.iter().enumerate() {
        for side in [OLD, NEW] {
            for entry in &pair[side].entries {
                let lines = &mut by_key.entry((&entry.owner, &entry.line_key)).or_default()[side];
                let group = lines.entry(entry.line_key.as_ref().and(entry.line)).or_default();
                if group.weights.is_empty() {
                    group.weights = vec![[0.0; 2]; recorded.len()];
                    group.entries[side].push(entry);
                }
                group.weights[index][side] += entry.weight as f64;
            }
        }
    }
    let mut groups = Vec::new();
    for [old, new] in by_key.into_values() {
        // Equal lines of one function are told apart by their order.
        if old.len() == new.len() {
            groups.extend(old.into_values().zip(new.into_values()).map(|(old, new)| old.join(new)));
        } else {
            groups.push(joined(old.into_values().chain(new.into_values())));
        }
    }
    with_moved_lines_joined(groups, least)
}

/// A costly line that has gone from one function and come to another is the same line.
fn with_moved_lines_joined(groups: Vec<Group>, least: f64) -> Vec<Group> {
    let (mut by_text, mut kept) = (BTreeMap::<_, Vec<Group>>::new(), Vec::new());
    for group in groups {
        let with_text = group.entry().filter(|entry| entry.source.is_some());
        match with_text.and_then(|entry| entry.line_key.as_ref()) {
            Some(text) if group.only_side().is_some() && group.size() >= least => {
                by_text.entry(text).or_default().push(group)
            }
            _ => kept.push(group),
        }
    }
    for alike in by_text.into_values() {
        match &alike[..] {
            [first, second] if first.only_side() != second.only_side() => kept.push(joined(alike)),
            _ => kept.extend(alike),
        }
    }
    kept
}

/// Whether the lines of one function cannot be compared one by one.
fn has_time_moved(lines: &[Group], least: f64) -> bool {
    let is_drastic =
        |line: &&Group| line.size() >= least && line.size() >= CAME_OR_WENT * line.mean(OLD).min(line.mean(NEW));
    lines.iter().filter(is_drastic).any(|line| {
        let opposite = || lines.iter().filter(|other| other.difference() * line.difference() < 0.0);
        let is_replaced = line.only_side().is_some() && opposite().any(|other| is_in_most_runs_of_one_side(other));
        is_replaced
            || opposite().map(|other| other.difference().abs()).sum::<f64>() >= MADE_UP * line.difference().abs()
    })
}

fn is_in_most_runs_of_one_side(line: &Group) -> bool {
    line.only_side()
        .is_some_and(|side| 2 * line.weights.iter().filter(|pair| pair[side] > 0.0).count() > line.weights.len())
}

/// Of the new side's lines. Those without a partner count together, against the old side's without one.
fn most_changed<'t>(lines: &[Group<'t>]) -> Option<&'t Entry> {
    let of_edited: f64 = lines.iter().filter(|line| line.only_side().is_some()).map(Group::difference).sum();
    let direction = lines.iter().map(Group::difference).sum::<f64>().signum();
    let change = |line: &Group| direction * if line.only_side().is_some() { of_edited } else { line.difference() };
    let on_new_side = lines.iter().filter(|line| line.only_side() != Some(OLD));
    on_new_side.max_by(|a, b| change(a).total_cmp(&change(b)).then(a.size().total_cmp(&b.size())))?.entry()
}

/// The chance that any row's interval misses its true change is `risk`. Changes come first, largest first.
pub fn of(recorded: &[[Tally; 2]], risk: f64) -> Vec<Row> {
    let total = |side: Side| {
        trimmed_mean(recorded.iter().map(|pair| pair[side].entries.iter().map(|entry| entry.weight as f64).sum()))
    };
    let least = LEAST_SHARE * total(OLD).max(total(NEW));
    let mut by_owner = BTreeMap::<_, Vec<Group>>::new();
    for group in partnered(recorded, least) {
        by_owner.entry(group.entry().map(|entry| &entry.owner)).or_default().push(group);
    }
    let mut tested = Vec::new();
    for lines in by_owner.into_values() {
        if has_time_moved(&lines, least) {
            tested.push((most_changed(&lines), true, joined(lines)));
        } else {
            tested.extend(lines.into_iter().map(|line| (line.entry(), false, line)));
        }
    }
    tested.retain(|(.., group)| group.size() >= least);
    let step = recorded.iter().flatten().map(|tally| tally.step).max().unwrap_or(0) as f64;
    let risk = risk / tested.len() as f64;
    let row = |(entry, is_whole_function, group): (Option<&Entry>, bool, Group)| {
        let place = |entry: &&Entry| entry.file.clone().zip(entry.line);
        let notes = match group.only_side() {
            _ if is_whole_function => vec!["compared as a whole function".to_owned()],
            Some(side) => vec![format!("only in the {} command", SIDE_NAMES[side])],
            None => Vec::new(),
        };
        Some(Row {
            entry: entry?.clone(),
            is_whole_function,
            change: Change::of_differences(&group.weights, step, risk),
            places: group.entries.map(|entries| entries.iter().filter_map(place).collect()),
            notes,
        })
    };
    let mut rows: Vec<Row> = tested.into_iter().filter_map(row).collect();
    rows.sort_by(|a, b| {
        let by_verdict = b.change.verdict().is_change().cmp(&a.change.verdict().is_change());
        by_verdict.then(b.change.difference().abs().total_cmp(&a.change.difference().abs()))
    });
    rows
}
