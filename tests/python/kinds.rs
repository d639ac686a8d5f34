//! Python code that is made, compiled or run in unusual ways.

use crate::suite_runtimes::runtimes::{assert_three_to_one, assert_whole, record, through};
use crate::support::*;

const SCIENCE: &str = "science/bin/python";

#[test]
fn a_sub_interpreters_frames_stand_under_the_line_that_entered_it() {
    for python in ["3.13", "3.15"].into_iter().filter_map(|version| installed(&format!("python-{version}/bin/python")))
    {
        undisturbed(|| {
            let stacks = assert_three_to_one(&record(&python, "./scoville TOOL subinterp.py"), "subinterp.py");
            assert!(stacks.percent_under(&["<module>", "<module>", "heavy"]) > 50.0, "{stacks}");
        });
    }
}

#[test]
fn under_cpythons_jit_no_line_gets_anothers_time() {
    for python in ["3.14", "3.15"].into_iter().filter_map(|version| installed(&format!("python-{version}/bin/python")))
    {
        let mine = record(&python, "PYTHON_JIT=1 ./scoville TOOL python_jit.py").report(&["--mine"]);
        assert!(mine.sum("percent", |row| row["function"] == "work" && row["line"].is_null()) > 70.0, "{mine}");
        assert!(mine.percent_at("python_jit.py", 6) < 2.0, "{mine}");
        assert_whole(&mine);
        mine.finding("jit-lines-unknown");
    }
}

#[test]
fn a_template_has_its_own_lines() {
    let Some(python) = installed(SCIENCE) else { return };
    undisturbed(|| {
        drop(assert_three_to_one(&record(&python, "./scoville TOOL jinja_lines.py"), "templates/page.html"))
    });
}

#[test]
fn a_template_that_is_loaded_by_a_relative_path_has_its_text() {
    let Some(python) = installed(SCIENCE) else { return };
    let page = "mkdir t; echo '{% for i in range(300000) %}{% endfor %}' >t/a.html";
    let render = "from jinja2 import *; import time; page = Environment(loader=FileSystemLoader('t')).get_template('a.html')\n\
        while time.process_time() < 0.5: page.render()";
    let mine = record(&python, &format!("{page}; ./scoville TOOL -c \"{render}\"")).report(&["--mine"]);
    assert!(
        mine.rows().iter().any(|row| row["source"].as_str().is_some_and(|text| text.starts_with("{% for"))),
        "{mine}"
    );
}

#[test]
fn a_script_in_a_container_has_its_own_text() {
    let Some(shell) = on_path("sh") else { return };
    let mine = record(&shell, "./scoville --sampler pause TOOL private_source.sh").report(&["--mine"]);
    assert!(mine.rows()[0]["source"].as_str().unwrap().ends_with("# HOT75"), "{}", mine.0);
}

#[test]
fn another_file_of_the_same_name_gives_no_text() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("main.py", "print('an unrelated program')\n".repeat(9));
    let spin = "while time.process_time() < 0.3: pass";
    for frozen in [format!("def work():\\n {spin}\\nwork()"), spin.to_owned()] {
        scratch.sh(&format!(
            "./scoville {} -c 'import time; exec(compile(\"{frozen}\", \"main.py\", \"exec\"))'",
            python.display()
        ));
        let mine = scratch.report(&["--mine"]);
        assert!(mine.rows()[0]["line"].is_u64() && mine.rows()[0]["source"].is_null(), "{}", mine.0);
        mine.finding("stale-source");
    }
}

#[test]
fn numba_has_names_and_with_the_option_lines_and_keeps_its_cache() {
    let Some(python) = installed(SCIENCE) else { return };
    let cached = "sed -i 's/^@numba.njit$/@numba.njit(cache=True)/' numba_lines.py";
    let scratch =
        record(&python, &format!("{cached}; ./scoville --jit-lines TOOL numba_lines.py; test ! -e __pycache__"));
    let stacks = scratch.report(&["--stacks", "--focus", "heavy"]);
    assert!(through(&scratch, &stacks, "numba_lines.py", "HOT75") > 50.0, "{stacks}");

    scratch.sh(&format!("./scoville {} numba_lines.py; test -e __pycache__", python.display()));
    let stacks = scratch.report(&["--stacks"]);
    assert_eq!(Report::functions(&stacks.rows()[0]).split_last_chunk().unwrap().1, &["main", "heavy"]);
    assert!(stacks.percent_under(&["main", "light", "[parallel loop]"]) > 4.0, "{stacks}");
    stacks.finding("jit-lines-unknown");
    let mine = scratch.report(&["--mine"]);
    assert!(mine.sum("percent", |row| row["callee"] == "[compiling]") > 5.0, "{mine}");
    assert!(
        mine.rows().iter().all(|row| !row["callee"].to_string().contains("+0x") || row["percent"].as_f64() < Some(2.0))
    );
}

#[test]
fn a_public_cython_function_has_its_own_lines() {
    let Some(python) = installed("cython-3/bin/python") else { return };
    let build = "sed -i s/500_000_000/100_000_000/ *.pyx; CFLAGS='-O2 -g' TOOL -m Cython.Build.Cythonize -i *.pyx";
    let lines = record(
        &python,
        &format!(
            "{build}; ./scoville TOOL -c 'import public_function as p, time\nwhile time.process_time() < 0.6: p.run()'"
        ),
    )
    .report(&[]);
    assert!(lines.percent_at("public_function.pyx", 6) + lines.percent_at("public_function.pyx", 7) > 70.0, "{lines}");
}
