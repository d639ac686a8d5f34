//! The Python package: a block, a notebook's cell and pytest.

use crate::support::{
    Report, Scratch, assert_near, assert_threads_of_a_block, each_way, installed, on_path, output_of, undisturbed,
};
use serde_json::Value;
use std::process::Command;

pub const PATHS: &str = "export PYTHONPATH=$PWD/site PATH=$PWD:$PATH;";
const PYTEST: &str = "-m pytest -q -p scoville.pytest_plugin -p no:cacheprovider";

pub fn with_package(scratch: Scratch) -> Scratch {
    let repository = env!("CARGO_MANIFEST_DIR");
    output_of(Command::new("cp").args(["-R", &format!("{repository}/python")]).arg(scratch.path("site")));
    scratch.copy(&["fixtures/inside"])
}

fn assert_blocks(scratch: &Scratch, start: &str) {
    assert_eq!(scratch.sh(&format!("{PATHS} {start} -W ignore blocks.py")), "ok\n");
    assert_threads_of_a_block(scratch, ["heavy", "light"]);
}

#[test]
fn a_block_is_recorded_for_any_user_and_leaves_nothing_behind() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    each_way(with_package, |way| assert_blocks(way.scratch, &format!("{} {}", way.before, python.display())));
}

#[test]
fn a_block_is_recorded_in_the_oldest_and_the_newest_pythons() {
    for python in ["3.9", "3.14t"].into_iter().filter_map(|version| installed(&format!("python-{version}/bin/python")))
    {
        undisturbed(|| assert_blocks(&with_package(Scratch::with(&[])), &python.display().to_string()));
    }
}

