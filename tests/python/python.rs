//! CPython: script and native frames in their true order, on every version.

use crate::support::{
    Background, Report, Scratch, User, assert_near, in_turn, installed, on_path, undisturbed, users, wait_until,
};
use std::path::{Path, PathBuf};

const SPIN: &str = "import time\nwhile time.process_time() < 0.3:\n for _ in range(100_000): pass";

fn conda(version: &str) -> Option<PathBuf> {
    installed(&format!("python-{version}/bin/python"))
}

fn every_python() -> Vec<PathBuf> {
    let versions = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t"];
    versions.into_iter().map(conda).chain([on_path("/usr/bin/python3")]).flatten().collect()
}

fn record(user: User, command: &str) -> (Scratch, Report) {
    println!("{command}");
    let scratch = Scratch::new(user).copy(&["workloads/python", "fixtures/pythons.py"]).fixture("deny", "");
    scratch.sh(command);
    let stacks = scratch.report(&["--stacks"]);
    (scratch, stacks)
}

fn record_fixture(python: &Path, parts: &str) -> (Scratch, Report) {
    record(User::Ordinary, &format!("./scoville {} pythons.py {parts}", python.display()))
}

/// Start-up is not part of a workload's answer, so shares are of the time under its own lines.
#[track_caller]
fn assert_sandwich(scratch: &Scratch, stacks: &Report) {
    let [heavy, light] =
        ["HOT75", "HOT25"].map(|mark| stacks.percent_through("sandwich.py", scratch.marked_line("sandwich.py", mark)));
    // It runs on those lines for 2 s by its own clock, and a little over, since it looks only between calls.
    let placed_ms = (heavy + light) * stacks.total("time_ms") / 100.0;
    assert!((1800.0..2100.0).contains(&placed_ms), "{placed_ms} ms in {stacks}");
    assert_near(100.0 * heavy / (heavy + light), 75.0, stacks);
    // The call also allocates and frees its buffers, mostly in the kernel.
    let [in_key, in_zlib] = ["key", "deflate"].map(|name| {
        stacks.sum("percent", |row| {
            row["complete"] == true
                && row["language"] != "kernel"
                && Report::passes(row, &["<module>", "outer", "sorted", name])
        })
    });
    assert!(stacks.percent_under(&["<module>", "outer", "sorted", "key"]) > heavy - 1.0, "{stacks}");
    assert!(in_zlib > in_key - 4.0, "{stacks}");
    assert!(!Report::functions(&stacks.rows()[0]).iter().any(|name| name.contains("Py")), "{stacks}");
}

#[test]
fn the_sandwich_is_right_on_every_version() {
    undisturbed(|| {
        for python in every_python() {
            let (scratch, stacks) = record(User::Ordinary, &format!("./scoville {} sandwich.py", python.display()));
            assert_sandwich(&scratch, &stacks);
            assert!(
                scratch.report(&["--stacks", "--raw"]).percent_under(&["_PyEval_EvalFrameDefault", "plain"]) > 15.0
            );
        }
    });
}

#[test]
fn wrappers_root_and_a_container_change_nothing() {
    undisturbed(|| {
        let Some(python) = on_path("/usr/bin/python3") else { return };
        for (user, start) in [(users()[0], "./scoville env sh -c"), (User::Ordinary, "./deny perf ./scoville sh -c")] {
            in_turn(!start.contains("deny"), || {
                let (scratch, stacks) = record(user, &format!("{start} '{} sandwich.py; true'", python.display()));
                assert_sandwich(&scratch, &stacks);
            });
        }
    });
}

#[test]
fn a_scripts_own_lines_are_in_the_interpreters_module() {
    let Some(python) = conda("3.12") else { return };
    let (scratch, _) = record(User::Ordinary, &format!("./scoville {} -c '{SPIN}'", python.display()));
    let modules = scratch.report(&["--modules"]);
    assert!(modules.rows().iter().all(|row| row["file"].is_null()), "{modules}");
    assert_eq!(modules.rows()[0]["module"], "python3.12");
}

#[test]
fn code_that_a_library_makes_from_a_string_is_not_the_users() {
    let (Some(python), scratch) = (conda("3.12"), Scratch::with(&[])) else { return };
    scratch.write(
        "pairs.py",
        "import collections, time\nPair = collections.namedtuple('Pair', 'a b')\n\
         while time.process_time() < 0.6: [Pair(n, n) for n in range(1000)]\n",
    );
    scratch.sh(&format!("./scoville {} pairs.py", python.display()));
    let mine = scratch.report(&["--mine"]);
    assert!(mine.percent_at("pairs.py", 3) > 80.0, "{mine}");
}

#[test]
fn a_program_that_embeds_python_keeps_its_own_frames() {
    undisturbed(|| {
        let Some(config) = on_path("/usr/bin/python3-config") else { return };
        for library in
            ["$(CONFIG --ldflags --embed)", "-no-pie $(CONFIG --configdir)/libpython3.*[0-9].a -lm -lz -lexpat -Wl,-E"]
        {
            let scratch = Scratch::with(&["workloads/python", "fixtures/embed.c"]);
            let build = format!("gcc -O1 -g embed.c -o embed $(CONFIG --includes) {library}")
                .replace("CONFIG", config.to_str().unwrap());
            scratch.sh(&format!("{build} && ./scoville ./embed sandwich.py"));
            let stacks = scratch.report(&["--stacks"]);
            assert_sandwich(&scratch, &stacks);
            assert!(stacks.percent_under(&["main", "host_calls_python", "<module>", "outer"]) > 60.0, "{stacks}");
        }
    });
}

