//! Each native workload gives the answer that it states, under every sampler and for every user.

use crate::support::{Report, Scratch, User, assert_near, in_turn, text, undisturbed, users};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Auto,
    Pause,
    PerfDenied,
}

struct Run<'a> {
    scratch: &'a Scratch,
    mode: Mode,
    stacks: Report,
    stderr: String,
    exit_code: Option<i32>,
}

impl Run<'_> {
    /// Checks the share of a marked line, with all that it calls.
    #[track_caller]
    fn has(&self, file: &str, mark: &str, percent: f64) {
        assert_near(self.stacks.percent_through(file, self.scratch.marked_line(file, mark)), percent, &self.stacks);
    }

    #[track_caller]
    fn has_under(&self, path: &[&str], percent: f64) {
        assert_near(self.stacks.percent_under(path), percent, &self.stacks);
    }

    /// Checks a share of the samples, leaving out the time that could not be placed.
    #[track_caller]
    fn has_samples_under(&self, path: &[&str], at_least: f64) {
        let samples = self.stacks.sum("samples", |row| row["complete"] == true && Report::passes(row, path));
        assert!(samples * 100.0 >= at_least * self.stacks.total("samples"), "{}", self.stacks);
    }

    fn sees_kernel_callers(&self) -> bool {
        self.scratch.user == User::Root || self.mode != Mode::Pause
    }
}

fn every_way(command: &str, check: impl Fn(&Run)) {
    let program = command.split(' ').next().unwrap();
    for user in users() {
        let scratch = Scratch::native(user, &[program]).fixture("deny", "");
        for mode in [Mode::Auto, Mode::Pause, Mode::PerfDenied] {
            println!("{user:?}, {mode:?}");
            let (start, sampler) = match mode {
                Mode::Auto => ("./scoville", "perf"),
                Mode::Pause => ("./scoville --sampler pause", "pause"),
                Mode::PerfDenied => ("./deny perf ./scoville", "agent"),
            };
            let run = || {
                let output =
                    scratch.command("/bin/bash").args(["-c", &format!("{start} bin/{command}")]).output().unwrap();
                let stacks = scratch.report(&["--stacks"]);
                assert_eq!(stacks.0["sampler"], sampler);
                check(&Run {
                    scratch: &scratch,
                    mode,
                    stacks,
                    stderr: text(&output.stderr),
                    exit_code: output.status.code(),
                });
            };
            in_turn(mode != Mode::PerfDenied, || undisturbed(run));
        }
    }
}

#[test]
fn split() {
    every_way("split 16", |run| {
        run.has("split.c", "HOT75", 75.0);
        run.has("split.c", "HOT25", 25.0);
        run.has_samples_under(&["_start", "main"], 99.0);
        assert_eq!(run.stderr.matches("so the agent samples").count(), usize::from(run.mode == Mode::PerfDenied));
    });
}

#[test]
fn inline() {
    every_way("inline", |run| {
        run.has_samples_under(&["main", "shop::run", "shop::outer<3>", "shop::middle<3>", "shop::inner<3>"], 98.0);
        let frames = run.stacks.rows()[0]["frames"].as_array().unwrap();
        for (frame, mark) in frames.iter().rev().zip(["HOT100", "CALL_INNER", "CALL_MIDDLE", "CALL_OUTER"]) {
            assert!(Report::is_at(frame, "inline.cpp", run.scratch.marked_line("inline.cpp", mark)), "{frame}");
            assert_eq!((&frame["inlined"], &frame["language"]), (&(mark != "CALL_OUTER").into(), &"c++".into()));
        }
    });
}

const INTO_HANDLER: [&str; 5] = ["main", "interrupted_spin", "[signal frame]", "on_alarm", "hot_in_handler"];

#[test]
fn signal() {
    every_way("signal", |run| run.has_samples_under(&INTO_HANDLER, 95.0));
}

#[test]
fn signal_on_an_alternate_stack() {
    every_way("signal altstack", |run| {
        run.has_samples_under(&["main"], 95.0);
        run.has_samples_under(&INTO_HANDLER, 92.0);
    });
}

#[test]
fn deep() {
    every_way("deep", |run| {
        run.has_samples_under(&["main", "recurse", "hot_leaf"], 95.0);
        assert_eq!(Report::functions(&run.stacks.rows()[0]).iter().filter(|name| **name == "recurse").count(), 2000);
        let total = run.scratch.report(&["--procedures"]).sum("total_percent", |row| row["function"] == "recurse");
        assert!((90.0..=100.0).contains(&total), "recursion counts once, not {total}%");
        let text = run.scratch.sh("./scoville report --stacks -n 1");
        assert!(text.contains("1999 times in all") && text.lines().count() < 20, "{text}");
    });
}

#[test]
fn forktree() {
    every_way("forktree", |run| {
        for (function, percent) in
            [("hot_parent", 10.0), ("hot_forked", 20.0), ("hot_execed", 30.0), ("hot_grandchild", 40.0)]
        {
            run.has_under(&["main", function], percent);
        }
        let pids: std::collections::HashSet<_> =
            run.scratch.report(&["--threads"]).rows().iter().map(|row| row["pid"].as_u64()).collect();
        assert_eq!(pids.len(), 4);
    });
}