#[test]
fn what_keeps_a_block_from_being_recorded_is_one_clear_error() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    let scratch = with_package(Scratch::with(&[]));
    scratch.write(
        "try.py",
        "import scoville\ntry:\n    with scoville.profile('p.scov'): pass\nexcept scoville.Error as e: print(e)\n",
    );
    scratch.sh("mkdir old; printf '#!/bin/sh\\necho scoville 0.0.1' >old/scoville; chmod +x old/scoville");
    let said = |start: &str| scratch.sh(&format!("{PATHS} {start} {} try.py 2>/dev/null", python.display()));
    assert!(said("PATH=/usr/bin").contains("nor on PATH; reinstall"));
    assert!(said("PATH=$PWD/old").contains("says `scoville 0.0.1`"));
    assert!(said("./scoville").contains("runs under scoville already"));
    let version = scratch.sh(&format!("{PATHS} {} -m scoville --version", python.display()));
    assert_eq!(version, format!("scoville {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_notebooks_cell_has_its_lines_its_result_and_its_report() {
    let Some(bin) = installed("notebook/bin") else { return };
    undisturbed(|| {
        let scratch = with_package(Scratch::with(&[]));
        let cells = scratch.sh(&format!("{PATHS} PATH={}:$PATH python notebook.py 2>/dev/null", bin.display()));
        let cells: Vec<Value> = serde_json::from_str(&cells).unwrap();
        let output = |cell: usize, kind: &str| {
            let outputs = cells[cell - 1].as_array().unwrap();
            outputs
                .iter()
                .find(|output| output["output_type"] == kind)
                .unwrap_or_else(|| panic!("{:.3000}", cells[cell - 1].to_string()))
        };
        let mine = scratch.report(&["cell.scov", "--mine"]);
        let [heavy, light] = [("In [2]", 4), ("In [3]", 5)].map(|(cell, line)| mine.percent_at(cell, line));
        assert!(heavy + light > 90.0, "{mine}");
        assert_near(100.0 * heavy / (heavy + light), 75.0, &mine);
        let summary = output(3, "stream")["text"].as_str().unwrap();
        assert!(
            summary.contains("In [2]:4  heavy  sum(range(20000))  # HOT75") && summary.contains("In [3]:5"),
            "{summary}"
        );
        assert_eq!(output(3, "execute_result")["data"]["text/plain"], "42");
        assert_eq!(output(4, "execute_result")["data"]["text/plain"], "(6, 42)");

        let frame = output(3, "display_data")["data"]["text/html"].as_str().unwrap();
        assert!(frame.len() < 1_000_000);
        scratch.write("frame.html", format!("<body data-ready>{frame}"));
        crate::support::readers::read_with("report.cjs", &scratch, &["framed", "frame.html"]);

        let compiled = scratch.report(&["compiled.scov", "--mine"]);
        let top = &compiled.rows()[0];
        assert!(Report::is_at(top, "In [5]", 4) && top["source"].as_str().unwrap().ends_with("COMPILED"), "{compiled}");
        assert_eq!(output(7, "error")["ename"], "ZeroDivisionError");
        assert!(scratch.report(&["raised.scov", "--stacks"]).percent_through("In [7]", 3) > 50.0);
        let causes = scratch.sh("./scoville explain slept.scov");
        assert!(causes.contains("In [9]:2: waiting") && !causes.contains("event-loop"), "{causes}");
        let refusal = cells[7].to_string();
        assert!(
            refusal.contains("--no-such-option")
                && refusal.contains("scoville help run")
                && !refusal.contains("ran\\n"),
            "{refusal}"
        );
    });
}

#[test]
fn the_magic_works_in_a_terminal() {
    let Some(ipython) = installed("notebook/bin/ipython") else { return };
    let scratch = with_package(Scratch::with(&[]));
    scratch.write("typed", "%load_ext scoville\nfrom time import process_time as now\n%%scoville --mine\nfor end in [now() + 0.2]: last = any(now() > end for _ in iter(int, 1)) * 2999999\n\n\nlast\n");
    let said =
        scratch.sh(&format!("{PATHS} {} --simple-prompt --colors=nocolor --no-banner <typed", ipython.display()));
    assert!(said.contains("In [3]:2  <module>  for end in") && said.contains(": 2999999"), "{said}");
    assert!(!said.contains("scoville report>"), "{said}");
}

#[test]
fn pytest_lists_the_costliest_tests_and_fails_a_greedy_one() {
    let Some(python) = installed("notebook/bin/python") else { return };
    let scratch = with_package(Scratch::with(&[]));
    let line = |mark| format!("test_costs.py:{}", scratch.marked_line("test_costs.py", mark));
    for options in ["", "--scoville tests.scov", "--scoville tests.scov -n 2"] {
        let said = scratch.sh(&format!("{PATHS} ! {} {PYTEST} test_costs.py {options}", python.display()));
        assert!(said.contains("2 failed, 4 passed") && said.contains("give the marker one size"), "{said}");
        assert!(said.contains(&format!("60.0 MiB  {}", line("HOLDING"))), "{said}");
        let Some((_, listed)) = said.split_once("costliest tests") else {
            assert!(options.is_empty() && !scratch.path("tests.scov").exists(), "{said}");
            continue;
        };
        let listed: Vec<&str> = listed.lines().skip(1).collect();
        assert!(listed[0].ends_with("test_costs.py::test_burn[0.6]") && listed[1].contains(&line("BURNING")), "{said}");
        assert!(listed[2].ends_with("::test_child") && listed[3].contains(&line("BURNING")), "{said}");
        let one = scratch.report(&["tests.scov", "--span", "test_costs.py::test_burn[0.2]"]);
        assert!((160.0..240.0).contains(&one.total("time_ms")), "{one}");
        let mine = scratch.report(&["tests.scov", "--mine"]);
        assert_eq!(mine.percent_at("test_costs.py", scratch.marked_line("test_costs.py", "COLLECTING")), 0.0, "{mine}");
    }
}

#[test]
fn max_heap_passes_no_test_whose_memory_it_could_not_count() {
    let Some(python) = installed("notebook/bin/python") else { return };
    let scratch = with_package(Scratch::with(&[]));
    let said = scratch.sh(&format!("{PATHS} ! {} {PYTEST} test_uncounted.py", python.display()));
    assert!(said.contains("3 failed, 1 passed") && !said.contains("::test_counted"), "{said}");
    assert!(said.matches("\nmax_heap cannot be checked").count() == 3, "{said}");
}

#[test]
fn a_profile_outside_the_project_does_not_cost_it_its_settings() {
    let Some(python) = installed("notebook/bin/python") else { return };
    let scratch = with_package(Scratch::with(&[]));
    scratch
        .sh("mkdir project elsewhere; printf 'def test_a(): pass\\ndef test_b(): assert False\\n' >project/test_it.py");
    scratch.write("project/pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k test_a'\n");
    for _ in ["new", "there already"] {
        let run = format!("{PATHS} {} {PYTEST} --scoville $OLDPWD/elsewhere/tests.scov", python.display());
        let said = scratch.sh(&format!("export PATH=$PWD:$PATH; cd project; {}", run.replace("$PWD", "$OLDPWD")));
        assert!(said.contains("1 passed, 1 deselected") && scratch.path("elsewhere/tests.scov").exists(), "{said}");
    }
}
