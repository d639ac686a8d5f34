//! Who is in the way: `--measure blocking`, the kinds of waits, and `dump`.

use crate::support::{
    Background, Report, Scratch, each_way, installed, on_path, output_of, text, undisturbed, users, wait_until,
};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// Starts a program, and waits for its first line.
pub fn start(command: &mut Command) -> Background {
    println!("{}", command.get_program().display());
    let mut program = Background::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    BufReader::new(program.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    program
}

/// The first dump that shows the program to have come as far as a test needs.
pub fn dump_when(scratch: &Scratch, program: &Background, is_ready: impl Fn(&Value) -> bool) -> Value {
    let mut dump = Value::Null;
    wait_until("the program stands still", || {
        dump = Report::parse(&output_of(&mut scratch.scoville(&["dump", "--json", &program.pid()])).stdout).0;
        is_ready(&dump)
    });
    dump
}

pub fn list<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().unwrap()
}

#[track_caller]
pub fn thread<'a>(dump: &'a Value, name: &str) -> &'a Value {
    list(dump, "threads").iter().find(|thread| thread["name"] == name).unwrap_or_else(|| panic!("no {name} in {dump}"))
}

fn assert_holders(scratch: &Scratch, file: &str, kind: &str) {
    let stacks = scratch.report(&["--stacks", "--measure", "blocking"]);
    for (mark, share) in [("HOLD75", 75.0), ("HOLD25", 25.0)] {
        assert!(
            (stacks.percent_through(file, scratch.marked_line(file, mark)) - share).abs() < 6.0,
            "{mark} in {stacks}"
        );
    }
    assert_eq!(stacks.rows()[0]["wait"], kind, "{stacks}");
}

#[test]
fn a_wait_for_the_gil_is_charged_to_its_holder() {
    let Some(python) = installed("python-3.13/bin/python") else { return };
    each_way(
        |scratch| scratch.copy(&["workloads/threads"]),
        |way| {
            undisturbed(|| {
                way.record(&format!("--waits {} gil_holder.py", python.display()));
                assert_holders(way.scratch, "gil_holder.py", "GIL/GVL");
            });
        },
    );
}

#[test]
fn a_wait_for_a_mutex_is_charged_to_its_holder_whether_that_runs_or_sleeps() {
    each_way(
        |scratch| scratch.fixture("mutexes", ""),
        |way| {
            undisturbed(|| {
                way.record("--measure blocking ./mutexes hold");
                assert_holders(way.scratch, "mutexes.c", "lock");
                let stacks = way.scratch.report(&["--stacks", "--measure", "blocking"]);
                assert_eq!(stacks.percent_through("mutexes.c", way.scratch.marked_line("mutexes.c", "FREE")), 0.0);
                // The wait for the semaphore has no holder.
                stacks.finding("unknown-holder");
            });
        },
    );
}

#[test]
fn a_wait_for_the_gvl_is_no_sleep() {
    let scratch = Scratch::with(&["workloads/threads"]);
    let file = "gvl_as_sleep.rb";
    for ruby in
        [on_path("/usr/bin/ruby"), installed("ruby-3.2/bin/ruby"), installed("ruby-3.4/bin/ruby")].into_iter().flatten()
    {
        scratch.sh(&format!("./scoville --waits {} {file}", ruby.display()));
        let waits = scratch.report(&["--mine", "--measure", "wait"]);
        let is_it =
            |row: &Value| Report::is_at(row, file, scratch.marked_line(file, "HOT99")) && row["wait"] == "GIL/GVL";
        assert!(waits.sum("time_ms", is_it) > 1600.0, "{}: {waits}", ruby.display());
        let holders = scratch.report(&["--stacks", "--measure", "blocking"]);
        assert!(holders.percent_through(file, scratch.marked_line(file, "Thread.new")) > 90.0, "{holders}");
    }
}

