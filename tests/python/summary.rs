//! The summary that `run` prints: its size, its rows, and each reason with a program that does not earn it.

use crate::support::{Background, Report, Scratch, User, each_way, installed, text};

const SCIENCE: &str = "science/bin/python";
const PYTHON: &str = "python-3.12/bin/python";

/// What scoville prints in 80 columns. `command` holds `./scoville`.
#[track_caller]
pub fn summary(scratch: &Scratch, command: &str) -> String {
    let said = scratch.sh(&format!("export COLUMNS=80; {command} 2>&1 >/dev/null"));
    // What scoville says before the program runs is no part of the summary.
    let fits = |line: &str| line.chars().count() <= 80 || line.starts_with("scoville: ");
    assert!(said.lines().count() <= 30 && said.lines().all(fits), "{said}");
    assert!(said.contains(" wall, ") && said.contains(" cores used") && said.contains("Next:"), "{said}");
    said
}

/// With its sentences on one line each.
fn unwrapped(said: &str) -> String {
    said.replace("\n  ", " ")
}

#[track_caller]
pub fn first_row(said: &str) -> &str {
    // Other tests may take the CPU away.
    let mut rows = said.lines().skip_while(|line| !line.contains(" percent ")).filter(|row| !row.contains("[ready to"));
    rows.nth(1).unwrap_or_else(|| panic!("no row in {said}"))
}

#[track_caller]
pub fn assert_reason(said: &str, code: &str, part: &str) {
    let sentences = unwrapped(said);
    let found = sentences.lines().find(|line| line.contains(&format!("{code} (")));
    assert!(found.is_some_and(|line| line.contains('%') && line.contains(part)), "no `{code}` in {said}");
}

#[test]
fn the_demo_opens_with_its_own_hottest_line() {
    let said = Scratch::with(&[]).sh("./scoville demo");
    assert!(said.lines().count() <= 30 && said.lines().all(|line| line.chars().count() <= 100), "{said}");
    assert!(first_row(&said).contains("demo_workload.rs:") && !said.contains("/rustc/"), "{said}");
}

#[test]
fn a_pandas_job_has_its_lines_its_callees_and_its_imports() {
    let Some(python) = installed(SCIENCE) else { return };
    let scratch = Scratch::with(&[]);
    scratch.write(
        "job.py",
        "import pandas as pd\nfrom sklearn.cluster import KMeans\nrows = pd.DataFrame({'x': range(40000), 'y': 0.5})\n\
         rows.apply(lambda row: row.x * row.y, axis=1)\nKMeans(40, n_init=2).fit(rows)\n",
    );
    let said = summary(&scratch, &format!("OMP_NUM_THREADS=1 ./scoville {} job.py", python.display()));
    assert!(first_row(&said).contains("job.py:") && said.contains("peak memory"), "{said}");
    assert_reason(&said, "imports", "job.py:");
    let mine = scratch.report(&["--mine"]);
    for (line, callee) in [(1, "import pandas"), (2, "import sklearn"), (5, "KMeans.fit")] {
        assert!(mine.rows().iter().any(|row| Report::is_at(row, "job.py", line) && row["callee"] == callee), "{mine}");
    }
    let importing = scratch.report(&["--mine", "--phase", "importing"]);
    assert!(importing.percent_at("job.py", 1) + importing.percent_at("job.py", 2) > 85.0, "{importing}");
    // A stripped module's table of slots is no table of names.
    let functions = scratch.report(&["--procedures"]);
    assert!(functions.rows().iter().all(|row| row["function"].as_str().unwrap().parse::<u32>().is_err()));
    assert!(!functions.0["findings"].to_string().contains("dbgsym"), "{functions}");
}

#[test]
fn lines_that_call_one_built_in_have_a_row_each_and_their_garbage_is_a_reason() {
    let Some(python) = installed(PYTHON) else { return };
    let scratch = Scratch::with(&["workloads/answers"]);
    let said = summary(&scratch, &format!("./scoville {} builtin_rows.py", python.display()));
    assert!(first_row(&said).contains("builtin_rows.py:7") && said.contains("builtin_rows.py:10"), "{said}");

    let said = summary(&scratch, &format!("./scoville {} exit_gc_rows.py", python.display()));
    assert_reason(&said, "garbage-collection", "at the exit");
    let mine = scratch.report(&["--mine"]);
    assert!(mine.percent_in("[interpreter exit]") > 25.0 && mine.percent_in("[interpreter start-up]") > 0.0, "{mine}");
    let is_interpreters = |row: &serde_json::Value| row["module"] == "python3.12" && !row["line"].is_null();
    assert_eq!(scratch.report(&["--procedures"]).sum("total_percent", is_interpreters), 0.0);
    assert!(scratch.report(&["--lines", "--raw"]).sum("percent", is_interpreters) > 25.0);
}

