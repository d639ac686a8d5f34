//! Work on a pool's threads stands under the line that launched it, and spinning is told from work.

use crate::support::{Report, Scratch, User, Way, each_way, go_on_alone, installed, on_path, output_of, undisturbed};
use serde_json::Value;

const SCIENCE: &str = "science/bin/python";
/// The steps of a workload end only between two launches, so each overshoots a little.
const ROOM: f64 = 7.0;

fn frames(row: &Value) -> &[Value] {
    row["frames"].as_array().unwrap()
}

fn is_on_a_worker(row: &Value, pool: &str) -> bool {
    Report::functions(row).iter().any(|function| function.starts_with(&format!("[{pool} pool")))
}

fn is_work(row: &Value) -> bool {
    !Report::passes(row, &["[spinning]"])
}

/// `heavy` has 75% and `light` 25% of what the two caused, and between them they have nearly all of the pool's work.
#[track_caller]
fn assert_launchers(stacks: &Report, pool: &str, [heavy, light]: [&str; 2]) {
    let under = |function: &str| stacks.sum("time_ms", |row| Report::passes(row, &[function]));
    let share = 100.0 * under(heavy) / (under(heavy) + under(light));
    assert!((share - 75.0).abs() < ROOM, "{pool}: {heavy} has {share}% in {stacks}");

    let work = |is_wanted: &dyn Fn(&Value) -> bool| {
        stacks.sum("time_ms", |row| is_on_a_worker(row, pool) && is_work(row) && is_wanted(row))
    };
    let linked = work(&|row| Report::passes(row, &[heavy]) || Report::passes(row, &[light]));
    let unknown = work(&|row| Report::functions(row)[0].ends_with("launcher unknown]"));
    assert!(linked > 200.0 && unknown < linked / 10.0, "{pool}: {linked} ms linked, {unknown} ms not, in {stacks}");
    assert_eq!(work(&|row| Report::passes(row, &["bystander"])), 0.0, "{pool}: {stacks}");

    // One frame stands for all of an interpreter's start-up or exit, and so for a handover within it.
    let is_folded =
        |row: &&Value| row["function"] == "[interpreter start-up]" || row["function"] == "[interpreter exit]";
    for row in stacks.rows().iter().filter(|row| !is_folded(row)) {
        let handover =
            Report::functions(row).iter().position(|function| function.starts_with('[') && function.contains(" pool"));
        for (depth, frame) in frames(row).iter().enumerate() {
            assert_eq!(frame["logical"], handover.is_some_and(|handover| depth <= handover), "{row}");
        }
    }
}

fn build_native(scratch: Scratch, compile: &str) -> Scratch {
    let scratch = scratch.copy(&["fixtures/pools"]);
    scratch.sh(&compile.replace("SOURCE", "-O2 -g -fno-optimize-sibling-calls -pthread native_pools.cpp -o pools"));
    scratch
}

const GNU_OPENMP: &str = "g++ -DOPENMP -fopenmp SOURCE";
const LLVM_OPENMP: &str = "clang++ -DOPENMP -fopenmp SOURCE";
const TBB: &str = "g++ -DTBB SOURCE -ltbb";

fn check_native(pool: &str, compile: &str) {
    let Some(_) = on_path("clang++") else { return };
    each_way(
        |scratch| build_native(scratch, compile),
        |way| {
            way.record("./pools");
            assert_launchers(&way.stacks(), pool, ["heavy", "light"]);
        },
    );
}

#[test]
fn gnu_openmp() {
    check_native("OpenMP", GNU_OPENMP);
}

#[test]
fn llvm_openmp() {
    check_native("OpenMP", LLVM_OPENMP);
}

#[test]
fn tbb() {
    check_native("TBB", TBB);
}

#[test]
fn openblas() {
    check_native("OpenBLAS", "g++ -DOPENBLAS SOURCE -lopenblas");
}

#[test]
fn libvips() {
    check_native("libvips", "g++ -DVIPS SOURCE $(pkg-config --cflags --libs vips)");
}