#[test]
fn daemon() {
    every_way("daemon", |run| {
        run.has_samples_under(&["main", "hot_daemon"], 98.0);
        assert!((970.0..1060.0).contains(&run.stacks.total("time_ms")), "{}", run.stacks);
        assert_eq!(run.stderr.matches("went into the background").count(), 1);
    });
}

#[test]
fn vdso() {
    every_way("vdso", |run| {
        run.has_samples_under(&["main", "poll_clock"], 99.0);
        assert!(run.stacks.sum("percent", |row| row["module"] == "[vdso]") > 50.0, "{}", run.stacks);
        assert_eq!(run.scratch.report(&["--mine"]).rows()[0]["callee"], "clock_gettime");
    });
}

#[test]
fn libc_heavy() {
    every_way("libc_heavy", |run| {
        run.has_under(&["main", "sort_numbers"], 50.0);
        run.has_under(&["main", "copy_blocks"], 50.0);
        assert!(run.stacks.percent_under(&["sort_numbers", "compare_numbers"]) > 1.0);
        let mine = run.scratch.report(&["--mine"]);
        assert_near(
            mine.percent_at("libc_heavy.c", run.scratch.marked_line("libc_heavy.c", "HOT50_COPY")),
            50.0,
            &mine,
        );
        assert!(run.stderr.contains("your own lines"), "{}", run.stderr);
    });
}

#[test]
fn threads_short() {
    every_way("threads_short", |run| {
        // Starting and ending 200 threads takes time of its own, so the shares are of the two functions that work.
        let [short, main] = ["hot_short_thread", "hot_main_thread"].map(|name| run.stacks.percent_under(&[name]));
        assert_near(100.0 * short / (short + main), 50.0, &run.stacks);
        assert!((short + main) / 100.0 * run.stacks.total("time_ms") > 1880.0, "{}", run.stacks);
    });
}

#[test]
fn threads_idle() {
    every_way("threads_idle", |run| {
        // Starting and ending 1,000 threads takes time of its own, so the shares are of the two that work.
        // Their births can also keep the profiler from both cores for a while, which it must own up to.
        let lost_ms = run.stacks.total("lost") * 1.07;
        assert!(lost_ms < 300.0, "{}", run.stacks);
        let [a, b] = ["hot_busy_a", "hot_busy_b"]
            .map(|function| run.stacks.sum("time_ms", |row| Report::passes(row, &[function])));
        assert!([a, b].iter().all(|time| (552.0 - lost_ms..648.0).contains(time)), "{}", run.stacks);
        assert!(run.stacks.percent_under(&["idle_thread"]) < 4.0, "{}", run.stacks);
    });
}

#[test]
fn syscalls() {
    every_way("syscalls", |run| {
        run.has_under(&["hot_user"], 50.0);
        if run.sees_kernel_callers() {
            run.has_under(&["read_zeroes"], 50.0);
        } else {
            assert_near(
                run.stacks.percent_in("[kernel]") + run.stacks.percent_under(&["read_zeroes"]),
                50.0,
                &run.stacks,
            );
        }
        if run.scratch.user == User::Root && run.mode != Mode::PerfDenied {
            assert!(run.stacks.percent_under(&["read_zeroes", "vfs_read"]) > 35.0, "{}", run.stacks);
        }
    });
}

#[test]
fn lockstep() {
    every_way("lockstep", |run| {
        // A CPU timer cannot be moved off the tick, which this workload keeps step with.
        if run.mode == Mode::PerfDenied {
            return assert!(run.stderr.contains("can misjudge work on that beat"), "{}", run.stderr);
        }
        // An ordinary user's `[kernel]` comes from that timer too, so the clock readings are left out.
        let under = |function| {
            run.stacks.sum("time_ms", |row| row["function"] != "[kernel]" && Report::passes(row, &[function]))
        };
        let [thirty, seventy] = ["phase_thirty", "phase_seventy"].map(under);
        assert_near(100.0 * thirty / (thirty + seventy), 30.0, &run.stacks);
    });
}

#[test]
fn crash() {
    every_way("crash", |run| {
        run.has_samples_under(&["main", "hot_before_crash"], 98.0);
        assert_eq!(run.exit_code, Some(128 + 11));
        assert!(run.stderr.contains("SIGSEGV") && run.stderr.contains("crash.c:8"), "{}", run.stderr);
        assert_eq!(run.stacks.codes(), Vec::from_iter((run.mode == Mode::Pause).then_some("traced")));
    });
}

#[test]
fn eintr() {
    every_way("eintr", |run| {
        run.has_samples_under(&["main", "hot_while_others_block"], 98.0);
        assert_eq!(run.exit_code, Some(0), "{}", run.stderr);
    });
}

#[test]
fn the_total_is_the_kernels_account() {
    for user in users() {
        let scratch = Scratch::native(user, &["threads_short", "syscalls"]);
        // The shell reports its own time and then its children's, as 0m1.234s.
        in_turn(true, || _ = scratch.sh("./scoville bash -c 'bin/threads_short 500; bin/syscalls; times > times'"));
        let seconds: f64 =
            scratch.read("times").split_whitespace().map(|time| time[2..time.len() - 1].parse::<f64>().unwrap()).sum();
        let report = scratch.report(&[]);
        assert!((report.total("time_ms") / 1000.0 / seconds - 1.0).abs() < 0.03, "{seconds} s against {report}");
    }
}
