//! Your own lines under libraries that move, generate or wrap code.

use crate::support::{Report, Scratch, as_a_user, installed, on_path};
use serde_json::Value;

const FILES: &[&str] = &["fixtures/libraries", "workloads/libraries"];

#[track_caller]
fn row_at<'r>(report: &'r Report, scratch: &Scratch, file: &str, mark: &str) -> &'r Value {
    let line = scratch.marked_line(file, mark);
    let row = report.rows().iter().find(|row| Report::is_at(row, file, line));
    row.unwrap_or_else(|| panic!("no row for {mark} in {report}"))
}

#[test]
fn a_function_that_was_sent_to_a_worker_keeps_its_file_and_lines() {
    let Some(python) = installed("handover/bin/python") else { return };
    as_a_user(
        |scratch| scratch.copy(FILES),
        |way| {
            way.record(&format!("{} sender.py", python.display()));
            let mine = way.scratch.report(&["--mine"]);
            let heavy = row_at(&mine, way.scratch, "maker.py", "HEAVY");
            assert_eq!(heavy["callee"], "sum");
            // Without perf events, workers that share a core can miss their ticks.
            assert!(!way.has_perf || heavy["time_ms"].as_f64().unwrap() > 400.0, "{mine}");
            assert_eq!(row_at(&mine, way.scratch, "sender.py", "BUILD")["function"], "build");
            let is_misplaced = |row: &Value| Report::is_at(row, "sender.py", 2) || Report::is_at(row, "sender.py", 3);
            assert!(
                mine.rows().iter().filter(|row| is_misplaced(row)).all(|row| row["function"] == "<module>"),
                "{mine}"
            );
            assert!(!mine.codes().contains(&"stale-source"), "{mine}");
        },
    );
}

#[test]
fn a_script_that_another_tool_runs_by_its_relative_name_has_its_text() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    let scratch = Scratch::with(FILES);
    scratch.sh(&format!("./scoville {} -m cProfile -o /dev/null flat_script.py", python.display()));
    let mine = scratch.report(&["--mine"]);
    assert!(mine.rows()[0]["source"].as_str().is_some_and(|text| text.contains("sum(range")), "{mine}");
}

#[test]
fn callees_pass_over_wrappers_and_generated_code_has_the_name_that_it_was_made_from() {
    let Some(python) = installed("generators/bin/python") else { return };
    let scratch = Scratch::with(FILES);
    scratch.sh(&format!(
        "PATH={}:$PATH; export XDG_CACHE_HOME=$PWD
        mkdir site-packages; mv wrapping.py site-packages
        c++ -O1 -g -shared -fPIC $(pybind11-config --includes) by_pybind.cpp -o site-packages/by_pybind.so
        rm by_pybind.cpp; pythran by_pythran.py; mypyc by_mypyc.py
        PYTHONPATH=site-packages ./scoville python calls.py",
        python.parent().unwrap().display()
    ));
    let mine = scratch.report(&["--mine"]);
    for (mark, callee) in [
        ("PYTHRAN", "smooth"),
        ("MYPYC", "Counter.count_up"),
        ("PYBIND", "churn"),
        ("DECORATED", "Table.sort"),
        ("DESCRIPTOR", "Table.total"),
        ("NAMED", "plot"),
    ] {
        let row = row_at(&mine, &scratch, "calls.py", mark);
        assert!(row["callee"] == callee && row["time_ms"].as_f64().unwrap() > 240.0, "{mark} in {mine}");
    }
    assert!(!mine.0["findings"].to_string().contains("by_pythran"), "{mine}");
}

#[test]
fn pytorch_names_the_layer_and_the_operator_of_each_pass() {
    let Some(python) = installed("torch/bin/python") else { return };
    let scratch = Scratch::with(FILES);
    let said = scratch.sh(&format!("./scoville {} layers.py", python.display()));
    let (mine, true_ms) = (scratch.report(&["--mine"]), said.lines().next().unwrap().parse::<f64>().unwrap());
    let forward = &row_at(&mine, &scratch, "layers.py", "FORWARD")["callees"][0];
    assert!(forward["function"] == "Conv2d.forward" && forward["operators"][0]["operator"] == "aten::conv2d", "{mine}");
    let backward = &row_at(&mine, &scratch, "layers.py", "BACKWARD")["callees"][0]["operators"][0];
    let found_ms = backward["percent"].as_f64().unwrap() * mine.total("time_ms") / 100.0;
    assert!(backward["operator"] == "GeluBackward0" && (found_ms / true_ms - 1.0).abs() < 0.15, "{backward} {mine}");
    assert!(said.contains("-> Conv2d.forward > conv2d") && said.contains("-> grad > GeluBackward0"), "{said}");
}

#[test]
fn what_torch_compile_made_stands_on_the_function_that_it_was_made_from() {
    let Some(python) = installed("torch/bin/python") else { return };
    let scratch = Scratch::with(FILES);
    scratch.sh(&format!("TMPDIR=$PWD TORCHINDUCTOR_CACHE_DIR=$PWD/cache ./scoville {} compiled.py", python.display()));
    let mine = scratch.report(&["--mine"]);
    let wave = row_at(&mine, &scratch, "compiled.py", "WAVE");
    assert!(wave["callee"] == "[compiled graph]" && wave["time_ms"].as_f64().unwrap() > 850.0, "{mine}");
    let is_generated = |row: &&Value| row["file"].as_str().is_some_and(|file| file.contains("/cache/"));
    assert!(mine.rows().iter().filter(is_generated).all(|row| row["callee"].is_null()), "{mine}");
}

#[test]
fn pypy_is_named_though_its_time_is_in_its_jits_code() {
    let Some(pypy) = on_path("pypy3") else { return };
    let scratch = Scratch::with(&[]);
    scratch.sh(&format!(
        "./scoville {} -c 'import time\nwhile time.process_time() < 1: sum(range(20000))'",
        pypy.display()
    ));
    assert!(scratch.report(&[]).finding("unknown-runtime")["message"].as_str().unwrap().contains("PyPy"));
}
