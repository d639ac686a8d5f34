//! asyncio's tasks, greenlets and fibers.

use crate::support::{Report, Scratch, assert_near, each_way, installed, on_path, undisturbed};

#[test]
fn an_event_loops_wait_stands_on_the_awaits_that_it_serves() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    each_way(
        |scratch| scratch.copy(&["workloads/threads"]),
        |way| {
            way.record(&format!("--waits {} asyncio_awaits.py", python.display()));
            let (scratch, file) = (way.scratch, "asyncio_awaits.py");
            let at = |report: &Report, mark| {
                report.sum("time_ms", |row| Report::is_at(row, file, scratch.marked_line(file, mark)))
            };
            let [wall, awaits] = ["wall", "await"].map(|measure| scratch.report(&["--mine", "--measure", measure]));
            for side in ["the server's side", "the client's side"] {
                assert!((at(&wall, side) / 750.0 - 1.0).abs() < 0.1, "{wall}");
                assert!((at(&awaits, side) / 1500.0 - 1.0).abs() < 0.1, "{awaits}");
            }
            assert!(at(&wall, "asyncio.run(") < 75.0 && at(&awaits, "HOT25") == 0.0, "{wall}{awaits}");

            let stretch = scratch.report(&["--mine", "--measure", "wall", "--from", "1", "--to", "1.4"]);
            assert!((at(&stretch, "the server's side") - at(&stretch, "the client's side")).abs() < 25.0, "{stretch}");
            let timeline = Report::parse(scratch.sh("./scoville timeline --json").as_bytes());
            assert_eq!(timeline.0["waits"][0]["name"], "I/O in the event loop");

            let tasks = scratch.report(&["--tasks"]);
            assert!(tasks.percent_in("compute") > 0.95 * scratch.report(&["--mine"]).percent_in("compute"), "{tasks}");
            let raw = scratch.report(&["--stacks", "--raw", "--measure", "wait"]);
            assert!(raw.percent_through(file, scratch.marked_line(file, "asyncio.run(")) > 90.0, "{raw}");
        },
    );
}

#[test]
fn a_suspended_task_stands_under_those_that_wait_for_it() {
    let scratch = Scratch::with(&["fixtures/awaits.py"]);
    for version in ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"] {
        let Some(python) = installed(&format!("python-{version}/bin/python")) else { return };
        undisturbed(|| {
            scratch.sh(&format!("./scoville --measure await {} awaits.py 0.8", python.display()));
            let stacks = scratch.report(&["--stacks", "--measure", "await"]);
            let tasks = scratch.report(&["--tasks", "--measure", "await"]);
            for (root, path) in [
                ("gathered", &["main", "[task]", "gathered", "sleep"][..]),
                ("grouped", &["main", "[task]", "group", "[task]", "grouped", "sleep"]),
                ("iterate", &["main", "[task]", "iterate", "ticks", "sleep"]),
            ] {
                let time_ms = stacks.sum("time_ms", |row| Report::passes(row, path));
                assert!((time_ms / 800.0 - 1.0).abs() < 0.1, "{version}: {path:?} in {stacks}");
                assert!((tasks.percent_in(root) - 33.3).abs() < 3.0, "{version}: {tasks}");
            }
            let frames = stacks.rows()[0]["frames"].as_array().unwrap();
            assert!(frames[0]["logical"] == true && frames.last().unwrap()["logical"] == false, "{stacks}");
        });
    }
}

#[test]
fn a_callback_that_blocks_the_loop_keeps_its_own_wait() {
    let (Some(python), file) = (installed("python-3.12/bin/python"), "stalled_loop.py") else { return };
    let scratch = Scratch::with(&["fixtures/stalled_loop.py"]);
    undisturbed(|| {
        scratch.sh(&format!("./scoville --waits {} {file}", python.display()));
        let waits = scratch.report(&["--mine", "--measure", "wait"]);
        for mark in ["SOCKET", "EPOLL", "AWAIT"] {
            let time_ms = waits.sum("time_ms", |row| Report::is_at(row, file, scratch.marked_line(file, mark)));
            assert!((time_ms / 300.0 - 1.0).abs() < 0.1, "{mark} in {waits}");
        }
        assert!(!waits.codes().contains(&"unreadable-tasks"), "{waits}");
    });
}

#[test]
fn a_program_without_tasks_is_told_so() {
    let scratch = Scratch::with(&[]);
    scratch.sh("./scoville --waits sleep 0.05");
    scratch.report(&["--measure", "await"]).finding("no-tasks");
    scratch.sh("./scoville sleep 0.05");
    assert!(scratch.sh("! ./scoville report --measure await").contains("record it with --waits"));
}

#[test]
fn a_greenlets_stack_is_whole_at_its_own_entry() {
    let Some(python) = installed("science/bin/python") else { return };
    each_way(
        |scratch| scratch.copy(&["workloads/threads"]),
        |way| {
            way.record(&format!("{} greenlets.py", python.display()));
            let stacks = way.stacks();
            let (heavy, light) = (stacks.percent_under(&["heavy"]), stacks.percent_under(&["light"]));
            assert!(heavy + light > 75.0 && (heavy / (heavy + light) - 0.75).abs() < 0.06, "{stacks}");
            for path in [["heavy", "light"], ["light", "heavy"], ["start", "heavy"]] {
                assert_eq!(stacks.percent_under(&path), 0.0, "{stacks}");
            }
            assert!(!stacks.codes().contains(&"truncated-stacks"), "{stacks}");
        },
    );
}

#[test]
fn a_fibers_stack_is_whole_and_a_thread_has_its_ruby_name() {
    let scratch = Scratch::with(&["fixtures/fibers.rb"]);
    for ruby in
        [on_path("/usr/bin/ruby"), installed("ruby-3.4/bin/ruby"), installed("ruby-4.0/bin/ruby")].into_iter().flatten()
    {
        scratch.sh(&format!("./scoville {} --disable-gems fibers.rb", ruby.display()));
        let stacks = scratch.report(&["--stacks", "--focus", "burn"]);
        assert_near(stacks.percent_under(&["Object#in_fiber"]), 75.0, &stacks);
        assert_eq!(stacks.percent_under(&["Object#resumer"]), 0.0, "{stacks}");
        let threads = scratch.report(&["--threads", "--focus", "burn"]);
        assert_near(threads.sum("percent", |row| row["thread"] == "a name of more than 15 bytes"), 25.0, &threads);
    }
}

#[test]
fn a_suspension_is_seen_though_the_last_thread_to_run_has_ended() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    let scratch = Scratch::with(&[]);
    let script = "import asyncio, threading\nasync def main():\n    for _ in range(10):\n        threading.Thread(target=int).start()\n        \
                  await asyncio.sleep(0.05)\n        threading.Thread(target=int).start()\n        await asyncio.sleep(0.05)\nasyncio.run(main())\n";
    scratch.write("brief.py", script);
    undisturbed(|| {
        scratch.sh(&format!("./scoville --waits {} brief.py", python.display()));
        let awaits = scratch.report(&["--measure", "await", "--stacks"]);
        let [first, second] = [5, 7].map(|line| awaits.percent_through("brief.py", line));
        assert!(awaits.total("time_ms") > 900.0 && (first - second).abs() < 10.0, "{awaits}");
    });
}
