//! `--event`. Software events stand in for the counters that a virtual machine lacks.

use super::{assert_cause, causes_of, explain, scratch};
use crate::support::{Report, Scratch, User, on_path, text, users};

const BUILD: &str = "gcc -O2 -g -pthread events.c -o events";

fn count_at(scratch: &Scratch, event: &str, file: &str, mark: &str) -> f64 {
    let (report, line) = (scratch.report(&["--mine", "--measure", event]), scratch.marked_line(file, mark));
    println!("{report}");
    report.sum("count", |row| Report::is_at(row, file, line))
}

#[track_caller]
fn assert_about(found: f64, expected: f64) {
    assert!((0.9..1.1).contains(&(found / expected)), "{found} is not about {expected}");
}

#[test]
fn page_faults_are_counted_by_line_in_every_thread() {
    for user in users() {
        let scratch = scratch(user, BUILD);
        for options in ["--event page-faults", "--measure event:page-faults", "--event page-faults/period=251/u"] {
            scratch.sh(&format!("./scoville {options} ./events faults"));
            assert_about(count_at(&scratch, "event:page-faults", "events.c", "IN MAIN"), 30_000.0);
            assert_about(count_at(&scratch, "event:page-faults", "events.c", "IN A THREAD"), 10_000.0);
        }
    }
}

#[test]
fn a_script_has_them_by_its_own_lines() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let script = "import mmap\ndef fresh(pages):\n    block = mmap.mmap(-1, pages << 12, mmap.MAP_PRIVATE)\n    \
        block.madvise(mmap.MADV_NOHUGEPAGE)\n    return block\n\
        a, b = fresh(30_000), fresh(30_000)\nsum(range(3_000_000))\nfor page in range(30_000):\n    \
        a[page << 12] = 1 # EACH\n    b[page // 2 << 12] = 1 # HALF\n";
    for user in users() {
        let scratch = Scratch::new(user);
        scratch.write("faults.py", script);
        scratch.sh(&format!("./scoville --event page-faults {} faults.py", python.display()));
        assert_about(count_at(&scratch, "event:page-faults", "faults.py", "EACH"), 30_000.0);
        assert_about(count_at(&scratch, "event:page-faults", "faults.py", "HALF"), 15_000.0);
    }
}

#[test]
fn the_kernels_events_need_root() {
    for user in users() {
        let scratch = scratch(user, BUILD);
        let command = "./scoville --event context-switches/period=1/ ./events sleeps";
        if user == User::Ordinary {
            assert!(scratch.sh(&format!("! {command}")).contains("it happens in the kernel"));
        } else {
            scratch.sh(command);
            assert!(count_at(&scratch, "event:context-switches", "events.c", "SLEEPS") >= 190.0);
        }
    }
}

#[test]
fn what_cannot_be_sampled_is_refused_before_the_program_runs() {
    let scratch = Scratch::new(User::Ordinary).fixture("deny", "");
    for (command, cause) in [
        ("./scoville --event cache-miss", "give a name such as"),
        ("./scoville --measure event:nothing", "nothing is no event"),
        ("./scoville --event cs --event faults --event cycles --event branches --event r1", "at most 4 events"),
        ("./deny perf ./scoville --event page-faults", "perf events are denied"),
    ] {
        assert!(scratch.sh(&format!("! {command} touch ran")).contains(cause), "{command}");
        assert!(!scratch.path("ran").exists() && !scratch.path("profile.scov").exists());
    }
    assert!(scratch.sh("./scoville --event faults true").contains("--measure event:faults"));
    assert!(scratch.sh("! ./scoville explain --measure event:faults").contains("leave out --measure"));
    scratch.sh("./scoville true");
    assert!(scratch.sh("! ./scoville report --measure event:cycles").contains("record it with --event"));
}

#[test]
fn real_counters_give_branch_misses_or_are_said_to_be_missing() {
    let scratch = scratch(User::Ordinary, BUILD);
    let tried = scratch.scoville(&["--event", "branch-misses", "touch", "ran"]).output().unwrap();
    if !tried.status.success() {
        let said = text(&tried.stderr);
        return assert!(said.contains("no hardware counter") && !scratch.path("ran").exists(), "{said}");
    }
    let causes = causes_of(&scratch, "--event branch-misses ./events branches");
    assert!(causes.iter().any(|cause| cause["code"] == "branch-misses" && cause["function"] == "sift"), "{causes:#?}");
    let causes = causes_of(&scratch, "--event branch-misses ./events branches mended");
    assert!(causes.iter().all(|cause| cause["code"] != "branch-misses"), "{causes:#?}");
}

/// A clock counts a billion in each second, and a loop over touched memory has no page faults.
#[test]
fn counters_confirm_and_refute() {
    let scratch = scratch(User::Ordinary, BUILD);
    let line = scratch.marked_line("events.c", "JUMPS");
    let confirmed = causes_of(&scratch, "--event cpu-clock/name=cache-misses/ ./events lookups");
    let evidence = assert_cause(&confirmed, "cache-misses", "events.c", line)["evidence"].to_string();
    assert!(evidence.contains("million times a second") && !evidence.contains("probably"), "{evidence}");
    let refuted = causes_of(&scratch, "--event page-faults/name=cache-misses/ ./events lookups");
    assert!(refuted.iter().all(|cause| cause["code"] != "cache-misses"), "{refuted:#?}");
    causes_of(&scratch, "--event cpu-clock/name=branch-misses/ ./events branches");
    let first = &explain(&scratch, "")[0];
    assert!(first["code"] == "branch-misses" && first["function"] == "sift", "{first}");
}
