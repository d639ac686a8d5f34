//! Gives a line one row, though it holds several functions, such as a lambda and the code that passes it on.

use crate::{Extra, Row};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Of rows of `--mine`. A row without text stays apart, since its function's name is all that it shows.
pub fn unite(rows: Vec<Row>) -> Vec<Row> {
    let (mut united, mut indices) = (Vec::<Row>::new(), FxHashMap::default());
    for row in rows {
        let index = match row.is_own && row.site.text.is_some() {
            true => *indices.entry((row.site.file, row.site.line, row.waited_for)).or_insert(united.len()),
            false => united.len(),
        };
        match united.get_mut(index) {
            Some(line) => add(line, row),
            None => united.push(row),
        }
    }
    united.sort_by_key(|row| Reverse(row.amount.weight));
    united
}

fn add<'p>(line: &mut Row<'p>, row: Row<'p>) {
    line.amount.add(row.amount);
    line.site.function = None;
    let (Extra::Mine { callees, .. }, Extra::Mine { callees: more, .. }) = (&mut line.extra, row.extra) else { return };
    for callee in more {
        match callees.iter_mut().find(|known| known.function == callee.function) {
            Some(known) => {
                known.weight = known.weight.saturating_add(callee.weight);
                known.operators.extend(callee.operators);
                known.operators.sort_by_key(|&(_, weight)| Reverse(weight));
            }
            None => callees.push(callee),
        }
    }
    callees.sort_by_key(|callee| Reverse(callee.weight));
}
