//! Signals, kills and shortages: the program is unharmed, and the recording is kept.

use crate::support::{Background, Report, Scratch, User, assert_near, undisturbed, users, wait_until};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

/// Each way of sampling, as the start of a command line.
const WAYS: [&str; 3] = ["./scoville", "./scoville --sampler pause", "./deny perf ./scoville"];

fn start(scratch: &Scratch, script: &str) -> Background {
    let _ = std::fs::remove_file(scratch.path("ready"));
    let running = Background::start(
        scratch.command("/bin/bash").args(["-c", &format!("exec {script}")]).process_group(0).stdout(Stdio::null()),
    );
    wait_until("the program is ready", || scratch.path("ready").exists());
    running
}

pub fn state(pid: &str) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(") ").next().unwrap().chars().next().unwrap_or('X')
}

fn cpu_ns(pid: &str) -> u64 {
    std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap().split(' ').next().unwrap().parse().unwrap()
}

fn assert_runs_on(pid: &str) {
    let before = cpu_ns(pid);
    wait_until("the program has run on", || cpu_ns(pid) > before + 2_000_000);
    assert_eq!(state(pid), 'R');
}

/// Ends a process that is not our child, even if the test fails.
struct Orphan<'a>(&'a Scratch, String);

impl<'a> Orphan<'a> {
    fn from_pid_file(scratch: &'a Scratch) -> Self {
        wait_until("the pid is written", || scratch.read("pid").ends_with('\n'));
        Self(scratch, scratch.read("pid").trim().to_owned())
    }
}

impl Drop for Orphan<'_> {
    fn drop(&mut self) {
        if !matches!(state(&self.1), 'X' | 'Z') {
            self.0.sh(&format!("kill -9 {} || true", self.1));
        }
    }
}

const SIGNALS_WITH_PID: &str = "sh -c 'echo $$ > pid; exec ./signals' > out 2> table";

#[test]
fn the_program_gets_each_signal_once() {
    let scratch = Scratch::with(&[]).fixture("signals", "").fixture("deny", "");
    for way in WAYS {
        for (signal, to_group, counts) in [("INT", "-", "int=1 term=0 urg=0\n"), ("TERM", "", "int=0 term=1 urg=0\n")] {
            let mut scoville = start(&scratch, &format!("{way} ./signals > out 2> table"));
            scratch.sh(&format!("kill -{signal} -- {to_group}{}", scoville.pid()));
            assert_eq!((scoville.exit_code(), &*scratch.read("out")), (Some(7), counts), "{way}");
            assert!(scratch.read("table").contains("signals.c:"));
            assert!(!scratch.report(&[]).codes().contains(&"incomplete-profile"));
        }
    }
}

#[test]
fn ctrl_z_stops_both_and_fg_resumes_both() {
    let scratch = Scratch::with(&[]).fixture("signals", "").fixture("deny", "");
    for way in WAYS {
        let mut scoville = start(&scratch, &format!("{way} {SIGNALS_WITH_PID}"));
        let program = Orphan::from_pid_file(&scratch);
        scratch.sh(&format!("kill -TSTP -- -{}", scoville.pid()));
        wait_until("both have stopped", || state(&scoville.pid()) == 'T' && state(&program.1) == 'T');
        scratch.sh(&format!("kill -CONT -- -{}; kill -URG {}", scoville.pid(), program.1));
        scoville.signal("TERM");
        assert_eq!((scoville.exit_code(), &*scratch.read("out")), (Some(7), "int=0 term=1 urg=1\n"), "{way}");
        assert!(scratch.report(&[]).sum("time_ms", |row| row["function"] == "main") > 200.0, "{way}");
    }
}

#[test]
fn ctrl_z_gets_through_an_endless_run_of_pauses() {
    let scratch = Scratch::with(&[]);
    let busy = "for _ in 1 2 3 4 5 6; do while [ -e busy ]; do :; done & done; sleep 0.3; touch ready; wait";
    scratch.write("busy", busy);
    let mut scoville = start(&scratch, "./scoville --sampler pause --rate 20000 bash busy 2> table");
    scoville.signal("TSTP");
    wait_until("scoville has stopped", || state(&scoville.pid()) == 'T');
    scratch.sh(&format!("rm busy; kill -CONT -- -{}", scoville.pid()));
    assert_eq!(scoville.exit_code(), Some(0));
}

