//! Cython: .pyx lines through the generated C, and clean names without it.

use crate::support::{Report, Scratch, assert_near, installed, undisturbed};

/// A scratch folder with the workload built by a script, and the start of a command that records it.
fn built(environment: &str, script: &str) -> Option<(Scratch, String)> {
    let bin = installed(&format!("{environment}/bin"))?;
    let scratch = Scratch::with(&["workloads/cython"]);
    let path = format!(
        "export PATH={}:$PATH PYTHONPATH=site:src OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1;",
        bin.display()
    );
    scratch.sh(&format!("{path} {script}"));
    Some((scratch, format!("{path} ./scoville python")))
}

fn with_setuptools(environment: &str, language: &str, options: &str) -> Option<(Scratch, String)> {
    let flags = "extra_compile_args=['-O1', '-g', '-fopenmp'], extra_link_args=['-fopenmp']";
    let extension = format!("Extension('hotcy._kernels', ['src/hotcy/_kernels.pyx'], language='{language}', {flags})");
    let setup = format!(
        "from setuptools import *; from Cython.Build import cythonize; setup(package_dir={{'': 'src'}}, ext_modules=cythonize([{extension}], include_path=['src'], {options}))"
    );
    built(environment, &format!("rm pyproject.toml; python -c \"{setup}\" build_ext --inplace"))
}

const SHORT_SPLIT: &str = "-c 'import driver; driver.hot(0.8)'";

#[track_caller]
fn assert_split(scratch: &Scratch, record: &str) {
    scratch.sh(&format!("{record} {SHORT_SPLIT}"));
    let lines = scratch.report(&["--focus", "split"]);
    for (mark, share) in [("HOT75", 75.0), ("HOT25", 25.0)] {
        assert_near(
            lines.percent_at("src/hotcy/_kernels.pyx", scratch.marked_line("src/hotcy/_kernels.pyx", mark)),
            share,
            &lines,
        );
    }
    assert!(
        lines.rows()[0]["language"] == "cython" && lines.rows()[0]["source"].as_str().unwrap().ends_with("# HOT75"),
        "{lines}"
    );
}

#[track_caller]
fn assert_clean_names(scratch: &Scratch, record: &str) {
    scratch.sh(&format!("{record} driver.py all"));
    let stacks = scratch.report(&["--stacks"]);
    let written = |row: &serde_json::Value| {
        let frames = row["frames"].as_array().unwrap().iter().filter(|frame| frame["language"] == "cython");
        frames.map(|frame| frame["function"].as_str().unwrap()).collect::<Vec<_>>().join(" > ")
    };
    for calls in [
        "smooth > damp",
        "smooth > halve",
        "smooth > from_pxi",
        "psum > psum > from_pxi",
        "boxed",
        "gen > from_pxi",
        "Acc.add > from_pxi",
    ] {
        assert!(stacks.sum("percent", |row| written(row) == calls) > 1.0, "{calls} in {stacks}");
    }
    assert!(
        !stacks
            .rows()
            .iter()
            .flat_map(Report::functions)
            .any(|name| name.starts_with("__pyx_p") && !name.contains("pymod")),
        "{stacks}"
    );
    let lines = scratch.report(&[]);
    assert!(
        lines.percent_at("_kernels.pyx", 50) > 3.0
            && lines.percent_at("_extra.pxi", 3) + lines.percent_at("_extra.pxi", 4) > 20.0,
        "{lines}"
    );
}

#[test]
fn a_meson_build_gives_lines_and_then_says_what_has_gone() {
    undisturbed(|| {
        let install =
            "pip install -q --no-build-isolation --no-deps --target site -Cbuild-dir=build -Csetup-args=-Ddebug=true .";
        let Some((scratch, record)) = built("cython-3", install) else { return };
        assert_split(&scratch, &record);
        assert_clean_names(&scratch, &record);

        scratch.sh("sed -i '1i # one more line' src/hotcy/_kernels.pyx");
        let spoiled = [
            ("true", "stale-source", true),
            ("sed -i '2i\\\\' build/*.p/_kernels.pyx.c", "stale-source", false),
            ("rm -r build", "generated-source-missing", false),
            ("strip -g site/hotcy/*.so", "no-debug-info", false),
            ("strip site/hotcy/*.so", "no-symbols", false),
        ];
        for (spoil, code, has_lines) in spoiled {
            scratch.sh(&format!("{spoil}; {record} -c 'import driver; driver.hot(0.3)'"));
            let lines = scratch.report(&[]);
            lines.finding(code);
            assert!(
                lines.rows()[0]["function"] == "split" && lines.rows()[0]["line"].is_null() != has_lines,
                "{spoil}: {lines}"
            );
        }
    });
}

#[test]
fn cython_0_29_gives_the_same() {
    undisturbed(|| {
        let Some((scratch, record)) = with_setuptools("cython-0.29", "c", "") else { return };
        assert_split(&scratch, &record);
        assert_clean_names(&scratch, &record);
    });
}

#[test]
fn cpp_output_gives_the_same() {
    undisturbed(|| {
        let Some((scratch, record)) = with_setuptools("cython-3.0", "c++", "") else { return };
        assert!(scratch.path("src/hotcy/_kernels.cpp").exists());
        assert_split(&scratch, &record);
        assert_clean_names(&scratch, &record);
    });
}

#[test]
fn the_summary_points_at_a_line_that_talks_to_python() {
    let Some((scratch, record)) = with_setuptools("cython-3.0", "c", "") else { return };
    let said = scratch.sh(&format!("{record} -c 'import driver; driver.k.boxed(8_000_000)'")).replace("\n  ", " ");
    let line = scratch.marked_line("src/hotcy/_kernels.pyx", "str(i)");
    assert!(said.contains(&format!("_kernels.pyx:{line}: python-calls (")), "{said}");
    let said = scratch.sh(&format!("{record} {SHORT_SPLIT}"));
    assert!(!said.contains("python-calls"), "{said}");
}

#[test]
fn line_directives_give_the_same_lines() {
    undisturbed(|| {
        let Some((scratch, record)) = with_setuptools("cython-3.0", "c", "emit_linenums=True") else { return };
        assert_split(&scratch, &record);
    });
}

#[test]
fn a_published_wheel_shows_decoded_names_under_python_frames() {
    let Some((scratch, record)) = built("cython-3", "true") else { return };
    scratch.write("peaks.py", "import numpy\nfrom skimage.morphology import local_maxima\nimage = numpy.random.default_rng(1).random((2000, 2000))\nfor _ in range(6): local_maxima(image)\n");
    scratch.sh(&format!("{record} peaks.py"));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["<module>", "local_maxima", "_local_maxima"]) > 15.0, "{stacks}");
    let findings = stacks.0["findings"].as_array().unwrap();
    assert!(
        findings.iter().any(|finding| finding["fix"]
            .as_str()
            .is_some_and(|fix| fix.contains("build it from its source with `-g`"))),
        "{stacks}"
    );
}
