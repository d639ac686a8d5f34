//! The holders of Python's `Lock` and `RLock` and of Ruby's `Mutex`, in `dump` and in `--measure blocking`.

use super::locks::{dump_when, list, start, thread};
use crate::support::{Background, Report, Scratch, each_way, installed, on_path, undisturbed};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const FIXTURES: &str = "fixtures/script_locks";

fn pythons() -> impl Iterator<Item = PathBuf> {
    let versions = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];
    let installed = versions.map(|version| installed(&format!("python-{version}/bin/python")));
    installed.into_iter().chain([on_path("/usr/bin/python3")]).flatten()
}

fn rubies() -> impl Iterator<Item = PathBuf> {
    let installed = ["2.7", "3.2", "3.3", "3.4", "4.0"].map(|version| installed(&format!("ruby-{version}/bin/ruby")));
    installed.into_iter().chain([on_path("/usr/bin/ruby")]).flatten()
}

fn has_deadlock(dump: &Value) -> bool {
    !list(dump, "deadlocks").is_empty()
}

fn is_still(dump: &Value) -> bool {
    list(dump, "threads").iter().all(|thread| thread["state"] == "blocked" && thread["wait"] != "GIL/GVL")
}

/// These threads wait for these holders, and no other thread waits for any.
#[track_caller]
fn assert_holders(dump: &Value, pairs: &[(&str, &str)]) {
    for (waiter, holder) in pairs {
        let waiter = thread(dump, waiter);
        assert!(waiter["wait"] == "lock" && waiter["waits_for_tid"] == thread(dump, holder)["tid"], "{waiter}");
    }
    let with_holder = list(dump, "threads").iter().filter(|thread| !thread["waits_for_tid"].is_null());
    assert_eq!(with_holder.count(), pairs.len(), "{dump}");
}

#[track_caller]
fn assert_deadlock(dump: &Value, left: &str, right: &str) {
    assert_holders(dump, &[(left, right), (right, left)]);
    let mut cycle = [left, right].map(|name| thread(dump, name)["tid"].as_u64().unwrap());
    cycle.sort();
    assert_eq!(dump["deadlocks"], json!([cycle]));
}

#[test]
fn a_dump_finds_a_deadlock_of_python_locks() {
    let scratch = Scratch::with(&["workloads/threads"]);
    scratch.sh("sed -i 's/alarm(4)/alarm(200)/' deadlock.py");
    for python in pythons() {
        println!("{}", python.display());
        let program = Background::start(scratch.command(&python).arg("deadlock.py"));
        assert_deadlock(&dump_when(&scratch, &program, has_deadlock), "left-worker", "right-worker");
    }
}

#[test]
fn a_cycle_with_a_timeout_in_it_is_no_deadlock() {
    let scratch = Scratch::with(&[FIXTURES]);
    for python in pythons() {
        let program = start(scratch.command(&python).arg("backs_off.py"));
        let dump = dump_when(&scratch, &program, is_still);
        assert_holders(&dump, &[("left", "right"), ("right", "left")]);
        assert!(!has_deadlock(&dump), "{dump}");
    }
}

#[test]
fn a_dump_finds_a_deadlock_of_ruby_mutexes() {
    let scratch = Scratch::with(&[FIXTURES]);
    for ruby in rubies() {
        let program = start(scratch.command(&ruby).arg("stuck.rb"));
        assert_deadlock(&dump_when(&scratch, &program, |dump| has_deadlock(dump) && is_still(dump)), "left", "right");
    }
}

#[test]
fn a_dump_names_no_holder_for_a_signal_or_for_a_lock_taken_by_acquire() {
    let scratch = Scratch::with(&[FIXTURES]);
    for python in pythons() {
        let program = start(scratch.command(&python).arg("stuck.py"));
        let dump = dump_when(&scratch, &program, is_still);
        assert_holders(&dump, &[("with", "with-holder"), ("recursive", "recursive-holder")]);
        for name in ["unproved", "condition", "event", "queue"] {
            assert_eq!(thread(&dump, name)["wait"], "lock", "{name}");
        }
        assert!(!has_deadlock(&dump), "{dump}");
    }
}

