//! One rule puts any pool's work under the line that launched it, with no list of libraries.

use crate::support::{Report, Scratch, Way, as_a_user, installed};
use serde_json::Value;

const LIBRARIES: &str = "handover/bin/python";

fn copy(scratch: Scratch) -> Scratch {
    scratch.copy(&["fixtures/handover", "workloads/handover"])
}

fn time_at(scratch: &Scratch, report: &Report, file: &str, mark: &str) -> f64 {
    let line = scratch.marked_line(file, mark);
    report.sum("time_ms", |row| Report::is_at(row, file, line))
}

#[track_caller]
fn assert_within_a_tenth(found_ms: f64, true_ms: f64, what: &str, report: &Report) {
    assert!((found_ms / true_ms - 1.0).abs() < 0.1, "{what}: {found_ms} ms for {true_ms} in {report}");
}

fn check_steps(way: &Way, python: &str, group: &str, count: usize) -> Report {
    way.record(&format!("{} steps.py {group}", installed(python).unwrap().display()));
    let (mine, steps) = (way.scratch.report(&["--mine"]), Report::parse(way.scratch.read("steps.json").as_bytes()).0);
    assert_eq!(steps.as_object().unwrap().len(), count);
    for (mark, true_ms) in steps.as_object().unwrap() {
        let found_ms = time_at(way.scratch, &mine, "steps.py", &format!("# {mark}"));
        assert_within_a_tenth(found_ms, true_ms.as_f64().unwrap(), mark, &mine);
    }
    mine
}

#[test]
fn executors_and_process_pools() {
    let Some(_) = installed(LIBRARIES) else { return };
    as_a_user(copy, |way| {
        let mine = check_steps(way, LIBRARIES, "executors", 4);
        for (mark, field) in [("# THREADS", "on_other_threads_ms"), ("# FORKED", "in_other_processes_ms")] {
            let is_its = |row: &Value| Report::is_at(row, "steps.py", way.scratch.marked_line("steps.py", mark));
            assert!(mine.sum(field, is_its) > 0.7 * mine.sum("time_ms", is_its), "{mark} in {mine}");
        }
        mine.finding("inferred-launcher");
    });
}

#[test]
fn a_pipeline_of_pandas_duckdb_dask_and_scikit_learn() {
    let Some(_) = installed(LIBRARIES) else { return };
    as_a_user(copy, |way| drop(check_steps(way, LIBRARIES, "pipeline", 6)));
}

#[test]
fn pytorchs_forward_and_backward_passes() {
    let Some(_) = installed("torch/bin/python") else { return };
    as_a_user(copy, |way| drop(check_steps(way, "torch/bin/python", "training", 2)));
}

