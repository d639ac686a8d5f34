//! `--heap` on Python, Cython, Ruby and Julia: their objects, on the lines that made them.

use crate::support::*;

const SCIENCE: &str = "science/bin/python";

fn python(version: &str) -> Option<String> {
    installed(&format!("python-{version}/bin/python")).map(|path| path.display().to_string())
}

/// `run` is the command up to the script.
#[track_caller]
fn check_python(scratch: &Scratch, run: &str) {
    println!("{run}");
    let size: f64 = scratch.sh(&format!("{run} objects.py 2>/dev/null")).trim().parse().unwrap();
    // The list takes a little over 8 bytes for each, and is moved as it grows.
    let kept = [("KEPT", (size + 8.0) * 1e5), ("FORKED", 0.0)];
    let report = scratch.assert_bytes("--measure peak", "objects.py", &kept);
    assert!(!report.codes().contains(&"heap-incomplete") && !report.codes().contains(&"heap-unavailable"), "{report}");
    scratch.assert_bytes("--measure alloc", "objects.py", &[("CHURNED", size * 2e5), ("FORKED", 7e6)]);
}

#[test]
fn small_objects_are_counted_one_by_one_on_every_python() {
    let scratch = Scratch::with(&["fixtures/objects"]);
    let versions = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t"];
    let system = on_path("/usr/bin/python3").map(|path| path.display().to_string());
    for python in versions.into_iter().map(python).chain([system]).flatten() {
        check_python(&scratch, &format!("./scoville --heap {python}"));
    }
}

#[test]
fn they_are_counted_once_whatever_replaces_the_allocator_or_samples_the_time() {
    let (Some(plain), Some(free_threaded)) = (python("3.12"), python("3.14t")) else { return };
    let scratch = Scratch::with(&["fixtures/objects"]);
    for run in [
        format!("./scoville --heap {plain} -X dev"),
        format!("./scoville --heap {free_threaded} -X dev"),
        format!("PYTHONMALLOC=malloc ./scoville --heap {plain}"),
        format!("./scoville --heap --sampler perf {plain}"),
    ] {
        check_python(&scratch, &run);
    }
    each_way(
        |scratch| scratch.copy(&["fixtures/objects"]),
        |way| check_python(way.scratch, &format!("{} ./scoville --heap {plain}", way.before)),
    );
}

#[test]
fn tracemalloc_sees_what_it_sees_alone() {
    let Some(python) = python("3.13") else { return };
    let scratch = Scratch::new(User::Ordinary);
    let script = "import tracemalloc as t; t.start(); a = [bytes(99) for _ in range(999)]; print(t.get_traced_memory()); \
        t.stop()\nb = [bytes(199) for _ in range(99_999)] # AFTER";
    scratch.write("traced.py", script);
    let [alone, counted] =
        ["", "./scoville --heap"].map(|run| scratch.sh(&format!("{run} {python} traced.py 2>/dev/null")));
    assert_eq!(counted, alone);
    scratch.assert_bytes("--measure peak", "traced.py", &[("AFTER", 24e6)]);
}

#[test]
fn numpy_arrow_and_objects_share_the_peak_in_every_view() {
    let Some(python) = installed(SCIENCE) else { return };
    let scratch = Scratch::with(&["workloads/memory"]);
    // At its first use Arrow imports modules, which stay in memory and are no part of the answer.
    scratch.sh("sed -i '/^import ctypes/a pa.repeat(1.5, 1)' memory_lines.py");
    scratch.sh(&format!("./scoville --heap {} memory_lines.py", python.display()));
    let lines = [("HOT 200", 200e6), ("HOT 100", 100e6), ("HOT 80", 80e6), ("LEAK 40", 40e6)];
    let stacks = scratch.assert_bytes("--measure peak", "memory_lines.py", &lines);
    assert!(!stacks.codes().contains(&"heap-incomplete"), "{stacks}");
    scratch.assert_bytes("--measure leak", "memory_lines.py", &[("LEAK 40", 40e6), ("HOT 200", 0.0), ("HOT 80", 0.0)]);
    let mine = scratch.report(&["--measure", "peak", "--mine"]);
    assert_eq!([&mine.rows()[0]["function"], &mine.rows()[0]["callee"]], ["arrays", "ones"]);
    let folded = scratch.sh("./scoville export --measure peak --format folded -o - 2>/dev/null");
    let arrays = folded.lines().find(|line| line.contains("arrays")).unwrap();
    assert!(arrays.contains("<module>") && !arrays.contains("_PyEval_"), "{arrays}");
    // Cython's own frame stands between the script and Arrow.
    assert!(stacks.percent_under(&["arrow", "repeat"]) > 15.0, "{stacks}");

    scratch.sh(&format!("./scoville --heap {} arrow_reserve.py", python.display()));
    for measure in ["peak", "leak"] {
        let report = scratch.report(&["--measure", measure]);
        assert!(report.total("bytes") < 60e6, "{report}");
    }
}

#[test]
fn a_private_allocator_is_said_and_its_pool_stands_under_the_query() {
    let Some(python) = installed(SCIENCE) else { return };
    let scratch = Scratch::with(&["fixtures/objects"]);
    scratch.sh(&format!("./scoville --heap --measure touched {} frames.py", python.display()));
    let peak = scratch.report(&["--measure", "peak"]);
    assert!(peak.finding("heap-incomplete").to_string().contains("polars"), "{peak}");
    let touched = scratch.assert_bytes("--measure touched", "frames.py", &[("RANGE", 80e6)]);
    assert!(touched.bytes_at("frames.py", scratch.marked_line("frames.py", "QUERY")) > 72e6, "{touched}");
}

#[test]
fn garbage_collection_is_on_the_line_that_set_it_off() {
    let Some(python) = python("3.11") else { return };
    let scratch = Scratch::with(&["fixtures/objects"]);
    scratch.sh(&format!("./scoville {python} objects.py cycles"));
    let (all, collecting) = (scratch.report(&["--mine"]), scratch.report(&["--mine", "--phase", "gc"]));
    assert!(collecting.percent_at("objects.py", scratch.marked_line("objects.py", "COLLECTS")) > 80.0, "{collecting}");
    let phases = scratch.report(&["--phases"]);
    assert_eq!(phases.sum("samples", |row| row["phase"] == "garbage collection"), collecting.total("samples"));
    assert!(collecting.total("samples") < all.total("samples"));
    let refused = scratch.scoville(&["report", "--phase", "lunch"]).output().unwrap();
    assert!(text(&refused.stderr).contains("no phase matches `lunch`; --phases lists them"));
}

#[test]
fn an_embedder_may_put_its_own_hooks_in_front() {
    let Some(config) = on_path("/usr/bin/python3-config") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write(
        "hooked.c",
        "#include <Python.h>\n#include <sys/mman.h>\nint main(void) { PyMem_SetupDebugHooks();\n\
         mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n\
         Py_Initialize(); PyRun_SimpleString(\"print(6 * 7)\"); return Py_FinalizeEx(); }",
    );
    let flags = format!("$({} --includes --ldflags --embed)", config.display());
    assert_eq!(scratch.sh(&format!("gcc hooked.c {flags} && ./scoville --heap ./a.out 2>/dev/null")), "42\n");
}
