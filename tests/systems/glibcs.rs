//! The wheel's program in a root folder that has another glibc.

use super::checks::{self, Run};
use crate::support::*;

/// Its arguments are the root, the tools, a user's id and a command.
const ENTER: &str = r#"root=$1 tools=$2 user=$3; shift 3
    for folder in /proc /dev /sys /tmp "$tools" "$PWD"; do mkdir -p "$root$folder"; mount --rbind "$folder" "$root$folder"; done
    exec chroot --userspec="$user:$user" "$root" "$tools/programs/bin/env" -i -C "$PWD" PATH="$tools/programs/bin" "$@""#;

/// The start of a command line that runs in that root.
fn enter(scratch: &Scratch, version: &str, user: u32) -> Option<String> {
    if users()[0] != User::Root {
        skip("another root folder needs root");
        return None;
    }
    let root = installed(&format!("root-{version}"))?;
    scratch.write("enter", ENTER);
    Some(format!("unshare -m sh enter {} {} {user}", root.display(), root.parent()?.display()))
}

fn check(version: &str) {
    let Some(scratch) = checks::prepared() else { return };
    for (user, deny) in [(0, ""), (65534, ""), (65534, "./deny perf")] {
        let Some(enter) = enter(&scratch, version, user) else { return };
        in_turn(deny.is_empty(), || {
            let printed = scratch.sh(&format!("rm -f *.scov*; {enter} {deny} sh check python"));
            assert!(printed.contains(&format!("glibc {version}\n")), "{printed}");
            Run { printed: &printed, has_perf: deny.is_empty() }.assert_right(&scratch);
        });
    }
}

#[test]
fn glibc_2_17() {
    check("2.17");
}

#[test]
fn glibc_2_28() {
    check("2.28");
}

#[test]
fn glibc_2_31() {
    check("2.31");
}

#[test]
fn glibc_2_34() {
    check("2.34");
}

#[test]
fn glibc_2_41() {
    check("2.41");
}

#[test]
fn a_pandas_job_has_the_same_lines_on_an_old_glibc() {
    let Some((scratch, python)) = checks::prepared().zip(installed("programs/bin/python")) else { return };
    let scratch = scratch.copy(&["../bench/pandas_job.py"]);
    let record = |before: &str| {
        scratch.sh(&format!("{before} ./wheel -o job.scov {} pandas_job.py", python.display()));
        scratch.report(&["job.scov", "--mine"])
    };
    // The first run also compiles modules, and reads them from the disk.
    record("");
    let here = record("");
    let costly = |report: &Report| -> Vec<u64> {
        let is_costly = |row: &&serde_json::Value| row["percent"].as_f64() > Some(8.0);
        report.rows().iter().filter(is_costly).filter_map(|row| row["line"].as_u64()).collect()
    };
    assert!(costly(&here).len() >= 3, "{here}");
    for version in ["2.17", "2.34"] {
        let Some(enter) = enter(&scratch, version, 0) else { return };
        let there = record(&enter);
        // Another glibc has another speed, so a line's share need not be the same.
        for line in costly(&here).into_iter().chain(costly(&there)) {
            let [one, other] = [&here, &there].map(|report| report.percent_at("pandas_job.py", line));
            assert!((0.5..2.0).contains(&(one / other)), "line {line} on {version}: {here}{there}");
        }
        assert!(there.sum("percent", |row| row["line"].is_u64()) > 85.0, "{there}");
    }
}
