//! A profile saved by any release opens, whole, in this one. Each format version has a file here, with
//! the reports that its release made of it. Never rewrite them; fields may only be added.

use crate::support::Scratch;
use serde_json::Value;

/// Whether all of `old` is still in `new`.
fn is_kept(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, value)| new.get(key).is_some_and(|new| is_kept(value, new))),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_kept(old, new))
        }
        _ => old == new,
    }
}

#[test]
fn every_format_version_gives_the_reports_that_it_gave() {
    let scratch = Scratch::with(&["golden"]);
    for version in 1..=scoville_profile::FORMAT_VERSION {
        let reports = scratch.read(&format!("v{version}.jsonl"));
        assert!(reports.lines().count() >= 8, "version {version} has no golden file");
        for line in reports.lines() {
            let old: Value = serde_json::from_str(line).unwrap();
            let (view, measure) = (format!("--{}", old["view"].as_str().unwrap()), old["measure"].as_str().unwrap());
            let new = scratch.report(&[&format!("v{version}.scov"), &view, "--measure", measure]);
            // Version 1 listed an interpreter's start-up and exit function by function. They now have a row each.
            let is_own = |row: &Value| row["file"].as_str().is_some_and(|file| file.starts_with("/tmp/example/"));
            let is_line_kept = |old: &Value| !is_own(old) || new.rows().iter().any(|new| is_kept(old, new));
            let are_rows_kept = match version {
                1 => old["rows"].as_array().unwrap().iter().all(is_line_kept),
                _ => is_kept(&old["rows"], &new.0["rows"]),
            };
            assert!(is_kept(&old["total"], &new.0["total"]) && are_rows_kept, "{view} {measure}: {new}");
            assert!(!new.codes().contains(&"incomplete-profile"));
        }
    }
}
