//! Julia in the features that serve every language.

use super::package::{PATHS, with_package};
use crate::suite_core::continuous::sum;
use crate::suite_core::invisible::assert_sampled;
use crate::suite_native::doctor::doctor;
use crate::suite_python::summary::{assert_reason, first_row, summary};
use crate::suite_scripts::spans::assert_span_narrows;
use crate::support::*;

#[test]
fn a_jits_code_and_a_launchers_line_outlast_their_windows() {
    let Some(julia) = installed("julia-1.12/bin/julia") else { return };
    let scratch = Scratch::with(&[]);
    let script = "@noinline work() = (t = time(); x = 0.0; while time() - t < 1.5; x += sum(sqrt, 1:9999); end; x)\n\
                  function launch()\n    fetch(Threads.@spawn work())\nend\nlaunch()\n";
    scratch.write("spawns.jl", script);
    scratch.sh(&format!("./scoville --every 0.1 {} -t 2 spawns.jl", julia.display()));
    let stacks = sum(&scratch, &["--stacks"]);
    let under = |path: &[&str]| stacks.sum("time_ms", |row| Report::passes(row, path));
    assert!(under(&["work"]) > 300.0 && under(&["launch", "work"]) > 0.8 * under(&["work"]), "{stacks}");
}

#[test]
fn a_released_runtime_is_not_judged_by_a_library_that_it_bundles() {
    let Some(julia) = installed("julia-1.12/bin/julia") else { return };
    let report = doctor(&Scratch::with(&[]), julia.to_str().unwrap());
    assert!(!report.codes().contains(&"unoptimized"), "{}", report.0);
}

#[test]
fn julia_has_its_objects_and_keeps_its_own_profiler() {
    let scratch = Scratch::with(&["workloads/memory", "fixtures/objects"]);
    for julia in ["1.10", "1.12"].into_iter().filter_map(|version| installed(&format!("julia-{version}/bin/julia"))) {
        let julia = julia.display();
        let output = scratch.sh(&format!("./scoville --heap {julia} julia_heap.jl"));
        let printed: f64 = output.lines().find_map(|line| line.strip_suffix(" MiB")?.parse().ok()).unwrap();
        let report = scratch.assert_bytes("--measure alloc", "julia_heap.jl", &[("HOT100", printed * 1_048_576.0)]);
        assert!(!report.0["findings"].to_string().contains("exact"), "{report}");

        let [alone, counted] =
            ["", "./scoville --heap"].map(|run| scratch.sh(&format!("{run} {julia} own_profile.jl 2>errors")));
        assert!(counted == alone && alone.ends_with("true\n"), "{alone}{counted}");
        assert!(scratch.read("errors").contains("were not for the whole run"));
    }
}

#[test]
fn julia_is_slow_for_compiling_or_for_dispatch_and_its_runtime_is_optimised() {
    let Some(julia) = installed("julia-1.10/bin/julia") else { return };
    let scratch = Scratch::with(&["workloads/julia", "workloads/answers"]);
    let record = |script: &str| summary(&scratch, &format!("./scoville {} {script}", julia.display()));
    let said = record("compile.jl");
    assert!(first_row(&said).contains("compile.jl:") && first_row(&said).ends_with("-> [compiling]"), "{said}");
    assert_reason(&said, "compiling", "--compiled");

    let calls = "f(x::Int) = 1; f(x::Float64) = 2; f(x::Char) = 3; f(x::Symbol) = 4; f(x::Bool) = 5\n\
                 sum_up(xs) = (n = 0; for x in xs; n += f(x)::Int; end; n)\n\
                 main(xs) = while ccall(:clock, Clong, ()) < 1_500_000; sum_up(xs); end\n";
    scratch.write("any.jl", format!("{calls}main(repeat(Any[1, 2.0, 'c', :d, true], 9999))\n"));
    assert_reason(&record("any.jl"), "dispatch", "any.jl:2");

    let said = record("julia_unoptimized.jl");
    assert!(!said.contains("compiling (") && !said.contains("dispatch"), "{said}");
    assert!(!scratch.report(&[]).codes().contains(&"unoptimized"));
}

#[test]
fn julia_keeps_its_signals() {
    let Some(julia) = installed("julia-1.12/bin/julia") else { return };
    let tasks = "now() = ccall(:clock, Clong, ())
        work() = (GC.gc(false); stop = now() + 100_000; while now() < stop; sum(sum(ones(100)) for _ in 1:999); end; 1)
        println(sum(fetch, [Threads.@spawn work() for _ in 1:4])); run(`echo child`)";
    each_way(
        |scratch| scratch,
        |way| {
            way.scratch.write("tasks.jl", tasks);
            let printed = way.assert_same_with("--sampler agent", &format!("$RUN {} -t 2 tasks.jl", julia.display()));
            assert_eq!(printed, "4\nchild\n");
            assert_sampled(way, "work", 50.0);
        },
    );
}

#[test]
fn a_span_narrows_a_report() {
    let Some(julia) = installed("julia-1.10/bin/julia") else { return };
    let scratch = with_package(Scratch::with(&[]));
    scratch.write(
        "spans.jl",
        "using Scoville\nnow() = ccall(:clock, Clong, ())\n\
         burn() = (stop = now() + 300_000; while now() < stop; sum(rand(999)); end; \"done\")\nburn()\n\
         println(Scoville.span(burn, \"fit\"))\n",
    );
    scratch.sh(&format!("{PATHS} {} -e 'using Scoville'", julia.display()));
    assert_span_narrows(&scratch, &format!("env {PATHS} {} spans.jl", julia.display()));
}
