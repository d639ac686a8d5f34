//! The work of Julia's tasks stands under the line that launched it, or under a row that says that it is unknown.

use crate::support::{Background, Report, Scratch, each_way, in_turn, installed, output_of, undisturbed, wait_until};
use serde_json::Value;

const UNKNOWN: &str = "[Julia pool, launcher unknown]";
const PROVED: &str = "[Julia pool]";
const LAUNCHERS: &str = "julia_launchers.jl";

fn every_julia() -> impl Iterator<Item = String> {
    let paths = ["1.10", "1.12"].into_iter().filter_map(|version| installed(&format!("julia-{version}/bin/julia")));
    paths.map(|path| path.display().to_string())
}

fn frames(row: &Value) -> &[Value] {
    row["frames"].as_array().unwrap()
}

/// The frame before the innermost handover.
fn launcher(row: &Value) -> Option<&Value> {
    frames(row).iter().rev().filter(|frame| frame["logical"] == true).nth(1)
}

fn time_under(stacks: &Report, path: &[&str]) -> f64 {
    stacks.sum("time_ms", |row| Report::passes(row, path))
}

/// The time of the stacks that pass through `path` and were launched on a marked line.
fn launched_at(scratch: &Scratch, stacks: &Report, mark: &str, path: &[&str]) -> f64 {
    let line = scratch.marked_line(LAUNCHERS, mark);
    let is_launched = |row: &Value| launcher(row).is_some_and(|frame| Report::is_at(frame, LAUNCHERS, line));
    stacks.sum("time_ms", |row| is_launched(row) && Report::passes(row, path))
}

#[track_caller]
fn assert_about(found_ms: f64, expected_ms: f64, what: &str, report: &Report) {
    assert!((0.85..1.15).contains(&(found_ms / expected_ms)), "{what}: {found_ms} ms for {expected_ms} in {report}");
}

#[test]
fn threads_and_spawn_stand_under_their_lines() {
    const FILE: &str = "julia_threads.jl";
    let julias: Vec<String> = every_julia().collect();
    let prepare = |scratch: Scratch| scratch.copy(&["workloads/threads/julia_threads.jl"]);
    let check = |way: &crate::support::Way, julia: &str| {
        way.record(&format!("{julia} -t 2 {FILE}"));
        let (mine, stacks) = (way.scratch.report(&["--mine"]), way.stacks());
        for (function, mark, launch) in [("threaded", "HOT50A", "@threads"), ("spawned", "HOT50B", "@spawn")] {
            let [hot, launch] = [mark, launch].map(|mark| way.scratch.marked_line(FILE, mark));
            let is_hot = |site: &Value| Report::is_at(site, FILE, hot) && site["function"] == function;
            assert_about(mine.sum("time_ms", is_hot), 500.0, mark, &mine);
            let focused = way.scratch.report(&["--mine", "--focus", function]);
            assert_about(focused.sum("time_ms", is_hot), 500.0, mark, &focused);
            let is_launched = |row: &Value| launcher(row).is_some_and(|frame| Report::is_at(frame, FILE, launch));
            let launched = stacks.sum("time_ms", |row| is_launched(row) && frames(row).iter().any(is_hot));
            assert_about(launched, 500.0, function, &stacks);
        }
    };
    undisturbed(|| each_way(prepare, |way| julias.iter().for_each(|julia| check(way, julia))));
}