#[test]
fn an_event_loop_notices_nothing() {
    for user in users() {
        let scratch = Scratch::new(user).fixture("event_loop", "").fixture("deny", "");
        for way in WAYS {
            scratch.sh(&format!("{way} ./event_loop"));
            let blocked = scratch.marked_line("event_loop.c", "BLOCKED");
            let report = scratch.report(&["--stacks"]);
            assert!(
                report.percent_through("event_loop.c", blocked) * report.total("time_ms") / 100.0 > 400.0,
                "{way}: {report}"
            );
        }
    }
}

#[test]
fn ctrl_c_and_duration_leave_a_daemon_running() {
    let scratch = Scratch::with(&[]).fixture("signals", "").fixture("deny", "");
    for way in WAYS {
        let _ = std::fs::remove_file(scratch.path("pid"));
        let mut scoville = start(&scratch, &format!("{way} setsid -f {SIGNALS_WITH_PID}"));
        let daemon = Orphan::from_pid_file(&scratch);
        wait_until("it is mentioned", || scratch.read("table").contains("went into the background"));
        scratch.sh(&format!("kill -INT -- -{}", scoville.pid()));
        assert_eq!(scoville.exit_code(), Some(0));
        assert_runs_on(&daemon.1);
        drop(daemon);

        scratch.sh(&format!("rm pid; {way} --duration 0.3 {SIGNALS_WITH_PID}"));
        assert_runs_on(&Orphan::from_pid_file(&scratch).1);
        assert!(scratch.read("table").contains("signals.c:"));
    }
}

#[test]
fn a_killed_profiler_leaves_the_program_running_and_the_file_readable() {
    let scratch = Scratch::with(&[]).fixture("signals", "").fixture("deny", "");
    for round in 0..100 {
        let _ = std::fs::remove_file(scratch.path("pid"));
        let mut scoville = Background::start(
            scratch.command("/bin/bash").args(["-c", &format!("exec {} -r 5000 {SIGNALS_WITH_PID}", WAYS[round % 3])]),
        );
        let program = Orphan::from_pid_file(&scratch);
        std::thread::sleep(std::time::Duration::from_micros(round as u64 * 317));
        scoville.0.kill().unwrap();
        scoville.exit_code();
        assert_runs_on(&program.1);
    }
    let mut scoville = start(&scratch, &format!("./scoville {SIGNALS_WITH_PID}"));
    let program = Orphan::from_pid_file(&scratch);
    wait_until("it has run for long", || cpu_ns(&program.1) > 1_600_000_000);
    scoville.0.kill().unwrap();
    scoville.exit_code();
    let report = scratch.report(&[]);
    report.finding("incomplete-profile");
    assert!(
        report.total("time_ms") > 600.0 && report.rows()[0]["function"] == "main" && report.rows()[0]["line"].is_u64(),
        "{report}"
    );
}

#[test]
fn a_killed_profiler_keeps_the_wait_that_was_going_on() {
    let scratch = Scratch::with(&[]).fixture("deny", "");
    for way in ["", "./deny perf"] {
        let mut scoville =
            start(&scratch, &format!("{way} ./scoville --waits sh -c 'echo $$ >pid; >ready; exec sleep 60'"));
        let _program = Orphan::from_pid_file(&scratch);
        let slept_ms = || scratch.report(&["--measure", "wait"]).sum("time_ms", |row| row["wait"] == "sleep");
        wait_until("the file has the wait", || scratch.path("profile.scov").exists() && slept_ms() > 500.0);
        scoville.0.kill().unwrap();
        scoville.exit_code();
        assert!(slept_ms() > 500.0);
        scratch.sh("rm pid profile.scov");
    }
}

