//! Rows find their partners across an edit.

use crate::machine::{Machine, line};
use scoville_compare::{Entry, Plan, Verdict};

/// The line, the verdict and whether it is of a whole function, for each row that changed.
fn changes(old: &[Entry], new: &[Entry]) -> Vec<(u32, Verdict, bool)> {
    let rest = line("rest", 99, "rest()", 100.0);
    let mut machine = Machine::new([old, new].map(|lines| [lines, std::slice::from_ref(&rest)].concat()), 1);
    let found = crate::compare(Plan { pairs: Some(40), ..Plan::default() }, &mut machine, 1);
    let changed = found.rows.iter().filter(|row| row.change.verdict().is_change());
    changed.map(|row| (row.entry.line.unwrap(), row.change.verdict(), row.is_whole_function)).collect()
}

#[test]
fn an_edited_line_is_compared_through_its_function() {
    let old = [line("f", 3, "kept", 40.0), line("f", 4, "slow", 200.0)];
    assert_eq!(changes(&old, &[line("f", 5, "kept", 40.0), line("f", 6, "fast", 100.0)]), [(6, Verdict::Less, true)]);
    assert_eq!(changes(&old, &[line("f", 5, "kept", 40.0), line("f", 6, "gone", 1.0)]), [(6, Verdict::Less, true)]);
    assert_eq!(changes(&old, &[line("f", 5, "kept", 40.0), line("f", 6, "renamed", 200.0)]), []);
}

#[test]
fn time_that_a_compiler_gives_to_a_neighbour_has_not_changed() {
    let old = [line("f", 3, "for", 2.0), line("f", 4, "body", 200.0)];
    assert_eq!(changes(&old, &[line("f", 3, "for", 150.0), line("f", 4, "body", 52.0)]), []);
}

#[test]
fn a_line_that_moves_to_another_function_has_not_changed() {
    assert_eq!(changes(&[line("f", 4, "body", 200.0)], &[line("helper", 9, "body", 200.0)]), []);
}

#[test]
fn an_added_line_and_one_of_two_equal_lines_are_named() {
    let old = [line("f", 3, "same", 100.0), line("f", 4, "same", 100.0)];
    assert_eq!(
        changes(&old, &[line("f", 13, "same", 100.0), line("f", 14, "same", 130.0)]),
        [(14, Verdict::More, false)]
    );
    assert_eq!(changes(&old, &[&old[..], &[line("f", 5, "added", 30.0)]].concat()), [(5, Verdict::More, false)]);
}
