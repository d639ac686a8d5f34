//! Julia, Node and a JIT of our own: code that is made on the fly gets names and whole stacks.

use crate::support::{Report, Scratch, assert_near, installed, undisturbed};

pub fn every_julia() -> impl Iterator<Item = String> {
    ["1.10", "1.12"]
        .into_iter()
        .filter_map(|version| installed(&format!("julia-{version}/bin/julia")))
        .map(|path| path.display().to_string())
}

fn assert_three_to_one(scratch: &Scratch) {
    let mine = scratch.report(&["--mine"]);
    let [heavy, light] = ["HOT75", "HOT25"].map(|mark| mine.percent_at("hot.jl", scratch.marked_line("hot.jl", mark)));
    // The rest is Julia's start, and compiling.
    let running = scratch.report(&["--procedures", "--phase", "running", "--focus", "main"]).total("time_ms");
    assert!(
        (heavy + light) * mine.total("time_ms") > 95.0 * running
            && running > 900.0
            && mine.rows()[0]["function"] == "heavy"
            && mine.rows()[0]["language"] == "julia",
        "{mine}"
    );
    assert_near(100.0 * heavy / (heavy + light), 75.0, &mine);
}

#[test]
fn julia_lines_need_no_set_up() {
    undisturbed(|| {
        for julia in every_julia() {
            let scratch = Scratch::with(&["workloads/julia"]);
            let said = scratch.sh(&format!("./scoville sh -c '{julia} hot.jl 1.5; true'"));
            assert!(said.contains("set ENABLE_GDBLISTENER=1") && !scratch.path(".debug").exists(), "{said}");
            assert_three_to_one(&scratch);
            let stacks = scratch.report(&["--stacks"]);
            // Which of the loop's instructions get its samples depends on the CPU.
            let under = |operator| stacks.percent_under(&["jl_repl_entrypoint", "main", "heavy", operator]);
            let in_operators: f64 = [">>", "xor", "*", "+"].map(under).iter().sum();
            assert!(stacks.percent_in("[unnamed JIT code]") < 1.0 && in_operators > 30.0, "{stacks}");
        }
    });
}

#[test]
fn the_users_own_setting_is_kept_and_a_jitdump_serves_too() {
    undisturbed(|| {
        let Some(julia) = every_julia().next() else { return };
        let scratch = Scratch::with(&["workloads/julia"]);
        scratch.sh(&format!("ENABLE_GDBLISTENER=0 ENABLE_JITPROFILING=1 ./scoville {julia} hot.jl 1"));
        let stacks = scratch.report(&["--stacks"]);
        let [heavy, light] = ["heavy", "light"].map(|name| stacks.percent_under(&["jl_repl_entrypoint", "main", name]));
        assert_near(100.0 * heavy / (heavy + light), 75.0, &stacks);
    });
}

#[test]
fn julias_compiler_has_whole_stacks_and_phases() {
    for julia in every_julia() {
        let scratch = Scratch::with(&["workloads/julia"]);
        let started = std::time::Instant::now();
        scratch.sh(&format!("./scoville {julia} compile.jl"));
        let settled = (started.elapsed() / 3).as_secs_f64().to_string();
        let main = scratch.report(&["--threads"]).rows()[0]["tid"].to_string();
        // The first deep stacks are cut, which makes the agent take over. How many depends on the machine's load.
        let later = scratch.report(&["--stacks", "--thread", &main, "--from", &settled]);
        let samples = later.total("samples");
        assert!(samples > 300.0 && later.total("truncated") <= 0.005 * samples, "{later}");
        let stacks = scratch.report(&["--stacks", "--thread", &main]);
        let names: Vec<&str> = stacks.rows().iter().flat_map(Report::functions).collect();
        assert!(names.iter().any(|name| name.starts_with("llvm::")) && names.iter().any(|name| name.ends_with('!')));
        let mangled: Vec<_> = names
            .iter()
            .filter(|name| ["_ZN4llvm", "jfptr_", "japi1_"].iter().any(|start| name.starts_with(start)))
            .collect();
        assert!(mangled.len() * 1000 <= names.len(), "{mangled:?}");

        let phases = scratch.report(&["--phases"]);
        let share = |phase: &str| phases.sum("percent", |row| row["phase"] == phase);
        assert!(
            (phases.sum("percent", |_| true) - 100.0).abs() < 0.1
                && share("LLVM") > 25.0
                && share("inference") > 3.0
                && share("code generation") > 0.5,
            "{}",
            phases.0
        );
        assert!(phases.rows()[0]["parts"].as_array().unwrap().iter().any(|part| part["name"] == "InstCombinePass"));
    }
}