#[test]
fn a_decorator_is_no_callee_and_a_plain_loop_has_no_reason() {
    for python in [PYTHON, "python-3.9/bin/python"].into_iter().filter_map(installed) {
        let scratch = Scratch::with(&["workloads/answers"]);
        let said = summary(&scratch, &format!("./scoville {} callee_names.py", python.display()));
        assert!(first_row(&said).ends_with("-> mean"), "{said}");
        assert!(!said.contains("callee_names.py:10: ") && !said.contains("threads"), "{said}");
    }
}

#[test]
fn a_line_that_holds_a_generator_has_one_row() {
    let Some(python) = installed(SCIENCE) else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("job.py", "while __import__('time').process_time() < 0.5: sum(i * i for i in range(100_000))\n");
    let said = summary(&scratch, &format!("./scoville {} job.py", python.display()));
    assert_eq!(said.matches("  job.py:1  ").count(), 1, "{said}");
    let shown: f64 = first_row(&said).split_whitespace().find_map(|word| word.strip_suffix('%')?.parse().ok()).unwrap();
    assert!(
        (shown - scratch.report(&["--mine", "--measure", "elapsed"]).percent_at("job.py", 1)).abs() < 0.1,
        "{said}"
    );
}

#[test]
fn a_modules_own_work_is_no_import() {
    let Some(python) = installed(PYTHON) else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("work.py", "import time\nwhile time.process_time() < 0.5: sum(range(9999))\n");
    let said = summary(&scratch, &format!("./scoville {} -c 'import work'", python.display()));
    assert!(first_row(&said).contains("work.py:2") && !said.contains("imports ("), "{said}");
}

#[test]
fn page_faults_are_a_reason_for_any_user() {
    each_way(
        |scratch| scratch.fixture("reasons", ""),
        |way| {
            let record = |mode| summary(way.scratch, &format!("{} ./scoville ./reasons {mode}", way.before));
            let line = way.scratch.marked_line("reasons.c", "FAULTS");
            assert_reason(&record("fresh"), "page-faults", &format!("reasons.c:{line}: "));
            assert!(!record("reused").contains("page-faults"));
        },
    );
}

#[test]
fn a_system_call_is_no_page_fault() {
    let scratch = Scratch::native(User::Ordinary, &["syscalls"]);
    let said = summary(&scratch, "./scoville bin/syscalls");
    assert_reason(&said, "kernel", "syscalls.c:");
    assert!(!said.contains("page-faults"), "{said}");
}

#[test]
fn one_thread_that_works_while_the_rest_wait_is_a_reason() {
    let scratch = Scratch::with(&[]).fixture("reasons", "");
    assert_reason(&summary(&scratch, "./scoville ./reasons alone"), "serial", "reasons.c:");
    assert!(!summary(&scratch, "./scoville ./reasons shared").contains("serial ("));
}

#[test]
fn spinning_is_a_reason_unless_the_threads_sleep() {
    let scratch = Scratch::with(&["workloads/threads"]);
    scratch.sh("gcc -O2 -g -fopenmp omp_spin.c");
    let said = summary(&scratch, "OMP_WAIT_POLICY=active ./scoville ./a.out");
    assert_reason(&said, "spinning", "OMP_WAIT_POLICY=passive");
    assert!(!summary(&scratch, "OMP_WAIT_POLICY=passive ./scoville ./a.out").contains("spinning ("));
}

#[test]
fn a_make_says_which_file_was_slow() {
    each_way(
        |scratch| scratch,
        |way| {
            let scratch = way.scratch;
            let function = |n| format!("int f{n}(int *x) {{ int s = 0; while (*x) s += *x++ * {n} % 7; return s; }}\n");
            scratch.write("slow.c", (0..300).map(function).collect::<String>());
            ["a.c", "b.c"].iter().for_each(|name| scratch.write(name, function(1)));
            let said = summary(scratch, &format!("{} ./scoville make -B CFLAGS=-O2 a.o slow.o b.o", way.before));
            assert!(first_row(&said).ends_with("cc1 … slow.c"), "{said}");
            assert!(unwrapped(&said).contains(" processes, `cc1 … slow.c`, takes "), "{said}");
            let processes = scratch.report(&["--processes"]);
            let top = &processes.rows()[0];
            assert!(top["command"].as_str().unwrap().contains(" slow.c ") && top["process"] == "cc1", "{top}");
            assert_eq!(scratch.report(&["--process", &top["pid"].to_string()]).0["total"]["time_ms"], top["time_ms"]);
        },
    );
}