#[test]
fn attaching_sees_every_thread_and_child_and_leaves_them_running() {
    for user in users() {
        let scratch = Scratch::new(user).fixture("server", "").fixture("deny", "");
        let server = start(&scratch, "./server");
        scratch.sh("rm server");
        for (before, after) in [("", ""), ("", "--sampler pause"), ("./deny perf", "--sampler pause")] {
            scratch.sh(&format!("{before} ./scoville attach {} --duration 1 {after}", server.pid()));
            let stacks = scratch.report(&["--stacks"]);
            let lines =
                ["OLD", "CHILD"].map(|mark| stacks.percent_through("server.c", scratch.marked_line("server.c", mark)));
            assert!(
                lines.iter().all(|&share| share > 12.0) && stacks.percent_under(&["late_thread"]) > 12.0,
                "{before}{after}: {stacks}"
            );
        }
        let mut scoville = Background::start(
            scratch.command("/bin/bash").args(["-c", &format!("exec ./scoville attach {} 2> table", server.pid())]),
        );
        wait_until("it records", || scratch.read("table").contains("Ctrl-C"));
        scoville.signal("INT");
        assert_eq!(scoville.exit_code(), Some(0));
        assert!(
            scratch.sh(&format!("cat /proc/{}/task/*/status 2>&1 | grep -c 'State:.[RS]'", server.pid())).trim() != "0"
        );
    }
}

#[test]
fn an_attached_process_is_named_for_its_main_thread_however_idle() {
    let scratch = Scratch::with(&[]);
    let source = "#define _GNU_SOURCE\n#include <pthread.h>\n#include <stdio.h>
        void *work(void *_) { pthread_setname_np(pthread_self(), \"worker\"); fclose(fopen(\"ready\", \"w\")); for (;;); }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }";
    scratch.write("boss.c", source);
    scratch.sh("gcc -pthread boss.c -o boss");
    let boss = Background::start(&mut scratch.command("./boss"));
    wait_until("the worker is the busier", || scratch.path("ready").exists());
    scratch.sh(&format!("sleep 0.1; ./scoville attach {} --duration 0.2", boss.pid()));
    let threads = scratch.report(&["--threads"]);
    assert_eq!([&threads.rows()[0]["thread"], &threads.rows()[0]["process"]], ["worker", "boss"]);
}

#[test]
fn shortages_degrade_and_say_so() {
    undisturbed(|| {
        let scratch = Scratch::native(User::Ordinary, &["split", "threads_idle", "deep"]).fixture("deny", "");
        scratch.sh("ulimit -l 0; ./scoville bin/split 20");
        let report = scratch.report(&["--procedures"]);
        // Small buffers may lose samples, but not their time, and not the split of the rest.
        let [hot, cool] = ["hot_three_quarters", "hot_one_quarter"].map(|function| report.total_in(function));
        let lost = if report.codes().contains(&"lost-samples") { report.percent_in("[unsampled]") } else { 0.0 };
        assert!(hot + cool + lost > 96.0 && (1950.0..2100.0).contains(&report.total("time_ms")), "{report}");
        assert_near(100.0 * hot / (hot + cool), 75.0, &report);
        for way in WAYS {
            scratch.sh(&format!("ulimit -n 64; {way} bin/threads_idle"));
            assert!(scratch.report(&[]).percent_in("hot_busy_a") > 25.0, "{way}");
        }
        for full in ["! ./scoville -o /dev/full bin/split", "(ulimit -f 1; ./scoville bin/split) 2>&1 | cat"] {
            let table = scratch.sh(full);
            assert!(table.contains("hot_three_quarters") && table.contains("incomplete-profile"), "{table}");
        }
        scratch.sh("./deny both ./scoville bin/deep");
        assert!(scratch.report(&["--stacks"]).percent_under(&["main", "recurse", "hot_leaf"]) > 90.0);
    });
}

#[test]
fn a_starved_profiler_counts_what_it_lost() {
    undisturbed(|| {
        let scratch = Scratch::with(&[]).fixture("signals", "");
        let mut scoville = start(&scratch, &format!("./scoville {SIGNALS_WITH_PID}"));
        let program = Orphan::from_pid_file(&scratch);
        scoville.signal("STOP");
        let stopped_ns = cpu_ns(&program.1);
        wait_until("the buffers overflow", || cpu_ns(&program.1) > stopped_ns + 700_000_000);
        scoville.signal("CONT");
        scoville.signal("TERM");
        scoville.exit_code();
        let report = scratch.report(&[]);
        assert!(
            report.total("lost") > 0.0 && report.total("time_ms") > 1000.0 && report.percent_in("[unsampled]") > 20.0,
            "{report}"
        );
        report.finding("lost-samples");
        // None of the lost time passes for the kernel's. Its own has no line while that is under a twentieth.
        let stacks = scratch.report(&["--stacks"]);
        assert!(stacks.sum("percent", |row| Report::functions(row) == ["[kernel]"]) < 5.0, "{stacks}");
    });
}
