//! The doctor's advice: build wrongly, apply the fix that it prints, and see the finding go.

use crate::support::{Report, Scratch, on_path, output_of, text, users};

const PROGRAM: &str = "#include <assert.h>
#include <time.h>
int main(int count, char **words) { assert(words); volatile long sum = 0; while (clock() < 300000) for (long i = 0; i < 1000000; i++) sum += count; return 0; }\n";

pub fn project() -> Scratch {
    let scratch = Scratch::with(&[]);
    scratch.write("p.c", PROGRAM);
    scratch
}

pub fn doctor(scratch: &Scratch, target: &str) -> Report {
    Report::parse(&output_of(&mut scratch.scoville(&["doctor", "--json", target])).stdout)
}

fn fact(report: &Report, question: &str) -> String {
    report.0["modules"][0]["facts"][question].as_str().unwrap().to_owned()
}

/// `apply` makes a script from the printed fix of the first finding.
#[track_caller]
pub fn assert_cured(scratch: &Scratch, target: &str, codes: &[&str], apply: impl Fn(&str) -> String) {
    let before = doctor(scratch, target);
    assert_eq!(before.codes(), codes, "{}", before.0);
    scratch.sh(&apply(before.finding(codes[0])["fix"].as_str().unwrap()));
    let after = doctor(scratch, target);
    assert!(after.codes().is_empty() && fact(&after, "lines").starts_with("yes"), "{}", after.0);
}

fn quoted(fix: &str) -> &str {
    fix.split('`').nth(1).unwrap()
}

#[test]
fn compiler_flags_cure_each_fault() {
    let scratch = project();
    for (flags, code) in
        [("-O2 -DNDEBUG", "no-debug-info"), ("-g -DNDEBUG", "unoptimized"), ("-O2 -g", "checks-enabled")]
    {
        let build = format!("gcc p.c -o p {flags}");
        scratch.sh(&format!("{build} && ./scoville ./p"));
        assert_eq!(scratch.report(&[]).finding(code), doctor(&scratch, "p").finding(code));
        assert_cured(&scratch, "p", &[code], |fix| format!("{build} {}", quoted(fix)));
    }
    scratch.sh("gcc -O2 -g -fsanitize=address p.c -o p");
    assert!(doctor(&scratch, "p").finding("checks-enabled")["message"].as_str().unwrap().contains("AddressSanitizer"));
}

#[test]
fn a_small_program_is_not_judged_by_the_large_library_in_it() {
    let scratch = project();
    scratch
        .sh("mkdir _deps; for n in $(seq 400); do echo \"long f$n(long x) { return x % 1$n; }\"; done > _deps/large.c");
    scratch.sh("gcc -O2 -g -c _deps/large.c; gcc -O0 -g -DNDEBUG p.c large.o -o p");
    assert_eq!(doctor(&scratch, "p").codes(), ["unoptimized"]);
}

#[test]
fn a_compiler_that_records_no_options_is_unknown() {
    let (Some(_), scratch) = (on_path("clang"), project()) else { return };
    scratch.sh("clang -g -DNDEBUG p.c -o p; clang -g -grecord-command-line -DNDEBUG p.c -o told");
    assert!(fact(&doctor(&scratch, "p"), "optimized").starts_with("unknown"));
    assert_eq!(doctor(&scratch, "told").codes(), ["unoptimized"]);
}

#[test]
fn the_cmake_fix_works() {
    let (Some(_), scratch) = (on_path("cmake"), project()) else { return };
    scratch.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nadd_executable(p p.c)\n");
    scratch.sh("cmake -B build && cmake --build build");
    assert_cured(&scratch, "build", &["no-debug-info", "checks-enabled"], str::to_owned);
}

#[test]
fn the_nim_fix_works() {
    let (Some(_), scratch) = (on_path("nim"), project()) else { return };
    scratch.write("n.nim", "proc twice(x: int): int = 2 * x\necho twice(4)\n");
    scratch.sh("nim c --debugger:native n.nim");
    assert_cured(&scratch, "n", &["unoptimized", "checks-enabled"], |fix| format!("{} n.nim", quoted(fix)));
}

#[test]
fn the_machine_report_names_the_sampler_that_run_uses() {
    for user in users() {
        let scratch = Scratch::new(user);
        let report: serde_json::Value = serde_json::from_str(&scratch.sh("./scoville doctor --json")).unwrap();
        scratch.sh("./scoville true");
        assert_eq!(report["machine"]["sampler"], scratch.report(&[]).0["sampler"]);
    }
}

#[test]
fn bad_targets_are_explained() {
    let scratch = project();
    for (target, cause) in [("no-such-thing", "check its spelling"), ("p.c", "no compiled program")] {
        let output = scratch.scoville(&["doctor", target]).output().unwrap();
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(cause), "{output:?}");
    }
    scratch.sh("gcc p.c -o p; head -c 100 p > cut");
    assert_eq!(doctor(&scratch, "cut").codes(), ["unreadable-module"]);
}