#[test]
fn a_program_without_a_cpu_is_starved_and_one_that_sleeps_is_idle() {
    let scratch = Scratch::with(&["workloads/answers"]);
    scratch.sh("gcc -O2 -g starved.c; sed 's|/ 5|/ 20|' starved.c | gcc -O2 -g -xc - -o brief");
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let cpu = allowed.trim().split([',', '-']).next().unwrap();
    let rival = Background::start(scratch.command("taskset").args(["-c", cpu, "./a.out", "rival"]));
    scratch.sh(&format!("./scoville taskset -c {cpu} nice -n 12 ./brief"));
    drop(rival);
    let findings = scratch.report(&[]).0["findings"].to_string();
    assert!(findings.contains("cpu-starved") && !findings.contains("mostly-idle"), "{findings}");
    scratch.sh("./scoville sleep 1");
    let findings = scratch.report(&[]).0["findings"].to_string();
    assert!(findings.contains("mostly-idle") && !findings.contains("cpu-starved"), "{findings}");
}

#[test]
fn own_functions_are_listed_by_their_total() {
    let scratch = Scratch::native(User::Ordinary, &["libc_heavy"]);
    scratch.sh("./scoville bin/libc_heavy");
    let totals =
        |report: &Report| report.rows().iter().map(|row| row["total_percent"].as_f64().unwrap()).collect::<Vec<_>>();
    let own = scratch.report(&["--procedures", "--mine"]);
    assert!(own.rows()[0]["function"] == "main" && totals(&own).iter().rev().is_sorted(), "{own}");
    assert!(
        own.rows().iter().all(|row| row["module"] == "libc_heavy") && own.percent_in("copy_blocks") > 40.0,
        "{own}"
    );
    assert_ne!(scratch.report(&["--procedures", "--mine", "--sort", "self"]).rows()[0]["function"], "main");
    assert!(totals(&scratch.report(&["--regions", "--sort", "total"])).iter().rev().is_sorted());
    for (wrong, why) in [(["--lines", "--mine"], "cannot be used with"), (["--sort", "total"], "--procedures")] {
        let output = scratch.scoville(&["report"]).args(wrong).output().unwrap();
        assert!(output.status.code() == Some(2) && text(&output.stderr).contains(why), "{}", text(&output.stderr));
    }
}

#[test]
fn a_diff_says_when_its_profiles_were_not_sampled_alike() {
    let scratch = Scratch::with(&[]);
    scratch.sh("./scoville -o a.scov true; ./scoville -o b.scov --sampler agent true");
    assert!(scratch.sh("./scoville diff a.scov b.scov").contains("different-samplers"));
    assert!(!scratch.sh("./scoville diff a.scov a.scov").contains("different-samplers"));
}

#[test]
fn a_line_that_drains_a_libvips_pipeline_names_the_operation() {
    let scratch = Scratch::with(&[]);
    scratch.write(
        "blur.c",
        "#include <vips/vips.h>\nint main(void) {\n  VipsImage *black, *blurred; double mean;\n  \
         if (vips_init(\"\") || vips_black(&black, 3000, 3000, NULL)) return 1;\n  \
         if (vips_gaussblur(black, &blurred, 20, \"precision\", VIPS_PRECISION_FLOAT, NULL)) return 1;\n  \
         return vips_avg(blurred, &mean, NULL);\n}\n",
    );
    scratch.sh("gcc -O1 -g blur.c $(pkg-config --cflags --libs vips); ./scoville ./a.out");
    let mine = scratch.report(&["--mine"]);
    assert!(Report::is_at(&mine.rows()[0], "blur.c", 6) && mine.rows()[0]["callee"] == "vips convf", "{mine}");
}

#[test]
fn a_deep_path_is_short_and_wide_text_stays_within_the_terminal() {
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    let folder = "a rather long folder/and another one below it/源代码";
    scratch.sh(&format!("mkdir -p '{folder}'"));
    scratch.write(format!("{folder}/w.c"), "#include \"burn.h\"\nint main(void) { BURN_MS(200); } /* \x1b[2J */\n");
    scratch.sh(&format!("gcc -O2 -g -I. '{folder}/w.c'"));
    let said = scratch.sh("COLUMNS=70 CLICOLOR_FORCE=1 ./scoville ./a.out");
    assert!(said.contains("…/源代码/w.c:2") && !said.contains("\x1b[2J"), "{said}");
    assert!(said.contains("\x1b]8;;file:///") && said.contains("/a%20rather%20long%20folder/"), "{said:?}");
    assert!(!summary(&scratch, "./scoville ./a.out").contains('\x1b'));
}