#[test]
fn julias_top_level_statements_have_their_lines_and_their_dispatch() {
    for julia in every_julia() {
        undisturbed(|| {
            let scratch = Scratch::with(&["workloads/runtimes"]);
            scratch.sh(&format!("./scoville {julia} julia_toplevel.jl"));
            let lines = ["HOT75", "HOT25"].map(|mark| scratch.marked_line("julia_toplevel.jl", mark));
            let mine = scratch.report(&["--mine"]);
            let [heavy, light] = lines.map(|line| mine.percent_at("julia_toplevel.jl", line));
            assert!(heavy + light > 60.0, "{mine}");
            assert_near(100.0 * heavy / (heavy + light), 75.0, &mine);
            let dispatch = scratch.report(&["--mine", "--phase", "dispatch"]);
            assert!(Report::is_at(&dispatch.rows()[0], "julia_toplevel.jl", lines[0]), "{dispatch}");
        });
    }
}

#[test]
fn a_macros_lines_are_not_taken_for_those_of_the_script() {
    for julia in every_julia() {
        let scratch = Scratch::with(&["fixtures/julia"]);
        scratch.sh(&format!("./scoville {julia} macros.jl"));
        let line = |mark| scratch.marked_line("macros.jl", mark);
        let stacks = scratch.report(&["--stacks", "--focus", "burn"]);
        for mark in ["TIMED", "BARE", "ASSIGNED", "INTERPRETED", "IN_BLOCK", "IN_LOOP"] {
            let time_ms = stacks.percent_through("macros.jl", line(mark)) / 100.0 * stacks.total("time_ms");
            assert!(time_ms > 150.0, "{mark}: {stacks}");
        }
        let mine = scratch.report(&["--mine"]);
        let in_script =
            || mine.rows().iter().filter(|row| row["file"].as_str().is_some_and(|it| it.ends_with("macros.jl")));
        assert!(in_script().all(|row| row["line"].as_u64() <= Some(line("COMPILED"))), "{mine}");
        assert!(!mine.codes().contains(&"stale-source"), "{mine}");
        let compiling = scratch.report(&["--mine", "--phase", "LLVM"]);
        assert!(compiling.percent_at("macros.jl", line("COMPILED")) > 30.0, "{compiling}");
        assert_eq!(in_script().filter(|row| row["line"] == line("COMPILED")).count(), 1, "{mine}");
    }
}

#[test]
fn compile_time_belongs_to_the_method_that_was_compiled() {
    for julia in every_julia() {
        let scratch = Scratch::with(&["workloads/runtimes"]);
        scratch.sh(&format!("./scoville {julia} julia_compile_owner.jl"));
        let compiled = scratch.report(&["--compiled"]);
        let big = &compiled.rows()[0];
        assert!(big["function"] == "big" && Report::is_at(big, "julia_compile_owner.jl", 4), "{compiled}");
        assert!(compiled.percent_in("small") < 1.0 && compiled.percent_in("[function unknown]") < 3.0, "{compiled}");
        for phase in ["inference", "LLVM"] {
            let part = big["parts"].as_array().unwrap().iter().find(|part| part["name"] == phase);
            assert!(part.is_some_and(|part| part["percent"].as_f64() > Some(10.0)), "{}", compiled.0);
        }
    }
}

#[test]
fn julia_tasks_and_threads_have_their_own_stacks() {
    for julia in every_julia() {
        let scratch = Scratch::with(&[]);
        scratch.write("tasks.jl", "cpu() = ccall(:clock, Clong, ())\n@noinline work() = (x = 1.0; stop = cpu() + 400_000; while cpu() < stop; for _ in 1:100_000; x = sqrt(x + 2); end; end; GC.gc(false); x)\nforeach(wait, [Threads.@spawn work() for _ in 1:4])\n");
        scratch.sh(&format!("./scoville {julia} -t 2 tasks.jl"));
        let stacks = scratch.report(&["--stacks", "--focus", "work"]);
        assert!(stacks.total("time_ms") > 300.0 && stacks.percent_under(&["start_task", "work"]) > 95.0, "{stacks}");
    }
}

#[test]
fn a_precompiled_package_has_its_lines() {
    for julia in every_julia() {
        let scratch = Scratch::with(&[]);
        scratch.sh("mkdir -p Hot/src");
        let spin = "spin(n) = (x = 1.0; for _ in 1:n; x = sqrt(x + 2); end; x)";
        scratch.write("Hot/src/Hot.jl", format!("module Hot\n@noinline {spin}\nprecompile(spin, (Int,))\nend\n"));
        scratch.sh(&format!("export JULIA_LOAD_PATH=.:; {julia} -e 'using Hot'; ./scoville {julia} -e 'using Hot; print(Hot.spin(60_000_000))'"));
        let mine = scratch.report(&["--mine"]);
        let top = &mine.rows()[0];
        assert!(Report::is_at(top, "Hot.jl", 2) && top["function"] == "spin" && top["module"] != "[jit]", "{mine}");
    }
}