#[test]
fn rayon_in_a_program() {
    let Some(_) = on_path("cargo") else { return };
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("rayon");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pools/rayon_pool.rs");
    let manifest = format!(
        "package = {{ name = 'pool', edition = '2024' }}\nbin = [{{ name = 'pool', path = '{source}' }}]\n\
         dependencies.rayon = '1'\nprofile.release.debug = true\n[workspace]\n"
    );
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let mut cargo = std::process::Command::new(env!("CARGO"));
    output_of(cargo.args(["build", "--release", "--target-dir", "target"]).current_dir(&folder));
    let prepare = |scratch: Scratch| scratch.copy(&[folder.join("target/release/pool").to_str().unwrap()]);
    each_way(prepare, |way| {
        way.record("./pool");
        assert_launchers(&way.stacks(), "rayon", ["pool::heavy", "pool::light"]);
    });
}

#[test]
fn two_threads_that_launch_at_once_never_get_each_others_work() {
    let Some(_) = on_path("clang++") else { return };
    for (pool, compile) in [("OpenMP", GNU_OPENMP), ("OpenMP", LLVM_OPENMP), ("TBB", TBB)] {
        let scratch = build_native(Scratch::new(User::Ordinary), compile);
        scratch.sh("./scoville ./pools together");
        let stacks = scratch.report(&["--stacks"]);
        let on_workers =
            |path: &[&str]| stacks.sum("time_ms", |row| is_on_a_worker(row, pool) && Report::passes(row, path));
        let right = on_workers(&["heavy", "heavy_part"]) + on_workers(&["light", "light_part"]);
        let wrong = on_workers(&["heavy", "light_part"]) + on_workers(&["light", "heavy_part"]);
        // A thread's first launch may be under way before the thread is first sampled.
        assert!(wrong < 10.0, "{compile}: {wrong} ms under the wrong thread in {stacks}");
        if compile == GNU_OPENMP {
            assert!(right > 0.9 * on_workers(&["heavy_part"]) + 0.9 * on_workers(&["light_part"]), "{stacks}");
            assert!(!stacks.codes().contains(&"unknown-launcher"), "{stacks}");
        } else {
            let unknown = on_workers(&[&format!("[{pool} pool, launcher unknown]")]);
            assert!(unknown > right, "{compile}: {stacks}");
            stacks.finding("unknown-launcher");
        }
    }
}

fn tangled(mode: &str) -> Option<Report> {
    on_path("clang++")?;
    let scratch = Scratch::with(&["fixtures/pools"]);
    scratch.sh(&format!(
        "g++ -O2 -g -fno-optimize-sibling-calls -fopenmp tangled_pools.cpp -ltbb; ./scoville ./a.out {mode}"
    ));
    Some(scratch.report(&["--stacks"]))
}

#[test]
fn a_pool_that_a_worker_launches_stands_under_that_workers_launcher() {
    let Some(stacks) = tangled("nested") else { return };
    let under = |path: &[&str]| stacks.sum("time_ms", |row| Report::passes(row, path));
    assert!(under(&["nested", "[TBB pool, inferred]", "inner", "[OpenMP pool]", "part"]) > 20.0, "{stacks}");
    assert!(under(&["nested", "part"]) > 0.9 * under(&["part"]), "{stacks}");
}

#[test]
fn work_left_in_passing_does_not_go_to_the_pools_earlier_user() {
    let Some(stacks) = tangled("detached") else { return };
    let under = |path: &[&str]| stacks.sum("time_ms", |row| Report::passes(row, path));
    assert!(under(&["for_nobody"]) > 100.0 && under(&["main", "for_nobody"]) == 0.0, "{stacks}");
    stacks.finding("unknown-launcher");
}

#[test]
fn asking_a_pools_library_for_the_time_is_no_spinning() {
    let Some(stacks) = tangled("timed") else { return };
    assert!(stacks.percent_under(&["timed"]) > 75.0 && stacks.percent_under(&["[spinning]"]) == 0.0, "{stacks}");
}

