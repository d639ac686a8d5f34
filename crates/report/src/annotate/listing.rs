//! The assembly of the hot functions as text.

use super::print::LEAST_PERCENT;
use super::{Annotation, is_file};
use crate::layout::Part;
use crate::text::{FAINT, HEADING, LOCATION, Printer, WARM, count, paint};
use crate::{Flow, select};
use anstyle::Style;
use scoville_profile::Listing;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// An instruction with this share is shown though it is in no hot loop, with so many on each side.
const NOTABLE_PERCENT: f64 = 0.5;
const CONTEXT: usize = 2;
/// The width of a share, and of that with an address.
const CELL: usize = 7;
const MARGIN: usize = 19;

fn sum(weights: impl IntoIterator<Item = u64>) -> u64 {
    weights.into_iter().fold(0, u64::saturating_add)
}

impl Annotation<'_> {
    /// The hottest function comes first. Only one that was asked for is shown whole.
    pub fn assembly(&self, printer: &Printer) -> String {
        let names = &self.profile.names;
        let mut listings: Vec<_> = names.listings.iter().map(|listing| (listing, self.weights(listing))).collect();
        listings.retain(|(listing, weights)| match self.only {
            Some(given) => {
                select::is_called(&names.functions[listing.function as usize].name, given)
                    || listing.instructions.iter().filter_map(|one| one.file.zip(one.line)).any(|(file, line)| {
                        is_file(&names.files[file as usize].path, given)
                            || self.files[file as usize].wanted.iter().any(|range| range.contains(&line))
                    })
            }
            None => self.percent(sum(weights.iter().copied())) >= LEAST_PERCENT,
        });
        listings.sort_by_cached_key(|(_, weights)| Reverse(sum(weights.iter().copied())));
        let mut out: String =
            listings.iter().map(|(listing, weights)| self.listing(printer, listing, weights)).collect();
        if self.only.is_none() && !out.is_empty() {
            out += &printer.prose(FAINT, "These are the hot loops. `--asm --only FUNCTION` shows all of a function.");
        }
        out
    }

    fn weights(&self, listing: &Listing) -> Vec<u64> {
        let module = listing.module_in(&self.profile.names);
        let weight = |address| self.instructions.get(&(module, address)).copied().unwrap_or(0);
        listing.instructions.iter().map(|one| weight(one.address)).collect()
    }

    fn hot_part(&self, flow: &Flow, weights: &[u64]) -> Vec<bool> {
        let mut is_hot = vec![false; weights.len()];
        for members in &flow.loops {
            if self.percent(sum(members.iter().map(|&index| weights[index]))) >= LEAST_PERCENT {
                members.iter().for_each(|&index| is_hot[index] = true);
            }
        }
        let heaviest = weights.iter().copied().max().unwrap_or(0);
        let is_notable = |weight| weight == heaviest || self.percent(weight) >= NOTABLE_PERCENT;
        let others: Vec<usize> =
            (0..weights.len()).filter(|&index| !is_hot[index] && is_notable(weights[index])).collect();
        for index in others {
            is_hot[index.saturating_sub(CONTEXT)..weights.len().min(index + CONTEXT + 1)].fill(true);
        }
        is_hot
    }

    /// The source line stands above each run of instructions, and a label above each target of a jump.
    fn listing(&self, printer: &Printer, listing: &Listing, weights: &[u64]) -> String {
        let (names, flow) = (&self.profile.names, Flow::of(self.profile, listing));
        let is_shown = if self.only.is_some() { vec![true; weights.len()] } else { self.hot_part(&flow, weights) };
        let target = |index: usize| flow.targets[index].filter(|&target| is_shown[index] && is_shown[target]);
        let labelled = Vec::from_iter((0..weights.len()).filter_map(target).collect::<BTreeSet<_>>());
        let label = |index: usize| labelled.binary_search(&index).ok().map(|place| format!("L{}", place + 1));

        let name = Part::function(HEADING, &names.functions[listing.function as usize].name, usize::MAX);
        let own = format!("{} self", self.measure.amount(sum(weights.iter().copied())));
        let mut lines = vec![printer.row(0, vec![name, Part::fixed(Style::new(), &own)])];
        let (mut last_line, indices) = (None, Vec::from_iter(0..weights.len()));
        for run in indices.chunk_by(|&a, &b| is_shown[a] == is_shown[b]) {
            if !is_shown[run[0]] {
                let left_out = paint(FAINT, &format!("{:>10}  {}", "...", count(run.len() as u64, "instruction")));
                lines.push(self.cell(sum(run.iter().map(|&index| weights[index])), false) + &left_out);
                last_line = None;
                continue;
            }
            for &index in run {
                let one = &listing.instructions[index];
                lines.extend(label(index).map(|label| paint(WARM, &format!("{:CELL$} {label}:", ""))));
                let line = one.file.zip(one.line);
                if let Some((file, number)) = line.filter(|_| std::mem::replace(&mut last_line, line) != line) {
                    let file = &names.files[file as usize];
                    let place = Part::path(LOCATION, &format!("{}:{number}", printer.path(&file.path)));
                    let text = Part::text(Style::new(), file.text_of(number).unwrap_or_default().trim()).optional();
                    lines.push(format!("{:CELL$}  {}", "", printer.row(CELL + 2, vec![place, text])));
                }
                let text = match target(index).and_then(label).zip(one.text.rsplit_once("0x")) {
                    Some((label, (before, _))) => format!("{before}{label}"),
                    None => one.text.clone(),
                };
                let address = paint(FAINT, &format!(" {:>9x}", one.address));
                let margin = MARGIN + format!("{:x}", one.address).len().saturating_sub(9);
                lines.push(format!("{}{address}  {}", self.cell(weights[index], true), printer.cut(margin, &text)));
            }
        }
        lines.join("\n") + "\n\n"
    }
}