#[test]
fn a_dump_finds_a_deadlock_and_disturbs_no_blocked_thread() {
    for user in users() {
        let scratch = Scratch::new(user).fixture("mutexes", "");
        let mut program = start(scratch.command("./mutexes").args(["stuck", "200"]));
        let dump = dump_when(&scratch, &program, |dump| !list(dump, "deadlocks").is_empty());
        let [left, right, busy] = ["left", "right", "busy"].map(|name| thread(&dump, name));
        let mut cycle = [&left["tid"], &right["tid"]].map(|tid| tid.as_u64().unwrap());
        cycle.sort();
        assert_eq!(dump["deadlocks"], serde_json::json!([cycle]));
        assert!(
            left["state"] == "blocked" && left["wait"] == "lock" && left["waits_for_tid"] == right["tid"],
            "{left}"
        );
        let line = scratch.marked_line("mutexes.c", "LEFT");
        assert!(list(left, "frames").iter().any(|frame| Report::is_at(frame, "mutexes.c", line)), "{left}");
        assert!(
            busy["state"] != "blocked" && busy["wait"].is_null() && Report::passes(busy, &["busy", "work"]),
            "{busy}"
        );
        assert_eq!(list(&dump, "threads").len(), 204);
        assert!(
            list(&dump, "threads")
                .iter()
                .all(|thread| thread["complete"] == true && thread["holds_interpreter_lock"].is_null())
        );

        let switches = || scratch.sh(&format!("grep ctxt /proc/{}/task/{}/status", program.pid(), left["tid"]));
        let (before, printed) = (switches(), output_of(&mut scratch.scoville(&["dump", &program.pid()])));
        assert_eq!(switches(), before);
        assert_eq!(text(&printed.stderr), "");
        assert!(scratch.sh(&format!("./scoville dump --sampler pause {}", program.pid())).contains("mutexes.c"));
        let printed = text(&printed.stdout);
        assert!(
            printed.contains("200 threads: ") && printed.contains("deadlock: ") && printed.lines().count() < 80,
            "{printed}"
        );
        drop(program.0.stdin.take());
        assert_eq!(program.exit_code(), Some(0));
    }
}

#[test]
fn a_stuck_script_shows_its_lines_and_names_to_a_dump_and_to_an_attach() {
    let scratch = Scratch::with(&["workloads/threads"]).fixture("deny", "");
    scratch.sh("sed -i 's/alarm(4)/alarm(200)/' deadlock.py");
    for python in [on_path("/usr/bin/python3"), installed("python-3.9/bin/python"), installed("python-3.14/bin/python")]
        .into_iter()
        .flatten()
    {
        let program = Background::start(scratch.command(&python).arg("deadlock.py"));
        let is_stuck = |thread: &&Value| {
            thread["wait"] == "lock"
                && list(thread, "frames")
                    .iter()
                    .any(|frame| [10, 14].iter().any(|&line| Report::is_at(frame, "deadlock.py", line)))
        };
        let dump = dump_when(&scratch, &program, |dump| list(dump, "threads").iter().filter(is_stuck).count() == 2);
        let [left, right] = ["left-worker", "right-worker"].map(|name| thread(&dump, name));
        assert!(Report::passes(left, &["left"]) && Report::passes(right, &["right"]), "{dump}");
        assert!(list(&dump, "threads").iter().all(|thread| thread["holds_interpreter_lock"] == false), "{dump}");

        for before in ["", "./deny perf"] {
            scratch.sh(&format!("{before} ./scoville attach {} --duration 0.5 --waits", program.pid()));
            let waits = scratch.report(&["--mine", "--measure", "wait"]);
            for line in [10, 14, 17] {
                assert!(waits.percent_at("deadlock.py", line) > 28.0, "{before}: line {line} in {waits}");
            }
            scratch.report(&["--measure", "wait", "--thread", "left-worker"]);
        }
    }
}

#[test]
fn a_dump_lists_tasks_and_the_holder_of_the_gil() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    let scratch = Scratch::with(&["fixtures/awaits.py"]);
    let program = start(scratch.command(&python).args(["awaits.py", "200"]));
    let dump = dump_when(&scratch, &program, |dump| dump["threads"][0]["wait"] == "I/O");
    let mut names: Vec<&str> = list(&dump, "tasks").iter().map(|task| task["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["gathered", "group", "grouped", "iterate", "main"]);
    assert!(
        list(&dump, "tasks").iter().any(|task| Report::passes(task, &["main", "iterate", "ticks", "sleep"])),
        "{dump}"
    );

    let script = "import asyncio, threading\nthreading.Thread(target=threading.Event().wait, name='idle').start()\n\
                  async def spin():\n  print(flush=True)\n  while True: pass\nasyncio.run(spin())";
    let program = start(scratch.command(&python).args(["-c", script]));
    let dump = dump_when(&scratch, &program, |dump| dump["threads"][0]["holds_interpreter_lock"] == true);
    assert!(thread(&dump, "idle")["holds_interpreter_lock"] == false && dump["tasks"][0]["name"] == "spin", "{dump}");
}

#[test]
fn a_dump_of_no_process_says_so() {
    let output = Scratch::with(&[]).scoville(&["dump", "2147483647"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("there is no running process 2147483647"));
}
