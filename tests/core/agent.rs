//! What the agent records: script lines, time in the kernel and deep stacks, with nothing traced.

use crate::support::{Report, Scratch, User, Way, assert_near, each_way, on_path, text, undisturbed};

pub const PYTHON: &str = "/usr/bin/python3";

/// The share of the time that has no stack, or a gap in it.
pub fn unplaced(stacks: &Report) -> f64 {
    stacks.sum("percent", |row| {
        let names = Report::functions(row);
        names.len() == 1 || names.iter().any(|name| name.starts_with("[missing"))
    })
}

#[test]
fn time_in_the_kernel_stands_under_the_scripts_line() {
    let Some(_) = on_path(PYTHON) else { return };
    let check = |way: &Way| {
        let table = way.record(&format!("--mine {PYTHON} syscalls_faults.py"));
        assert!(!table.contains("sudo"), "{table}");
        let (stacks, file) = (way.stacks(), "syscalls_faults.py");
        let shares =
            ["HOT50", "HOT25", "PY25"].map(|mark| stacks.percent_through(file, way.scratch.marked_line(file, mark)));
        let all: f64 = shares.iter().sum();
        assert!(all > 92.0, "{stacks}");
        for (share, truth) in shares.into_iter().zip([50.0, 25.0, 25.0]) {
            assert_near(100.0 * share / all, truth, &stacks);
        }
        let in_kernel = stacks.sum("percent", |row| Report::passes(row, &["reads"]) && row["language"] == "kernel");
        assert!(in_kernel > 0.9 * shares[0], "{stacks}");
        if way.has_perf && way.scratch.user == User::Root {
            assert!(stacks.percent_under(&["<module>", "reads", "vfs_readv"]) > 35.0, "{stacks}");
        }
    };
    each_way(|scratch| scratch.copy(&["workloads/harm"]), |way| undisturbed(|| check(way)));
}

#[test]
fn a_perf_sample_of_the_agent_at_work_is_labelled_and_is_no_cut_stack() {
    // The agent takes samples of the allocations, and perf events take those of the time.
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    let churn = "FOR_CPU_NS(500 * MS) { void *volatile block = malloc(1 << 16); free(block); }";
    scratch.write("churn.c", format!("#include \"burn.h\"\nint main(void) {{ {churn} }}"));
    scratch.sh("gcc -O2 -g churn.c; ./scoville --heap --rate 20000 ./a.out");
    let stacks = scratch.report(&["--stacks"]);
    if stacks.0["sampler"] == "perf" {
        assert!(stacks.percent_in("[scoville]") > 0.0, "{stacks}");
        let is_agents =
            |frame: &serde_json::Value| frame["module"].as_str().is_some_and(|name| name.contains("scoville"));
        let cut = |row: &serde_json::Value| {
            row["complete"] == false && row["frames"].as_array().unwrap().iter().any(is_agents)
        };
        assert_eq!(stacks.sum("samples", cut), 0.0, "{stacks}");
    }
}

#[test]
fn an_interpreter_that_runs_itself_again_at_once_keeps_its_lines() {
    let script = "import os, sys, time\nif sys.argv[1:]: os.execv(sys.executable, [sys.executable, '-S', 'again.py', *sys.argv[2:]])\n\
                  time.sleep(0.4)\nwhile time.thread_time() < 0.5: sum(range(9999))";
    each_way(
        |scratch| scratch,
        |way| {
            way.scratch.write("again.py", script);
            way.record(&format!("{PYTHON} -S again.py 1 2 3"));
            let mine = way.scratch.report(&["--mine"]);
            assert!(mine.sum("time_ms", |row| Report::is_at(row, "again.py", 4)) > 350.0, "{mine}");
        },
    );
}

#[test]
fn early_threads_and_odd_execs_are_followed() {
    let build = |scratch: Scratch| {
        let scratch = scratch.fixture("odd_starts", "");
        scratch.sh("gcc -O2 -g -shared -fPIC -DLIBRARY odd_starts.c -o early.so");
        scratch.sh("gcc -O2 -g odd_starts.c -Wl,--no-as-needed ./early.so -o early");
        scratch
    };
    each_way(build, |way| {
        way.record("sh -c './odd_starts; ./early again'");
        let stacks = way.stacks();
        for (function, percent) in [("after_aio", 25.0), ("after_exec", 50.0), ("in_early_thread", 25.0)] {
            assert!(
                stacks.sum("percent", |row| Report::passes(row, &[function])) > 0.8 * percent,
                "{function}: {stacks}"
            );
        }
    });
}

#[test]
fn a_program_that_is_slow_to_load_is_not_said_to_lack_the_agent() {
    let scratch = Scratch::new(User::Ordinary).copy(&["workloads/native"]).fixture("deny", "");
    scratch.write("slow.c", "#include \"burn.h\"\n__attribute__((constructor)) void load(void) { BURN_MS(200); }");
    scratch.sh("cc -O2 -shared -fPIC slow.c -o libslow.so
        cc -O2 -g split.c -Wl,--no-as-needed ./libslow.so -o slow
        ./deny perf ./scoville ./slow");
    let lines = scratch.report(&[]);
    assert!(lines.percent_in("[unsampled]") > 10.0 && !lines.codes().contains(&"agent-unavailable"), "{lines}");
}

#[test]
fn a_named_sampler_that_cannot_run_is_an_error() {
    let scratch = Scratch::with(&[]).fixture("deny", "");
    scratch.sh("echo 'int main() { return creat(\"ran\", 0600) < 0; }' | gcc -w -static -xc - -o static");
    for (command, cause) in [
        ("./scoville --sampler agent ./static", "statically linked"),
        ("./deny perf ./scoville --sampler perf ./static", "seccomp"),
        ("./deny ptrace ./scoville --sampler pause ./static", "SYS_PTRACE"),
    ] {
        let output = scratch.command("/bin/bash").args(["-c", command]).output().unwrap();
        let said = text(&output.stderr);
        assert!(output.status.code() == Some(125) && said.contains(cause), "{command}: {said}");
    }
    assert!(!scratch.path("ran").exists());
}

#[test]
fn a_thread_that_hardly_leaves_the_kernel_has_its_line() {
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    let source = "#include \"burn.h\"\n#include <fcntl.h>\nchar room[1 << 20];\nint main(void) { int fd = open(\"/dev/urandom\", 0);
        FOR_CPU_NS(1500 * MS) CHECK(read(fd, room, sizeof room) == sizeof room); /* READS */ }";
    scratch.write("reads.c", source);
    scratch.sh("gcc -O2 -g reads.c -o reads; ./scoville ./reads");
    let stacks = scratch.report(&["--stacks"]);
    // Its first signal needs a tick in user code, which comes by chance within its first second.
    assert!(stacks.percent_through("reads.c", scratch.marked_line("reads.c", "READS")) > 30.0, "{stacks}");
}
