//! What the agent records: script lines, time in the kernel and deep stacks, with nothing traced.

mod support;
use support::{Report, Scratch, User, Way, assert_near, each_way, installed, on_path, text, undisturbed};

const PYTHON: &str = "/usr/bin/python3";

/// The share of the time that has no stack, or a gap in it.
fn unplaced(stacks: &Report) -> f64 {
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
fn nearly_all_of_a_scripts_time_is_placed() {
    let Some((python, ruby)) = installed("python-3.12/bin/python").zip(installed("ruby-3.4/bin/ruby")) else { return };
    let check = |way: &Way| {
        for (program, file) in [(&python, "sandwich.py"), (&ruby, "hot.rb")] {
            way.record(&format!("{} {file}", program.display()));
            // Until scoville has recognised the interpreter, which is starting up then, no script frames are read.
            let stacks = way.scratch.report(&["--stacks", "--from", "0.3"]);
            assert!(unplaced(&stacks) < 1.0, "{}% in {stacks}", unplaced(&stacks));
            let stacks = way.stacks();
            let [heavy, light] =
                ["HOT75", "HOT25"].map(|mark| stacks.percent_through(file, way.scratch.marked_line(file, mark)));
            assert_near(100.0 * heavy / (heavy + light), 75.0, &stacks);
        }
    };
    each_way(|scratch| scratch.copy(&["workloads/python", "workloads/ruby"]), |way| undisturbed(|| check(way)));
}

#[test]
fn a_perf_sample_of_the_agent_at_work_is_labelled_and_is_no_cut_stack() {
    // An ordinary user's program has the agent for its time in the kernel, and perf events for the rest.
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    scratch.sh("./scoville --rate 20000 bin/split");
    let stacks = scratch.report(&["--stacks"]);
    if stacks.0["sampler"] == "perf" {
        assert!((0.001..3.0).contains(&stacks.percent_in("[scoville]")), "{stacks}");
        let is_agents =
            |frame: &serde_json::Value| frame["module"].as_str().is_some_and(|name| name.contains("scoville"));
        let cut = |row: &serde_json::Value| {
            row["complete"] == false && row["frames"].as_array().unwrap().iter().any(is_agents)
        };
        assert_eq!(stacks.sum("samples", cut), 0.0, "{stacks}");
    }
}

#[test]
fn past_the_depth_limit_the_innermost_frames_are_kept() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    each_way(
        |scratch| scratch.copy(&["workloads/harm"]),
        |way| {
            // The loop must outweigh the calls on any machine.
            way.scratch.sh("sed -i s/3_000_000/30_000_000/ too_deep.py");
            way.record(&format!("{} too_deep.py 100000", python.display()));
            let (lines, stacks) = (way.scratch.report(&[]), way.stacks());
            assert!(lines.percent_at("too_deep.py", 7) > 60.0 && lines.percent_in("[unknown code]") == 0.0, "{lines}");
            assert_eq!(stacks.rows()[0]["complete"], false);
            stacks.finding("truncated-stacks");
        },
    );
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
fn nothing_is_traced_and_wrappers_are_followed() {
    let Some((ruby, uv)) = on_path("/usr/bin/ruby").zip(installed("uv/bin/uv")) else { return };
    // It sleeps while scoville, unoptimised and on a busy machine, recognises the interpreter.
    let script = "import time; time.sleep(0.4)\nwhile time.thread_time() < 0.5: sum(range(9999))\nprint(open('/proc/self/status').read())";
    let wrappers = [
        "make -s".to_owned(),
        format!("{} run -q --offline --no-project --python {PYTHON} busy.py", uv.display()),
        format!("{} -e 'system \"{PYTHON} busy.py; true\"'", ruby.display()),
        format!("{PYTHON} -c 'import subprocess; subprocess.run([\"{PYTHON}\", \"busy.py\"], env={{}})'"),
    ];
    each_way(
        |scratch| scratch,
        |way| {
            way.scratch.write("busy.py", script);
            way.scratch.write("Makefile", format!("all:\n\tenv nice timeout 100 {PYTHON} busy.py\n"));
            for wrapper in &wrappers {
                assert!(way.record(wrapper).contains("TracerPid:\t0\n"), "{wrapper}");
                let mine = way.scratch.report(&["--mine"]);
                assert!(mine.sum("time_ms", |row| Report::is_at(row, "busy.py", 2)) > 350.0, "{wrapper}: {mine}");
            }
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
