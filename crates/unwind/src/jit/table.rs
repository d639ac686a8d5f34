//! A process's JIT code over time, so that each sample is named by what was there when it was taken.

use super::{Change, Description, Symbol};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub struct Table {
    /// By start: the end, and what lies there now.
    current: BTreeMap<u64, (u64, Description)>,
    /// In order of time.
    coming: VecDeque<(u64, Range<u64>, Option<Description>)>,
    /// The starts and ends of all the code that there has ever been.
    used: BTreeMap<u64, u64>,
    /// By start, the end and the symbol of the code that has had its place to itself.
    sole: BTreeMap<u64, (u64, Arc<Symbol>)>,
}

impl Table {
    /// Takes the changes that happened within `window`. For one without a time that reuses memory,
    /// either code may have run in the window, so neither is named there.
    pub fn learn(&mut self, changes: Vec<Change>, window: Range<u64>) {
        for Change { time_ns, range, code } in changes.into_iter().filter(|change| !change.range.is_empty()) {
            let is_reused = self.used.range(..range.end).next_back().is_some_and(|(_, &end)| end > range.start);
            self.used.entry(range.start).and_modify(|end| *end = range.end.max(*end)).or_insert(range.end);
            if is_reused {
                let overlapped = self.sole.range(..range.end).rev().take_while(|(_, (end, _))| *end > range.start);
                for start in overlapped.map(|(&start, _)| start).collect::<Vec<_>>() {
                    self.sole.remove(&start);
                }
            } else if let Some(Description::Symbol(symbol)) = &code {
                self.sole.insert(range.start, (range.end, symbol.clone()));
            }
            match time_ns {
                Some(time_ns) => self.coming.push_back((time_ns, range, code)),
                None if is_reused => {
                    self.coming.extend([(window.start, range.clone(), None), (window.end, range, code)])
                }
                None => self.coming.push_back((0, range, code)),
            }
        }
        self.coming.make_contiguous().sort_by_key(|&(time_ns, ..)| time_ns);
    }

    /// Moves on to a time. Returns the ranges whose old code is no longer there.
    pub fn advance(&mut self, time_ns: u64) -> Vec<Range<u64>> {
        let mut gone = Vec::new();
        while let Some((_, range, code)) = self.coming.pop_front_if(|(due_ns, ..)| *due_ns <= time_ns) {
            let first = gone.len();
            let overlapped = self.current.range(..range.end).rev().take_while(|(_, (end, _))| *end > range.start);
            gone.extend(overlapped.map(|(&start, &(end, _))| start..end));
            for old in &gone[first..] {
                self.current.remove(&old.start);
            }
            if let Some(code) = code {
                self.current.insert(range.start, (range.end, code));
            }
        }
        gone
    }

    pub fn is_empty(&self) -> bool {
        self.used.is_empty()
    }

    /// With its start. It is right at any time, since no other code has been described there.
    pub fn only_symbol_at(&self, address: u64) -> Option<(u64, Arc<Symbol>)> {
        let (&start, (end, symbol)) = self.sole.range(..=address).next_back()?;
        (address < *end).then(|| (start, symbol.clone()))
    }

    pub fn at(&self, address: u64) -> Option<(Range<u64>, &Description)> {
        let (&start, (end, code)) = self.current.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::Symbol;

    fn names_over_time(second_at: Option<u64>) -> Vec<Option<u8>> {
        let change = |name, time_ns| Change {
            time_ns,
            range: 16..32,
            code: Some(Description::Symbol(Symbol { name: vec![name], lines: Vec::new() }.into())),
        };
        let mut table = Table::default();
        table.learn(vec![change(b'a', None)], 0..10);
        table.learn(vec![change(b'b', second_at)], 10..20);
        let name_at = |time_ns| {
            table.advance(time_ns);
            table.at(20).map(|(_, code)| if let Description::Symbol(symbol) = code { symbol.name[0] } else { 0 })
        };
        [5, 12, 17, 25].map(name_at).to_vec()
    }

    #[test]
    fn replaced_code_is_named_by_the_time_or_not_at_all() {
        assert_eq!(names_over_time(Some(15)), [Some(b'a'), Some(b'a'), Some(b'b'), Some(b'b')]);
        assert_eq!(names_over_time(None), [Some(b'a'), None, None, Some(b'b')]);
    }
}
