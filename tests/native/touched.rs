//! `--measure touched`: page faults with their stacks, for programs that the agent cannot reach too.

use crate::support::*;

pub const MIB: f64 = 1_048_576.0;
const LINES: [(&str, f64); 3] = [("FILLED60", 60.0 * MIB), ("STRIDED20", 20.0 * MIB), ("HUGE600", 600.0 * MIB)];

/// Attaches to a program that then goes on once the file `go` is there.
fn attach(scratch: &Scratch, program: &Background, options: &str, is_ready: impl Fn(&str) -> bool) {
    let command = format!("exec ./scoville attach -v {options} {} 2>log", program.pid());
    let mut scoville = Background::start(scratch.command("sh").args(["-c", &command]));
    wait_until("scoville has attached", || is_ready(&scratch.read("log")));
    scratch.write("go", "");
    assert_eq!(scoville.exit_code(), Some(0));
}

#[test]
fn a_static_program_has_its_lines_and_heap_falls_back_to_them() {
    for user in users() {
        let scratch = Scratch::new(user).fixture("allocators", "-static");
        scratch.sh("./scoville --measure touched ./allocators first_touches");
        let report = scratch.assert_bytes("--measure touched", "allocators.c", &LINES);
        assert!((680.0..685.0).contains(&(report.total("bytes") / MIB)), "{report}");
        let refused = scratch.scoville(&["report", "--measure", "peak"]).output().unwrap();
        assert!(text(&refused.stderr).contains("record it with --heap"));

        assert!(scratch.sh("! ./scoville --measure peak ./allocators first_touches").contains("sees no frees"));
        assert!(scratch.sh("./scoville --measure alloc ./allocators first_touches").contains("first touched"));
        let report = scratch.assert_bytes("--measure alloc", "allocators.c", &LINES);
        assert!(report.finding("heap-unavailable").to_string().contains("statically linked"), "{report}");
    }
}

#[test]
fn a_running_process_has_them_too() {
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", "");
    let program = Background::start(scratch.command("./allocators").args(["first_touches", "later"]));
    attach(&scratch, &program, "--heap", |_| {
        scratch.path("profile.scov").metadata().is_ok_and(|file| file.len() > 600)
    });
    let report = scratch.assert_bytes("--measure alloc", "allocators.c", &LINES);
    assert!(scratch.sh("! ./scoville report --measure leak").contains("no peak and no leak"));
    assert!(report.finding("heap-unavailable").to_string().contains("already running"), "{report}");
}

#[test]
fn a_script_has_its_own_lines_started_or_attached() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::new(User::Ordinary);
    let script = "import os\nwhile not os.path.exists('go'): pass\nsum(range(9_000_000))\n\
        a = b'x' * 60_000_000 # STRING\nb = [bytes(159) for _ in range(200_000)] # OBJECTS\n";
    scratch.write("fills.py", script);
    let lines = [("STRING", 60e6), ("OBJECTS", 40e6)];
    let program = Background::start(scratch.command(&python).arg("fills.py"));
    attach(&scratch, &program, "--measure touched", |log| log.contains("read from outside"));
    // From outside, a fault has a line only within one long instruction. The many small objects have one by chance.
    let report = scratch.report(&["--measure", "touched", "--stacks"]);
    let unread = report.sum("bytes", |row| row["complete"] == false);
    for (mark, bytes) in lines {
        let found = report.bytes_at("fills.py", scratch.marked_line("fills.py", mark));
        assert!(found > 0.0 || mark == "OBJECTS", "{mark} has nothing in {report}");
        assert!(found < 1.1 * bytes && found + unread > 0.9 * bytes, "{mark} has {found} in {report}");
    }
    scratch.sh(&format!("./scoville --measure touched {} fills.py", python.display()));
    scratch.assert_bytes("--measure touched", "fills.py", &lines);
}

#[test]
fn without_perf_events_it_is_refused_before_the_program_runs() {
    let scratch = Scratch::new(User::Ordinary).fixture("deny", "");
    let output =
        scratch.command("./deny").args(["perf", "./scoville", "--measure", "touched", "touch", "ran"]).output();
    let output = output.unwrap();
    assert!(text(&output.stderr).contains("page faults cannot be sampled: perf events are denied"));
    assert!(output.status.code() == Some(125) && !scratch.path("ran").exists());
}