#[test]
fn xla_compiles_for_the_line_that_called_it() {
    let Some(python) = installed(LIBRARIES) else { return };
    as_a_user(copy, |way| {
        let said = way.record(&format!("{} jax_recompile.py", python.display()));
        let true_s: f64 = said.split_once("loop: ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        let mine = way.scratch.report(&["--mine"]);
        assert_within_a_tenth(
            time_at(way.scratch, &mine, "jax_recompile.py", "f(np.ones"),
            1000.0 * true_s,
            "f",
            &mine,
        );
    });
}

#[test]
fn no_bystander_is_blamed_and_the_summary_says_what_has_no_line() {
    const FILE: &str = "bystanders.py";
    let Some(python) = installed(LIBRARIES) else { return };
    as_a_user(copy, |way| {
        let summary = way.record(&format!("{} {FILE}", python.display())).replace("\n  ", " ");
        assert!(summary.contains("under no line of yours. It is mostly work of the concurrent pool"), "{summary}");
        let (stacks, mine) = (way.stacks(), way.scratch.report(&["--mine"]));
        let under = |mark, library: &str| {
            let (line, frames) =
                (way.scratch.marked_line(FILE, mark), |row: &Value| row["frames"].as_array().unwrap().clone());
            let is_in = |frame: &Value| frame["module"].as_str().is_some_and(|module| module.starts_with(library));
            stacks.sum("time_ms", |row| {
                frames(row).iter().any(is_in) && frames(row).iter().any(|it| Report::is_at(it, FILE, line))
            })
        };
        for (mark, library) in [("# PLAIN", "libz"), ("# LATER", "libz"), ("# ZLIB", "liblzma"), ("# LZMA", "libz")] {
            assert!(under(mark, library) < 30.0, "{mark} has {} ms of {library} in {stacks}", under(mark, library));
        }
        assert!(under("# LATER", "liblzma") > 50.0 && under("# RESULT", "libz") > 200.0, "{stacks}");
        assert_within_a_tenth(under("# OWN", "libz"), under("# MAP", "libz"), "own", &stacks);
        // The worker's own line stays the innermost, and has what it allocates too.
        assert!(time_at(way.scratch, &mine, FILE, "# OWN") + 1.0 > under("# OWN", "libz"), "{mine}");
    });
}

#[test]
fn a_library_that_scoville_has_never_seen() {
    let Some(python) = installed(LIBRARIES) else { return };
    let build = |scratch: Scratch| {
        let scratch = copy(scratch);
        scratch.sh("gcc -O2 -shared -fPIC -pthread crew.c -o libcrew.so; gcc -O2 -shared -fPIC -pthread -DPULSE crew.c -o libpulse.so
            gcc -O2 -g crew_user.c -L. -lcrew -lpulse -Wl,-rpath,$PWD");
        scratch.write(
            "by_pointer.py",
            "import ctypes\ncrew = ctypes.CDLL('./libcrew.so')\ncrew.crew_start()\ncrew.crew_run(500)\n",
        );
        scratch
    };
    as_a_user(build, |way| {
        way.record("./a.out");
        let mine = way.scratch.report(&["--mine", "--own", "crew_user.c"]);
        for (mark, true_ms) in [("LONG", 600.0), ("SHORT", 300.0)] {
            assert_within_a_tenth(time_at(way.scratch, &mine, "crew_user.c", mark), true_ms, mark, &mine);
        }
        assert_eq!(way.stacks().sum("time_ms", |row| Report::passes(row, &["main", "pulse"])), 0.0);
        way.record(&format!("{} by_pointer.py", python.display()));
        let mine = way.scratch.report(&["--mine", "--own", "by_pointer.py"]);
        assert_within_a_tenth(time_at(way.scratch, &mine, "by_pointer.py", "crew_run"), 500.0, "ctypes", &mine);
    });
}

#[test]
fn gnu_openmp_with_one_launcher_has_no_unknown_one() {
    as_a_user(copy, |way| {
        way.scratch.sh(&format!(
            "gcc -O2 -g -fopenmp openmp_launcher_unknown.c
            OMP_NUM_THREADS=2 GOMP_SPINCOUNT=300000 OMP_PLACES='{{0}},{{0}}' {} ./scoville ./a.out",
            way.before
        ));
        let stacks = way.stacks();
        assert_eq!(
            stacks.sum("time_ms", |row| Report::passes(row, &["[OpenMP pool, launcher unknown]"])),
            0.0,
            "{stacks}"
        );
        assert!(stacks.percent_under(&["main", "[OpenMP pool]"]) > 30.0, "{stacks}");
    });
}

#[test]
fn the_peak_of_forked_workers_is_that_of_one_moment_and_shared_pages_count_once() {
    const MIB: f64 = 1048576.0;
    let Some(python) = installed(LIBRARIES) else { return };
    as_a_user(copy, |way| {
        let said = way.record(&format!("--heap {} fork_memory.py", python.display()));
        let headline: f64 = said.split_once("about ").unwrap().1.split_once("MiB").unwrap().0.parse().unwrap();
        // Nine interpreters have pages of their own besides the 250 MiB.
        assert!((255.0..295.0).contains(&headline), "{said}");
        let peak = way.scratch.assert_bytes(
            "--measure peak",
            "fork_memory.py",
            &[("TABLE =", 200.0 * MIB), ("scratch =", 50.0 * MIB)],
        );
        assert!(peak.total("bytes") < 265.0 * MIB, "{peak}");
        for worker in
            way.scratch.report(&["--processes"]).rows().iter().filter(|row| row["time_ms"].as_f64() < Some(100.0))
        {
            let own = way.scratch.report(&["--measure", "peak", "--process", &worker["pid"].to_string()]);
            assert!(own.total("bytes") < MIB || (50.0..52.0).contains(&(own.total("bytes") / MIB)), "{own}");
        }
        let said = way.record(&format!("--measure peak --mine {} shared_memory_peak.py", python.display()));
        let missing =
            said.split_once("heap-incomplete: ").and_then(|(_, rest)| rest.split_once("MiB of shared memory"));
        assert!(
            (299.0..=300.0).contains(&missing.unwrap().0.parse().unwrap()) && !said.contains("are exact"),
            "{said}"
        );
    });
}