#[test]
fn threads_children_collections_and_reused_code_are_told_apart() {
    for python in every_python() {
        let (scratch, stacks) = record_fixture(&python, "family reuse collect");
        let time_under = |name: &str| {
            stacks.sum("time_ms", |row| Report::functions(row).iter().any(|function| function.ends_with(name)))
        };
        for name in ["in_thread", "in_child", "計算", "[garbage collection]"] {
            assert!(time_under(name) > 200.0, "{name}: {} ms in {stacks}", time_under(name));
        }
        let frames = stacks.rows().iter().flat_map(|row| row["frames"].as_array().unwrap());
        let made: std::collections::BTreeSet<_> = frames
            .filter_map(|frame| Some((frame["function"].as_str()?.strip_prefix("made")?, frame["file"].as_str()?)))
            .collect();
        assert!(made.len() >= 28 && made.iter().all(|(number, file)| *file == format!("file{number}")), "{made:?}");
        assert!(scratch.report(&["--phases"]).sum("time_ms", |row| row["phase"] == "garbage collection") > 200.0);
    }
}

#[test]
fn no_stack_is_torn_by_calls_that_come_and_go() {
    for python in every_python() {
        let (_, stacks) = record(User::Ordinary, &format!("./scoville -r 4000 {} pythons.py churn", python.display()));
        let is_true = |row: &serde_json::Value| {
            let calls: Vec<&str> = Report::functions(row)
                .into_iter()
                .skip_while(|name| *name != "churn")
                .filter(|name| ["ping", "sum", "pong"].contains(name))
                .collect();
            // A stripped build can lose `sum` to a tail call, but none may misplace it.
            calls.first().is_none_or(|first| *first == "ping")
                && calls
                    .windows(2)
                    .all(|pair| matches!(pair, ["ping", "sum"] | ["ping" | "sum", "pong"] | ["pong", "ping"]))
        };
        let is_merged =
            |row: &serde_json::Value| !Report::functions(row).iter().any(|name| name.starts_with("[missing"));
        let in_churn = |is_wanted: &dyn Fn(&serde_json::Value) -> bool| {
            stacks.sum("samples", |row| Report::passes(row, &["churn"]) && is_wanted(row))
        };
        let torn: Vec<_> = stacks.rows().iter().filter(|row| !is_true(row)).map(Report::functions).collect();
        assert!(torn.is_empty(), "{torn:?}");
        assert!(in_churn(&|_| true) > 1000.0 && in_churn(&is_merged) >= 0.995 * in_churn(&|_| true), "{stacks}");
    }
}

#[test]
fn attaching_and_pytest_find_the_interpreter() {
    let Some(python) = installed("cython-3/bin/python") else { return };
    let scratch = Scratch::with(&["fixtures/pythons.py"]);
    let script = "import ctypes, pythons; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1)); open('ready', 'w'); pythons.burn(60)";
    let running = Background::start(scratch.command(&python).args(["-c", script]));
    wait_until("Python is ready", || scratch.path("ready").exists());
    scratch.sh(&format!("./scoville attach {} --duration 1.5", running.pid()));
    let lines = scratch.report(&[]);
    assert!(lines.percent_in("burn") > 70.0 && lines.rows()[0]["language"] == "python", "{lines}");

    scratch.write("test_it.py", "def test_it(now=__import__('time').process_time):\n    for end in [now() + 0.2]: any(now() > end for _ in iter(int, 1))\n");
    scratch.sh(&format!("./scoville {}", python.with_file_name("pytest").display()));
    assert!(scratch.report(&["--mine"]).sum("time_ms", |row| Report::is_at(row, "test_it.py", 2)) > 50.0);
}

#[test]
fn an_unknown_version_gets_native_stacks_and_a_finding() {
    let Some(python) = conda("3.13") else { return };
    let scratch = Scratch::with(&["workloads/python"]);
    let image = scoville_binary::Image::open(&python).unwrap();
    let version = image.bytes_from(image.exported("Py_Version").unwrap()).unwrap().as_ptr() as usize
        - image.bytes().as_ptr() as usize;
    let mut bytes = image.bytes().to_vec();
    bytes[version + 2] = 99;
    scratch.write("patched", bytes);
    let home = python.ancestors().nth(2).unwrap().display();
    scratch.sh(&format!(
        "install patched python; LD_LIBRARY_PATH={home}/lib PYTHONHOME={home} ./scoville ./python -c '{SPIN}'"
    ));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.finding("unknown-runtime")["message"].as_str().unwrap().contains("3.99"));
    assert!(stacks.percent_under(&["_PyEval_EvalFrameDefault"]) > 60.0, "{stacks}");
}
