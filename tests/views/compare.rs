//! `compare` on real commands. The rates of its errors are tested on simulated timings, in its crate.

use crate::support::{Background, Report, Scratch, as_a_user, text, wait_until};
use std::process::Stdio;

/// The exit code, the standard output and the errors.
fn compare(scratch: &Scratch, arguments: &[&str]) -> (i32, String, String) {
    let output = scratch.scoville(&["compare"]).args(arguments).output().unwrap();
    (output.status.code().unwrap(), text(&output.stdout), text(&output.stderr))
}

#[test]
fn a_slowdown_is_found_on_its_line_and_shown_in_every_form() {
    const PROGRAM: &str = "#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    size_t size = atoi(words[1]) << 16;
    volatile char *block = malloc(size);
    for (size_t at = 0; at < size; at += 4096) block[at] = 1;
    usleep(1000 * atoi(words[1])); /* <script>|` */
}";
    let build = |scratch: Scratch| {
        scratch.write("a.c", PROGRAM);
        scratch.sh("gcc -O1 -g a.c");
        scratch
    };
    as_a_user(build, |way| {
        let files = "--markdown out.md --html out.html -o profiles";
        let command =
            format!("{} ./scoville compare './a.out 20' './a.out 150' --json {files} > found.json", way.before);
        way.scratch.sh(&command);
        let found = Report::parse(way.scratch.read("found.json").as_bytes());
        let (totals, first) = (&found.0["totals"], &found.rows()[0]);
        assert!(totals["wall"]["verdict"] == "slower" && totals["peak"]["verdict"] == "more", "{}", found.0);
        let grown = totals["peak"]["new"].as_f64().unwrap() - totals["peak"]["old"].as_f64().unwrap();
        assert!((grown / f64::from(130 << 16) - 1.0).abs() < 0.15, "{}", found.0);
        assert!(
            Report::is_at(first, "a.c", 8) && first["verdict"] == "slower" && first["low_ms"].as_f64() > Some(0.0),
            "{}",
            found.0
        );
        let (markdown, page) = (way.scratch.read("out.md"), way.scratch.read("out.html"));
        assert!(markdown.contains("**Slower: ") && markdown.contains("/* <script>\\|` */ `` |"), "{markdown}");
        assert!(page.matches("<svg").count() == 2 && page.contains("&lt;script&gt;") && !page.contains("<script"));
        let saved = way.scratch.report(&["profiles/new-1.scov", "--measure", "elapsed", "--mine"]);
        assert!(Report::is_at(&saved.rows()[0], "a.c", 8), "{saved}");
    });
}

#[test]
fn the_gate_has_three_exit_codes_and_a_failure_has_a_fourth() {
    let scratch = Scratch::with(&[]);
    let gate =
        |arguments: &[&str]| compare(&scratch, &[arguments, &["--fail-above", "5", "--markdown", "out.md"]].concat());
    assert_eq!([gate(&["true", "sleep 0.1"]).0, gate(&["sleep 0.1", "true"]).0], [1, 0]);
    assert_eq!(gate(&["sleep 0.1", "false", "--ignore-failure"]).0, 3);
    let (code, said, _) = gate(&["true", "sleep 0.1", "--runs", "1"]);
    assert!(code == 3 && said.contains("cannot tell") && scratch.read("out.md").contains("cannot tell"), "{said}");
    let (code, _, errors) = gate(&["true", "sh -c 'echo no input >&2; exit 1'"]);
    assert!(
        code == 125 && errors.contains("the new command failed: it exited with 1 after it printed `no input`"),
        "{errors}"
    );
    for (arguments, expected, part) in [
        (&["true", "no-such-program"][..], 125, "no-such-program was not found"),
        (&["true", "true", "--prepare", "false"], 125, "--prepare failed"),
        (&["true", "echo 'a"], 2, "close the quote"),
        (&["true", " "], 2, "empty"),
        (&["true", "true", "--focus", "main"], 2, "whole runs"),
        (&["true", "sleep 100", "--max-time", "0.2"], 125, "raise --max-time"),
    ] {
        let (code, _, errors) = gate(arguments);
        assert!(code == expected && errors.contains(part), "{arguments:?}: {code} {errors}");
    }
}

