//! When scoville itself fails, or is given more than it can hold, it says why.

use crate::support::{Background, Scratch, User, on_path, text};

#[test]
fn a_panic_in_the_sampler_gives_125_and_an_incomplete_profile_and_the_program_runs_on() {
    for start in ["./scoville", "./deny perf ./scoville"] {
        let scratch = Scratch::native(User::Ordinary, &["bin/split"]).fixture("deny", "");
        let script =
            format!("SCOVILLE_TEST_SAMPLER_PANIC=1 {start} sh -c 'bin/split; echo finished' || echo status $?");
        let output = scratch.sh(&script);
        assert!(output.starts_with("finished\nstatus 125\n"), "{output}");
        let report = scratch.report(&[]);
        assert!(report.finding("incomplete-profile")["message"].as_str().unwrap().contains("a test asked"), "{report}");
        assert!(report.total("samples") > 0.0 && report.total("time_ms") < 250.0, "{report}");
    }
}

#[test]
fn a_panic_while_attached_gives_125_and_leaves_the_process_running() {
    let scratch = Scratch::with(&[]);
    let mut running = Background::start(scratch.command("sleep").arg("60"));
    let output =
        scratch.scoville(&["attach", &running.pid()]).env("SCOVILLE_TEST_SAMPLER_PANIC", "1").output().unwrap();
    assert_eq!(output.status.code(), Some(125), "{}", text(&output.stderr));
    assert!(running.0.try_wait().unwrap().is_none());
    scratch.report(&[]).finding("incomplete-profile");
}

#[test]
fn a_refused_read_is_told_as_that_and_logged() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::with(&[]).fixture("deny", "");
    let command = format!(
        "./deny reads ./scoville -v --sampler pause {} -c 'import time\nwhile time.process_time() < 0.4: sum(range(999))'",
        python.display()
    );
    let output = scratch.sh(&command);
    assert!(
        output.contains("log: a walk of CPython 3.") && output.contains("the system refused (os error 1)"),
        "{output}"
    );
    assert!(output.lines().filter(|line| line.contains("log: ")).count() < 100, "{output}");
    let report = scratch.report(&[]);
    assert!(report.finding("unreadable-runtime")["message"].as_str().unwrap().contains("refused"));
    assert!(report.codes().contains(&"unreadable-stacks") && !report.codes().contains(&"unknown-runtime"), "{report}");
}

#[test]
fn huge_claims_get_a_table_or_one_line_under_a_gigabyte() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::with(&["fixtures/huge_claims.py"]);
    scratch.sh(&format!("{} huge_claims.py", python.display()));
    let refused = ["many-threads.scov", "many-modules.scov", "every-depth.scov", "many-samples.pprof", "endless.pprof"];
    let shown = ["sound.scov", "big-weights.scov", "long-run.scov", "ends-before-start.scov", "big-counter.scov"];
    let exports = ["html", "flamegraph", "folded", "pprof", "firefox", "speedscope", "trace"];
    let mut commands = ["report", "report --stacks", "annotate", "timeline --svg out.svg", "diff sound.scov"]
        .map(String::from)
        .to_vec();
    commands.extend(exports.map(|format| format!("export -o out --format {format}")));
    for file in refused.iter().chain(&shown) {
        // Every command loads a file in the same way, so one refusal stands for all.
        for command in commands.iter().take(if refused.contains(file) { 1 } else { commands.len() }) {
            let mut limited = scratch.command("prlimit");
            let output =
                limited.args(["--as=1000000000", "./scoville"]).args(command.split(' ')).arg(file).output().unwrap();
            let said = text(&output.stderr);
            if refused.contains(file) {
                assert_eq!((output.status.code(), said.lines().count()), (Some(1), 1), "{command} {file}: {said}");
                assert!(said.contains("scoville's limit"), "{command} {file}: {said}");
            } else {
                assert!(output.status.success() || said.contains("holds no source"), "{command} {file}: {said}");
            }
        }
    }
}

#[test]
fn running_out_of_memory_gives_one_line() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::with(&["fixtures/huge_claims.py"]);
    scratch.sh(&format!("{} huge_claims.py", python.display()));
    let output =
        scratch.command("prlimit").args(["--as=250000000", "./scoville", "report", "endless.pprof"]).output().unwrap();
    let said = text(&output.stderr);
    assert_eq!((output.status.code(), said.lines().count()), (Some(1), 1), "{said}");
    assert!(said.contains("out of memory"), "{said}");
}
