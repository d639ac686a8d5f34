//! Lines that are slow for one known cause get it, and their mended twins do not.

mod compiled;
mod events;
mod lines;
mod scripts;

use crate::support::{Report, Scratch, User, go_on_alone, in_turn};
use serde_json::Value;

/// What any run may spend some of its time on.
const OF_STARTING: [&str; 5] = ["imports", "compiling", "garbage-collection", "page-faults", "spinning"];
const OF_TWO_CORES: [&str; 2] = ["false-sharing", "contended-atomic"];

fn scratch(user: User, build: &str) -> Scratch {
    let scratch = Scratch::new(user).copy(&["workloads/causes", "fixtures/causes"]);
    in_turn(true, || _ = scratch.sh(build));
    scratch
}

fn explain(scratch: &Scratch, arguments: &str) -> Vec<Value> {
    let said = scratch.sh(&format!("./scoville explain --json {arguments}"));
    Report::parse(said.as_bytes()).0["causes"].as_array().unwrap().clone()
}

fn causes_of(scratch: &Scratch, command: &str) -> Vec<Value> {
    if OF_TWO_CORES.iter().any(|code| command.contains(code)) {
        go_on_alone();
    }
    in_turn(true, || println!("{}", scratch.sh(&format!("./scoville {command}"))));
    explain(scratch, "")
}

#[track_caller]
fn assert_cause<'c>(causes: &'c [Value], code: &str, file: &str, line: u64) -> &'c Value {
    let found = causes.iter().find(|cause| cause["code"] == code && Report::is_at(cause, file, line));
    found.unwrap_or_else(|| panic!("no {code} at {file}:{line} in {causes:#?}"))
}

/// `command` takes a cause, and one more word for its twin. The twin may only have the causes in `true_of_twins`.
#[track_caller]
fn assert_pairs(scratch: &Scratch, file: &str, command: &str, codes: &[&str], true_of_twins: &[&str]) {
    let source = scratch.read(file);
    for code in codes {
        let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&format!(" {code}"));
        let line = source.lines().position(is_marked).unwrap() as u64 + 1;
        assert_cause(&causes_of(scratch, &format!("{command} {code}")), code, file, line);
        let mut left = causes_of(scratch, &format!("{command} {code} mended"));
        left.retain(|cause| {
            !OF_STARTING.iter().chain(true_of_twins).any(|known| cause["code"] == *known && known != code)
        });
        // A virtual machine's cores can differ in speed, and then one of two threads does go on alone.
        left.retain(|cause| !(OF_TWO_CORES.contains(code) && cause["code"] == "imbalance"));
        assert!(left.is_empty(), "the twin of {code} has {left:#?}");
    }
}