#[test]
fn a_recording_charges_only_the_holders_that_are_proved() {
    let scratch = Scratch::with(&[FIXTURES]);
    for python in pythons() {
        let program = start(scratch.command(&python).arg("stuck.py"));
        dump_when(&scratch, &program, is_still);
        scratch.sh(&format!("./scoville attach {} --duration 0.5 --waits", program.pid()));
        let stacks = scratch.report(&["--stacks", "--measure", "blocking"]);
        // Three threads wait for a lock throughout. `acquired` is where the holder of the `RLock` stands.
        for function in ["inside", "acquired", "[holder unknown]"] {
            let share = stacks.sum("percent", |row| Report::passes(row, &[function]));
            assert!((share - 33.3).abs() < 6.0, "{function} in {stacks}");
        }
    }
}

fn assert_charged(scratch: &Scratch, file: &str) {
    let stacks = scratch.report(&["--stacks", "--measure", "blocking"]);
    for (mark, share) in [("HOLD75", 75.0), ("HOLD25", 25.0), ("FREE", 0.0)] {
        let found = stacks.percent_through(file, scratch.marked_line(file, mark));
        assert!((found - share).abs() < 6.0, "{mark} in {stacks}");
    }
    assert!(stacks.sum("time_ms", |row| row["wait"] == "lock") > 1100.0, "{stacks}");
}

#[test]
fn a_wait_for_a_python_lock_is_charged_to_its_holder_whether_that_runs_or_sleeps() {
    let scratch = Scratch::with(&[FIXTURES]);
    for python in pythons() {
        for kind in ["Lock", "RLock"] {
            println!("{} {kind}", python.display());
            undisturbed(|| {
                scratch.sh(&format!("./scoville --measure blocking {} hold.py {kind}", python.display()));
                assert_charged(&scratch, "hold.py");
            });
        }
    }
}

#[test]
fn a_wait_for_a_ruby_mutex_is_charged_to_its_holder_whether_that_runs_or_sleeps() {
    let scratch = Scratch::with(&[FIXTURES]);
    for ruby in rubies() {
        println!("{}", ruby.display());
        undisturbed(|| {
            scratch.sh(&format!("./scoville --measure blocking {} hold.rb", ruby.display()));
            assert_charged(&scratch, "hold.rb");
        });
    }
}

#[test]
fn a_holder_is_charged_in_each_way() {
    let Some(python) = installed("python-3.13/bin/python") else { return };
    each_way(
        |scratch| scratch.copy(&[FIXTURES]),
        |way| {
            undisturbed(|| {
                way.record(&format!("--measure blocking {} hold.py Lock", python.display()));
                assert_charged(way.scratch, "hold.py");
            });
        },
    );
}

/// The calls of `process_vm_readv` that scoville makes as it records a crowd of blocked threads for a second.
fn reads_for_crowd(scratch: &Scratch, python: &Path, kind: &str, options: &str) -> u64 {
    let program = start(scratch.command(python).args(["crowd.py", kind]));
    dump_when(scratch, &program, is_still);
    scratch.sh(&format!("LD_PRELOAD=./count_reads ./scoville attach {} --duration 1 {options}", program.pid()));
    let reads = scratch.read("reads").parse().unwrap();
    println!("{reads} reads for {kind} {options}");
    reads
}

#[test]
fn blocked_threads_cost_few_reads_and_fewer_without_waits() {
    let scratch = Scratch::with(&[FIXTURES]).fixture("count_reads", "-shared -fPIC");
    for python in ["python-3.9/bin/python", "python-3.14/bin/python"].into_iter().filter_map(installed) {
        // One search would take more than 1,000 reads.
        assert!((200..200 * 100).contains(&reads_for_crowd(&scratch, &python, "signalled", "--waits")));
        let with_waits = reads_for_crowd(&scratch, &python, "unproved", "--waits");
        assert!(with_waits < 500_000 && reads_for_crowd(&scratch, &python, "unproved", "") < with_waits);
    }
}
