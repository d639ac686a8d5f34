//! Go's work on the system stack stands under the goroutine's line.

use crate::support::*;
use std::path::Path;

fn assert_crosses(go: &Path) {
    let build = |scratch: Scratch| {
        let scratch = scratch.copy(&["fixtures/crossing.go", "fixtures/assists.go"]);
        scratch.sh(&format!("export CGO_ENABLED=1 CC=gcc; {0} build crossing.go; {0} build assists.go", go.display()));
        scratch
    };
    as_a_user(build, |way| {
        // With no agent, only the kernel's chain or a pause can lead back.
        way.record(if way.has_perf { "./assists" } else { "--sampler pause ./assists" });
        let assists = way.scratch.report(&["--stacks", "--focus", "runtime.gcAssistAlloc1"]);
        let share = assists.percent_through("assists.go", way.scratch.marked_line("assists.go", "ALLOCATES"));
        assert!(share > if way.has_perf { 95.0 } else { 50.0 }, "{assists}");

        let causes = way.scratch.sh("./scoville explain");
        assert!(!["imbalance:", "serial:"].iter().any(|code| causes.contains(code)), "{causes}");

        way.record("./crossing");
        let (stacks, mine) = (way.stacks(), way.scratch.report(&["--mine"]));
        let line = |mark| way.scratch.marked_line("crossing.go", mark);
        let passes = |row: &serde_json::Value, mark| {
            row["frames"].as_array().unwrap().iter().any(|frame| Report::is_at(frame, "crossing.go", line(mark)))
        };
        let parts = [
            ("strlen", "MEASURES"),
            ("cbrt", "ROOTS"),
            ("qsort", "SORTS"),
            ("time.now", "CLOCK"),
            ("runtime.gcAssistAlloc1", "ALLOCATES"),
        ];
        for (function, mark) in parts {
            let is_in = |row: &_| Report::functions(row).iter().any(|name| name.contains(function));
            let is_under_another = |row: &_| parts.iter().any(|&(_, other)| other != mark && passes(row, other));
            let [all, placed] =
                [false, true].map(|only| stacks.sum("time_ms", |row| is_in(row) && (!only || passes(row, mark))));
            assert!(placed > 0.0 && placed > 0.8 * all, "{function}: {placed} ms of {all} in {stacks}");
            // The collector reads the clock too.
            assert!(
                mark == "CLOCK" || stacks.sum("time_ms", |row| is_in(row) && is_under_another(row)) == 0.0,
                "{stacks}"
            );
        }
        for (mark, callee) in [("MEASURES", "C.strlen"), ("ROOTS", "C.cbrt")] {
            let at_the_line = |row: &_| Report::is_at(row, "crossing.go", line(mark));
            assert!(mine.sum("time_ms", |row| at_the_line(row) && row["callee"] == callee) > 400.0, "{mine}");
        }
        let elapsed = way.scratch.report(&["--mine", "--measure", "elapsed"]);
        assert!(elapsed.sum("time_ms", |row| Report::is_at(row, "crossing.go", line("SLEEPS"))) > 200.0, "{elapsed}");
    });
}

#[test]
fn stacks_cross_to_the_goroutine_in_a_current_go() {
    installed("go/bin/go").inspect(|go| assert_crosses(go));
}

#[test]
fn stacks_cross_to_the_goroutine_in_an_old_go() {
    on_path("/usr/bin/go").inspect(|go| assert_crosses(go));
}
