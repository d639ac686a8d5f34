//! `--waits`: blocked time goes to the line that blocked, with its kind.

use crate::support::{Background, Report, Scratch, User, installed, on_path, undisturbed, users, wait_until};

/// The workload prints how long each wait really took, which a busy machine may stretch.
fn assert_waits(scratch: &Scratch, command: &str, tolerance: f64) {
    let printed = scratch.sh(&format!("{command} 2> table"));
    let mine = scratch.report(&["--mine", "--measure", "wait"]);
    for (function, mark, kind) in [
        ("wait_for_mutex", "WAIT600", "lock"),
        ("wait_in_sleep", "WAIT300", "sleep"),
        ("wait_on_pipe", "WAIT400", "I/O"),
    ] {
        let true_ms: f64 = printed
            .lines()
            .find_map(|line| line.strip_prefix(function))
            .unwrap()
            .trim()
            .trim_end_matches(" ms")
            .parse()
            .unwrap();
        let is_marked = |row: &serde_json::Value| {
            Report::is_at(row, "waits.c", scratch.marked_line("waits.c", mark)) && row["wait"] == kind
        };
        assert!(
            (mine.sum("time_ms", is_marked) / true_ms - 1.0).abs() < tolerance,
            "{command}: {mark} took {true_ms} ms in {mine}"
        );
    }
}

#[test]
fn each_wait_is_on_its_line() {
    undisturbed(|| {
        for user in users() {
            let scratch = Scratch::native(user, &["waits"]).fixture("deny", "");
            assert_waits(&scratch, "./scoville --waits bin/waits", 0.05);
            // Running, ready and blocked together fill the life of each thread.
            let timeline = Report::parse(scratch.sh("./scoville timeline --json -n 0").as_bytes());
            let threads = timeline.0["threads"].as_array().unwrap().iter();
            let alive_ms: f64 = threads.map(|thread| thread["alive_s"].as_f64().unwrap() * 1e3).sum();
            let wall = scratch.report(&["--measure", "wall"]);
            assert!((wall.total("time_ms") / alive_ms - 1.0).abs() < 0.02, "{alive_ms} ms alive, and {wall}");
            assert_waits(&scratch, "./scoville --waits --sampler pause bin/waits", 0.05);
            assert_waits(&scratch, "./deny perf ./scoville --waits bin/waits", 0.15);
            scratch.report(&[]).finding("coarse-waits");
        }
    });
}

#[test]
fn frame_pointer_builds_reach_their_root() {
    let scratch = Scratch::with(&["workloads/native"]);
    for flags in ["-O0", "-O2 -fno-omit-frame-pointer"] {
        assert_waits(&scratch, &format!("gcc -g {flags} -pthread waits.c -o waits; ./scoville --waits ./waits"), 0.05);
        assert_eq!(
            scratch
                .report(&["--measure", "wait", "--focus", "wait_on_pipe", "--focus", "wait_in_sleep"])
                .total("truncated"),
            0.0
        );
    }
}

#[test]
fn no_call_is_disturbed_and_a_wait_from_before_attaching_counts() {
    let scratch = Scratch::native(User::Ordinary, &["eintr"]);
    scratch.sh("./scoville --waits bin/eintr");
    assert!(
        scratch
            .report(&["--procedures", "--measure", "wait"])
            .sum("total_percent", |row| row["function"] == "block_in_epoll_wait")
            > 20.0
    );

    let sleeper = Background::start(scratch.command("sleep").arg("60"));
    wait_until("it sleeps", || {
        std::fs::read_to_string(format!("/proc/{}/stat", sleeper.pid())).unwrap().contains("(sleep) S")
    });
    scratch.sh(&format!("./scoville attach {} --waits --duration 0.5", sleeper.pid()));
    assert!(scratch.report(&["--measure", "wait"]).sum("time_ms", |row| row["wait"] == "sleep") > 350.0);
}

#[test]
fn python_and_ruby_waits_have_script_lines() {
    let scratch = Scratch::with(&["fixtures/pythons.py"]);
    for python in [on_path("/usr/bin/python3"), installed("python-3.13/bin/python")].into_iter().flatten() {
        scratch.sh(&format!("./scoville --waits {} pythons.py wait", python.display()));
        let mine = scratch.report(&["--mine", "--measure", "wait"]);
        assert!(
            mine.sum("time_ms", |row| Report::is_at(row, "pythons.py", scratch.marked_line("pythons.py", "# SLEEP")))
                > 285.0,
            "{mine}"
        );
        assert!(mine.sum("time_ms", |row| row["wait"] == "GIL/GVL" && row["function"] == "burn") > 300.0, "{mine}");
    }
    if let Some(ruby) = installed("ruby-3.4/bin/ruby") {
        scratch.write("wait.rb", "[Thread.new { sleep 0.3 }, sleep(0.3)].first.join\n2.times.map { Thread.new { 99_999.times {} while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < 0.3 } }.each(&:join)\n");
        scratch.sh(&format!("./scoville --waits {} wait.rb", ruby.display()));
        let mine = scratch.report(&["--mine", "--measure", "wait"]);
        assert!(
            mine.sum("time_ms", |row| row["line"] == 1 && row["callee"] == "Kernel#sleep" && row["wait"] == "sleep")
                > 570.0,
            "{mine}"
        );
        assert!(
            scratch.report(&["--stacks", "--measure", "wait"]).sum("time_ms", |row| row["wait"] == "GIL/GVL") > 90.0,
            "{mine}"
        );
    }
}