#[test]
fn pools_under_python() {
    let Some(python) = installed(SCIENCE) else { return };
    let (scratch, libraries) = (Scratch::with(&["fixtures/pools"]), python.ancestors().nth(2).unwrap().join("lib"));
    for (pool, work, layer) in [
        ("OpenBLAS", "openblas", ""),
        ("Polars", "polars", ""),
        ("Arrow", "arrow", ""),
        ("OpenMP", "prange", "omp"),
        ("TBB", "prange", "tbb"),
        ("Numba", "prange", "workqueue"),
    ] {
        let environment = format!("LD_LIBRARY_PATH={} NUMBA_THREADING_LAYER={layer}", libraries.display());
        scratch.sh(&format!("{environment} ./scoville {} python_pools.py {work}", python.display()));
        let stacks = scratch.report(&["--stacks"]);
        assert_launchers(&stacks, pool, ["heavy", "light"]);
        assert!(!stacks.codes().contains(&"truncated-stacks"), "{pool}: {stacks}");
    }
}

#[test]
fn cythons_prange() {
    let Some(python) = installed("cython-3/bin/python") else { return };
    let (scratch, python) = (Scratch::with(&["fixtures/pools"]), python.display());
    scratch.sh(&format!(
        "CFLAGS='-O2 -g -fopenmp' LDFLAGS=-fopenmp {python} -m Cython.Build.Cythonize -i prange_pool.pyx
         ./scoville {python} -c 'import prange_pool; prange_pool.heavy(); prange_pool.light()'"
    ));
    assert_launchers(&scratch.report(&["--stacks"]), "OpenMP", ["heavy", "light"]);
    let (mine, body) = (scratch.report(&["--mine"]), scratch.marked_line("prange_pool.pyx", "BODY"));
    let of_body = |field| mine.sum(field, |row| Report::is_at(row, "prange_pool.pyx", body));
    assert!((0.3..0.7).contains(&(of_body("on_other_threads_ms") / of_body("time_ms"))), "{mine}");
}

fn check_polars(way: &Way, python: &str) {
    let (scratch, file) = (way.scratch, "measured.py");
    // The loop ends only between two queries, so it tells how long it took.
    scratch.sh("sed 's/^end = cpu() + 0.5/print(1e3 * (cpu() - end + 1.5)); &/' polars_workers.py > measured.py");
    let true_ms: f64 = way.record(&format!("{python} {file}")).lines().next().unwrap().parse().unwrap();
    let mine = scratch.report(&["--mine"]);
    let at = |mark, field| mine.sum(field, |row| Report::is_at(row, file, scratch.marked_line(file, mark)));
    let (query, plain) = (at("HOT75", "time_ms"), at("PY25", "time_ms"));
    assert!((query / true_ms - 1.0).abs() < 0.1 && (plain / 500.0 - 1.0).abs() < 0.1, "{mine}");
    assert!(
        at("HOT75", "on_other_threads_ms") > 0.9 * query && at("PY25", "on_other_threads_ms") < 0.1 * plain,
        "{mine}"
    );
    mine.finding("inferred-launcher");

    // These keep the physical truth.
    let focused = |more: &[&str]| scratch.report(&[&["--focus", "collect"], more].concat()).total("time_ms");
    assert!(focused(&[]) > 0.9 * query && focused(&["--raw"]) < 0.1 * query);
    assert!(
        scratch.report(&["--stacks", "--raw"]).rows().iter().flat_map(frames).all(|frame| frame["logical"] == false)
    );
    assert!(scratch.report(&["--threads"]).sum("time_ms", |row| row["tid"] != row["pid"]) > 0.9 * query);

    let folded = scratch.sh("./scoville export --format folded -o out.folded > /dev/null; cat out.folded");
    assert!(folded.lines().any(|line| line.contains("<module>") && line.contains("[Polars pool, inferred]")));
}

#[test]
fn a_query_outranks_a_cheaper_loop() {
    let Some(python) = installed(SCIENCE) else { return };
    go_on_alone();
    each_way(|scratch| scratch.copy(&["workloads/threads"]), |way| check_polars(way, python.to_str().unwrap()));
}

#[test]
fn each_step_of_a_pipeline_has_the_cpu_time_that_it_caused() {
    let Some(python) = installed(SCIENCE) else { return };
    let scratch = Scratch::with(&["fixtures/pools"]);
    undisturbed(|| {
        scratch.sh(&format!("./scoville {} science_steps.py", python.display()));
        let (mine, steps) = (scratch.report(&["--mine"]), Report::parse(scratch.read("steps.json").as_bytes()).0);
        assert_eq!(steps.as_object().unwrap().len(), 5);
        for (mark, true_ms) in steps.as_object().unwrap() {
            let line = scratch.marked_line("science_steps.py", &format!("# {mark}"));
            let found_ms = mine.sum("time_ms", |row| Report::is_at(row, "science_steps.py", line));
            assert!((found_ms / true_ms.as_f64().unwrap() - 1.0).abs() < 0.1, "{mark} took {true_ms} ms in {mine}");
        }
    });
}