#[test]
fn a_task_stands_under_its_own_launcher_or_under_none() {
    let check = |julia: &str| {
        let scratch = Scratch::with(&["fixtures/pools/julia_launchers.jl"]);
        scratch.sh(&format!("./scoville {julia} -t 2 {LAUNCHERS}"));
        let stacks = scratch.report(&["--stacks"]);
        let under = |path: &[&str]| time_under(&stacks, path);
        let at = |mark, path: &[&str]| launched_at(&scratch, &stacks, mark, path);

        for mark in ["LOOP", "SPAWN"] {
            assert_about(at(mark, &["main", "in_turn", "left", "for_left"]), 1000.0, mark, &stacks);
            assert_about(at(mark, &["main", "in_turn", "right", "for_right"]), 500.0, mark, &stacks);
            for [side, work] in [["left", "for_left"], ["right", "for_right"]] {
                assert_about(at(mark, &["main", "together", side, work]), 300.0, mark, &stacks);
            }
        }
        assert_about(under(&["in_turn", "looped", PROVED, "burn"]), 1500.0, "proved", &stacks);
        assert_about(under(&["main", "alternating", "burn"]), 960.0, "brief tasks", &stacks);
        // All the sightings around a brief task can happen to be in the other caller.
        let wrong = under(&["left", "for_right"]) + under(&["right", "for_left"]);
        assert!(wrong < 20.0, "{wrong} ms under the wrong caller in {stacks}");
        assert_eq!(wrong, under(&["alternating", "left", "for_right"]) + under(&["alternating", "right", "for_left"]));

        assert_about(under(&[UNKNOWN, "for_nobody"]), 200.0, "background", &stacks);
        assert_eq!(under(&["bystander", "for_nobody"]), 0.0, "{stacks}");
        assert_about(at("FIRST", &["main", "for_left"]), 400.0, "first loop", &stacks);
        assert_about(at("SECOND", &["main", "for_right"]), 400.0, "second loop", &stacks);
        assert_eq!(at("FIRST", &["for_right"]) + at("SECOND", &["for_left"]), 0.0, "{stacks}");
        assert_about(at("LOOP", &["main", "nested", "left", "burn"]), 500.0, "nested", &stacks);
        assert_about(under(&["main", "halve", "burn"]), 640.0, "recursive", &stacks);
        assert_about(at("TOP", &[PROVED, "burn"]), 500.0, "top level", &stacks);

        let in_burn = |options: &[&str]| time_under(&scratch.report(options), &["burn"]);
        assert_about(in_burn(&["--stacks", "--focus", "in_turn"]), 3000.0, "--focus", &stacks);
        assert_eq!(in_burn(&["--stacks", "--raw", "--focus", "in_turn"]), 0.0);
        let procedures = scratch.report(&["--procedures"]);
        assert_eq!(procedures.rows().iter().filter(|row| row["function"] == "halve").count(), 1, "{procedures}");
    };
    undisturbed(|| in_turn(false, || every_julia().for_each(|julia| check(&julia))));
}

#[test]
fn tasks_keep_their_launcher_from_one_top_level_statement_to_the_next() {
    const FILE: &str = "julia_statements.jl";
    let check = |julia: &str| {
        let scratch = Scratch::with(&["fixtures/pools/julia_statements.jl"]);
        scratch.sh(&format!("./scoville {julia} -t 2 {FILE}"));
        let stacks = scratch.report(&["--stacks"]);
        let [spawn, left, right] = ["SPAWN", "LEFT", "RIGHT"].map(|mark| scratch.marked_line(FILE, mark));
        let is_launched = |row: &Value| launcher(row).is_some_and(|frame| Report::is_at(frame, FILE, spawn));
        let launched = stacks.sum("time_ms", |row| is_launched(row) && Report::passes(row, &["burn"]));
        assert_about(launched, 800.0, "brief tasks", &stacks);
        for (line, of_the_other) in [(left, "for_right"), (right, "for_left")] {
            let is_on_line = |row: &Value| frames(row).iter().any(|frame| Report::is_at(frame, FILE, line));
            let wrong = stacks.sum("time_ms", |row| is_on_line(row) && Report::passes(row, &[of_the_other]));
            assert_eq!(wrong, 0.0, "{stacks}");
        }
    };
    undisturbed(|| in_turn(false, || every_julia().for_each(|julia| check(&julia))));
}

