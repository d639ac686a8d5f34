//! The Julia package, which records the process that it is in.

use super::jit::every_julia;
use crate::support::*;

pub const PATHS: &str = "PATH=$PWD:$PATH JULIA_LOAD_PATH=$PWD/julia:@stdlib";

pub fn with_package(scratch: Scratch) -> Scratch {
    let scratch = scratch.copy(&["fixtures/julia", "../julia"]);
    scratch.sh("mkdir julia; mv Project.toml src julia");
    scratch
}

/// `work` in burn.jl was sampled for about so long, with its lines.
#[track_caller]
pub fn assert_work(scratch: &Scratch, file: &str, least_ms: f64) {
    let line = |mark| scratch.marked_line("burn.jl", mark);
    let stacks = scratch.report(&[file, "--stacks", "--focus", "work"]);
    assert!(stacks.total("time_ms") > least_ms && stacks.percent_in("[unnamed JIT code]") == 0.0, "{stacks}");
    assert_near(stacks.percent_through("burn.jl", line("HOT75")), 75.0, &stacks);
    let mine = scratch.report(&[file, "--mine"]);
    assert!(Report::is_at(&mine.rows()[0], "burn.jl", line("LOOP")), "{mine}");
}

#[test]
fn an_expression_is_recorded_again_and_again_and_runs_as_it_does_alone() {
    let scratch = with_package(Scratch::with(&[])).fixture("deny", "");
    // The two ways of sampling do not depend on the version.
    for (julia, before) in every_julia().zip(["", "./deny perf"]) {
        in_turn(before.is_empty(), || {
            let said = scratch.sh(&format!("rm -f *.scov*; {PATHS} {before} {julia} -t 2 blocks.jl || echo status $?"));
            let (_, last) = said.split_once("all is well\n").unwrap_or_else(|| panic!("{said}"));
            assert!(last.contains("Saved exit.scov") && last.contains("status 3"), "{said}");
            assert!(said.contains("burn.jl:6") && !said.contains("ENABLE_GDBLISTENER"), "{said}");
            assert_work(&scratch, "work.scov", 1500.0);
            let listing = scratch.sh("./scoville annotate work.scov --asm --only burn");
            let has = |parts: [&str; 2]| listing.lines().any(|line| parts.iter().all(|part| line.contains(part)));
            assert!(has(["% ", "sd "]) && has(["0x7", "throw_complex_domainerror"]), "{listing}");

            let threads = scratch.report(&["threads.scov", "--threads", "--focus", "burn"]);
            assert_eq!(threads.rows().len(), 2, "{threads}");
            let heap = scratch.report(&["heap.scov", "--mine", "--measure", "alloc"]);
            // A pointer and a box for each.
            let bytes = heap.bytes_at("blocks.jl", scratch.marked_line("blocks.jl", "BOXES"));
            assert!((0.8..1.2).contains(&(bytes / 24e6)), "{heap}");
        });
    }
}

#[test]
fn typed_lines_have_their_text_and_ctrl_c_ends_only_the_expression() {
    let Some(_) = on_path("tmux") else { return };
    for julia in every_julia() {
        let scratch = with_package(Scratch::with(&[]));
        let terminal = Terminal(&scratch);
        scratch.sh(&format!("{PATHS} {julia} -e 'using Scoville'"));
        terminal.tmux(&["new-session", "-d", "-x", "130", "-y", "100", &format!("{PATHS} {julia} -q")]);
        let enter = |line: &str, answer: &str| {
            terminal.tmux(&["send-keys", line, "Enter"]);
            terminal.wait_for(answer);
        };
        terminal.wait_for("julia>");
        enter("using Scoville; include(\"burn.jl\"); 40 + 2", "42");
        enter("spin(n) = (x = 1.0; for _ in 1:n; x = cos(x + 2); end; x); spin(1); 50 + 3", "53");
        enter("Scoville.@profile @time spin(20_000_000)", "Scoville.Profile(");
        let mine = scratch.report(&["--mine"]);
        let top = &mine.rows()[0];
        assert!(Report::is_at(top, "REPL[2]", 1) && top["function"] == "spin", "{mine}");
        assert!(mine.rows().iter().all(|row| row["file"] != "REPL[3]" || row["line"] == 1), "{mine}");
        assert!(top["source"].as_str().is_some_and(|text| text.starts_with("spin(n) = (x = 1.0;")), "{mine}");
        terminal.wait_for("REPL[2]:1");

        enter("Scoville.@profile path=\"cut.scov\" (burn(0.3); println(60 + 4004); sleep(600))", "4064");
        terminal.tmux(&["send-keys", "C-c"]);
        terminal.wait_for("InterruptException");
        assert!(scratch.report(&["cut.scov", "--procedures"]).total_in("burn") > 50.0);
        enter("Scoville.@profile(70 + 5005).value", "5075");
    }
}