#[test]
fn what_makes_the_runs_doubtful_is_said() {
    let scratch = Scratch::with(&[]);
    let found = |arguments: &[&str]| {
        Report::parse(compare(&scratch, &[arguments, &["--runs", "2", "--json"]].concat()).1.as_bytes())
    };
    assert!(found(&["echo a", "echo b"]).codes().contains(&"different-output"));
    assert!(!found(&["date +%N", "date +%N"]).codes().contains(&"different-output"));
    assert!(found(&["true", "false", "--ignore-failure"]).codes().contains(&"command-failed"));
    assert!(found(&["true", "echo a > b"]).codes().contains(&"no-shell") && !scratch.path("b").exists());
    let secret = found(&["true", "true --password=hunter2"]);
    assert!(!secret.0.to_string().contains("hunter2"), "{}", secret.0);
}

#[test]
fn each_run_is_prepared_and_warm_ups_do_not_count() {
    let scratch = Scratch::with(&[]);
    let prepare = ["--prepare", "printf 1 >> log", "--prepare", "printf 2 >> log"];
    let options = ["--shell", "sh", "--runs", "3", "--warmup", "2", "--json"];
    let (_, said, _) = compare(&scratch, &[&["printf a >> log", "printf b >> log"][..], &prepare, &options].concat());
    let (found, log) = (Report::parse(said.as_bytes()), scratch.read("log"));
    assert!(found.0["pairs"] == 3 && found.0["recorded_pairs"] == 3, "{}", found.0);
    assert_eq!([log.matches("1a").count(), log.matches("2b").count(), log.len()], [8, 8, 32], "{log}");
}

#[test]
fn an_interrupt_ends_the_run_and_gives_the_verdict_so_far() {
    let scratch = Scratch::with(&[]);
    // The thirteenth run is the first after three rounds.
    scratch
        .write("run.sh", "echo >> log; [ $(wc -l < log) -lt 13 ] || { sleep 100 & echo $! > new; mv new pid; wait; }");
    let mut command =
        scratch.scoville(&["compare", "sh run.sh", "sh run.sh", "--runs", "9", "--warmup", "0", "--json"]);
    command.stdout(Stdio::from(std::fs::File::create(scratch.path("found.json")).unwrap()));
    let mut comparing = Background::start(&mut command);
    wait_until("a run hangs", || scratch.path("pid").exists());
    comparing.signal("INT");
    assert_eq!(comparing.exit_code(), Some(0));
    let found = Report::parse(scratch.read("found.json").as_bytes());
    assert!(found.0["pairs"] == 3 && found.codes().contains(&"interrupted"), "{}", found.0);
    let command_line = format!("/proc/{}/cmdline", scratch.read("pid").trim());
    wait_until("its child has ended", || std::fs::read(&command_line).unwrap_or_default().is_empty());
}

#[test]
fn a_loop_that_is_no_longer_vectorized_is_said_to_be() {
    const PROGRAM: &str = "unsigned char a[4096], b[4096];
__attribute__((noipa)) void add(unsigned char *restrict to, unsigned char *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = (to[i] + from[i]) ^ 5;
}
int main(void) {
    for (int round = 0; round < 300000; round++) add(a, b, 4096);
}";
    let scratch = Scratch::with(&[]);
    scratch.write("a.c", PROGRAM);
    scratch.sh("gcc -O3 -g a.c -o old; gcc -O3 -fno-tree-vectorize -g a.c -o new");
    let (_, said, _) = compare(&scratch, &["./old", "./new"]);
    assert!(said.contains("a.c:3  add") && said.contains("no longer vectorized"), "{said}");
    assert!(said.lines().all(|line| line.chars().count() <= 100), "{said}");
}

#[test]
fn a_process_in_the_background_is_neither_awaited_nor_counted() {
    let scratch = Scratch::with(&[]);
    let command = "(until [ -e stop ] || [ ! -e scoville ]; do sleep 0.2; done) &";
    let (_, said, _) =
        compare(&scratch, &[command, command, "--shell", "sh", "--runs", "2", "--max-time", "60", "--json"]);
    scratch.write("stop", "");
    assert!(Report::parse(said.as_bytes()).0["recorded_pairs"] == 2, "{said}");
}

#[test]
fn saved_profiles_replace_all_earlier_ones_and_a_filter_must_match_both_sides() {
    let scratch = Scratch::with(&[]);
    compare(&scratch, &["true", "true", "--runs", "3", "-o", "kept"]);
    let (_, said, _) =
        compare(&scratch, &["sleep 0.05", "true", "--runs", "2", "-o", "kept", "--process", "sleep", "--json"]);
    let found = Report::parse(said.as_bytes());
    assert!(
        found.rows().is_empty() && found.finding("no-rows")["message"].to_string().contains("new command"),
        "{said}"
    );
    assert_eq!(scratch.sh("echo kept/*.scov"), "kept/new-1.scov kept/new-2.scov kept/old-1.scov kept/old-2.scov\n");
}