#[test]
fn tasks_on_the_main_thread_have_rows_and_no_time_on_other_threads() {
    for julia in every_julia() {
        let scratch = Scratch::with(&["workloads/threads/julia_threads.jl"]);
        undisturbed(|| {
            in_turn(true, || drop(scratch.sh(&format!("./scoville {julia} -t 1 julia_threads.jl"))));
            let (mine, tasks) = (scratch.report(&["--mine"]), scratch.report(&["--tasks"]));
            let is_hot = |row: &Value| row["function"] == "threaded" || row["function"] == "spawned";
            assert!(mine.sum("time_ms", is_hot) > 700.0 && mine.sum("on_other_threads_ms", is_hot) == 0.0, "{mine}");
            // A task infers its own function first, which the workload does not time.
            let is_timed = |name: &str| name != "[no task]" && !name.starts_with("typeinf");
            let in_tasks = tasks.sum("time_ms", |row| row["function"].as_str().is_some_and(is_timed));
            assert_about(in_tasks, 1000.0, "--tasks", &tasks);
        });
    }
}

#[test]
fn threads_without_a_task_share_one_idle_row() {
    for julia in every_julia() {
        let scratch = Scratch::with(&[]);
        scratch.write("nap.jl", "nap() = (sleep(0.6); 1)\nwait(Threads.@spawn 1)\nnap()\n");
        in_turn(true, || drop(scratch.sh(&format!("./scoville --waits {julia} -t 3 nap.jl"))));
        let stacks = scratch.report(&["--stacks", "--measure", "wait"]);
        let is_idle = |row: &&Value| Report::functions(row) == ["[Julia pool, idle]"];
        let idle: Vec<&Value> = stacks.rows().iter().filter(is_idle).collect();
        assert!(idle.len() == 1 && idle[0]["time_ms"].as_f64().unwrap() > 1000.0, "{stacks}");
        assert!(time_under(&stacks, &["jl_repl_entrypoint", "wait"]) > 400.0, "{stacks}");
    }
}

#[test]
fn a_dump_lists_the_parked_tasks() {
    const PROGRAM: &str = "@noinline consume(channel) = (take!(channel); 1)
        start(channel) = for _ in 1:3; @async consume(channel); end
        const CHANNEL = Channel(0)
        start(CHANNEL); yield(); sleep(0.1); touch(\"ready\"); Libc.systemsleep(60)";
    for julia in every_julia() {
        let scratch = Scratch::with(&[]);
        scratch.write("parked.jl", PROGRAM);
        in_turn(true, || {
            let process = Background::start(scratch.command(&julia).arg("parked.jl").env("ENABLE_GDBLISTENER", "1"));
            wait_until("the tasks are parked", || scratch.path("ready").exists());
            let dump = Report::parse(&output_of(&mut scratch.scoville(&["dump", "--json", &process.pid()])).stdout).0;
            let is_parked = |task: &&Value| task["name"] == "start" && Report::passes(task, &["consume", "wait"]);
            assert_eq!(dump["tasks"].as_array().unwrap().iter().filter(is_parked).count(), 3, "{}", dump["tasks"]);
        });
    }
}

#[test]
fn a_dump_says_when_there_are_too_many_tasks_to_list() {
    const PROGRAM: &str = "const CHANNEL = Channel(0)
        for _ in 1:2100; @async take!(CHANNEL); end
        yield(); sleep(0.1); touch(\"ready\"); Libc.systemsleep(60)";
    let Some(julia) = every_julia().next() else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("crowd.jl", PROGRAM);
    in_turn(true, || {
        let process = Background::start(scratch.command(&julia).arg("crowd.jl"));
        wait_until("the tasks are parked", || scratch.path("ready").exists());
        let dump = Report::parse(&output_of(&mut scratch.scoville(&["dump", "--json", &process.pid()])).stdout);
        dump.finding("unreadable-tasks");
    });
}