#[test]
fn spinning_at_a_barrier_is_waiting() {
    let Some(_) = on_path("clang") else { return };
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::with(&["workloads/threads"]);
        // LLVM's workers would give their core to any other test that wants it.
        let environment = "OMP_WAIT_POLICY=active KMP_USE_YIELD=0";
        scratch.sh(&format!("{compiler} -O2 -g -fopenmp omp_spin.c; {environment} ./scoville ./a.out"));
        let (phases, mine) = (scratch.report(&["--phases"]), scratch.report(&["--mine"]));
        let spun_ms = phases.sum("time_ms", |row| row["phase"] == "spinning");
        let work_ms = phases.total("time_ms") - spun_ms;
        assert!((360.0..480.0).contains(&work_ms) && spun_ms > 100.0, "{compiler}: {phases}");
        assert!(phases.finding("spin-waiting")["fix"].as_str().unwrap().contains("OMP_WAIT_POLICY=passive"));

        let at = |mark| {
            let line = scratch.marked_line("omp_spin.c", mark);
            mine.rows()
                .iter()
                .find(|row| Report::is_at(row, "omp_spin.c", line))
                .unwrap_or_else(|| panic!("no {mark} in {mine}"))
        };
        assert!(at("HOT")["wait"].is_null() && at("#pragma")["wait"] == "spinning", "{compiler}: {mine}");

        let timeline = Report::parse(scratch.sh("./scoville timeline --json -n 0").as_bytes());
        let worker = &timeline.0["threads"][1];
        assert!(worker["wait_percent"].as_f64().unwrap() > 5.0 * worker["work_percent"].as_f64().unwrap(), "{worker}");
    }
}

#[test]
fn a_rank_spins_while_it_waits_for_another() {
    let (Some(_), Some(_)) = (on_path("mpirun"), on_path("mpicc")) else { return };
    let scratch = Scratch::with(&["fixtures/pools"]);
    scratch.sh("mpicc -O2 -g mpi_spin.c -o ranks
        mpirun --oversubscribe --bind-to none -n 2 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 0 \\
            ./scoville -o 'run.%r.scov' ./ranks");
    let spun = |report: &Report| report.sum("percent", |row| row["phase"] == "spinning");
    let [working, waiting] = ["run.0.scov", "run.1.scov"].map(|file| scratch.report(&["--phases", file]));
    assert!(spun(&working) < 10.0 && spun(&waiting) > 75.0, "{working}{waiting}");
    assert!(waiting.finding("spin-waiting")["message"].as_str().unwrap().contains("MPI"));
}

#[test]
fn idle_workers_fold_into_one_row_and_a_wait_is_named_for_its_purpose() {
    let Some(python) = installed(SCIENCE) else { return };
    let scratch = Scratch::with(&["fixtures/pools"]);
    let script = "import polars, time; polars.Series(range(100_000)).sort(); time.sleep(1)";
    scratch.sh(&format!("POLARS_MAX_THREADS=8 ./scoville --waits {} -c '{script}'", python.display()));
    for view in ["--lines", "--mine", "--procedures"] {
        let waits = scratch.report(&["--measure", "wait", view]);
        assert!(
            waits.rows()[0]["function"] == "[Polars pool, idle]" && waits.rows()[0]["time_ms"].as_f64() > Some(7500.0),
            "{waits}"
        );
    }

    let scratch = build_native(scratch, "g++ -DVIPS SOURCE $(pkg-config --cflags --libs vips)");
    scratch.sh("./scoville --waits ./pools");
    let waits = scratch.report(&["--measure", "wait", "--focus", "heavy", "--thread", "pools"]);
    assert!(waits.rows()[0]["function"].as_str().unwrap().starts_with("vips_semaphore_down"), "{waits}");
}
