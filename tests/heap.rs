//! `--heap`: exact totals, the right lines, and no harm to the program.

mod support;

use support::*;

const MIB: f64 = 1_048_576.0;

fn bytes_at(scratch: &Scratch, report: &Report, file: &str, mark: &str) -> f64 {
    let line = scratch.marked_line(file, mark);
    report.sum("bytes", |row| Report::is_at(row, file, line))
}

#[track_caller]
fn assert_mib(scratch: &Scratch, measure: &str, expected: &[(&str, f64)]) {
    let report = scratch.report(&["--measure", measure]);
    for (mark, mib) in expected {
        assert_eq!(bytes_at(scratch, &report, "allocators.c", mark), mib * MIB, "{mark} in {report}");
    }
}

fn allocators(mode: &str) -> Scratch {
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", "");
    scratch.sh(&format!("./scoville --heap ./allocators {mode}"));
    scratch
}

#[test]
fn the_peak_and_the_leak_are_on_their_lines() {
    for user in users() {
        let scratch = Scratch::native(user, &["heap"]);
        for sampler in ["auto", "pause"] {
            scratch.sh(&format!("./scoville --heap --sampler {sampler} bin/heap"));
            for (measure, mark, bytes) in [("peak", "PEAK64", 64.0 * MIB), ("leak", "LEAK3", 3.0 * MIB)] {
                let report = scratch.report(&["--measure", measure]);
                assert_eq!((report.total("bytes"), bytes_at(&scratch, &report, "heap.c", mark)), (bytes, bytes));
            }
            let stacks = scratch.report(&["--measure", "alloc", "--stacks"]);
            assert_eq!(stacks.total("bytes"), 67.0 * MIB);
            assert!(stacks.percent_under(&["main"]) > 99.9, "{stacks}");
        }
    }
}

#[test]
fn stacks_are_whole_where_perf_events_are_denied() {
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", "").fixture("deny", "");
    scratch.sh("./deny perf ./scoville --heap ./allocators processes");
    assert_mib(&scratch, "leak", &[("PARENT8", 8.0), ("CHILD9", 9.0), ("CALLOC2", 2.0)]);
}

#[test]
fn sampled_stacks_add_up_to_the_exact_total_and_say_so() {
    let scratch = Scratch::native(User::Ordinary, &["heap"]);
    scratch.sh("./scoville --heap bin/heap churn");
    let report = scratch.report(&["--measure", "alloc"]);
    assert_eq!(bytes_at(&scratch, &report, "heap.c", "CHURN"), 1_440_000_000.0, "{report}");
    report.finding("heap-sampled");
    assert_eq!(scratch.report(&["--measure", "leak"]).total("bytes"), 0.0);
    assert_eq!(scratch.report(&["--measure", "peak"]).total("bytes"), 128.0);
}

#[test]
fn the_whole_malloc_family_is_counted() {
    let scratch = allocators("family");
    let kept = [("CALLOC2", 2.0), ("REALLOC3", 3.0), ("ALIGNED4", 4.0), ("POSIX5", 5.0), ("MEMALIGN6", 6.0)];
    assert_mib(&scratch, "leak", &kept);
    assert_mib(&scratch, "alloc", &[("REALLOC3", 4.0)]);
    assert_eq!(scratch.report(&["--measure", "leak"]).total("bytes"), 20.0 * MIB);
}

#[test]
fn mappings_can_be_cut_replaced_and_moved() {
    let scratch = allocators("mappings");
    assert_mib(&scratch, "leak", &[("HOLED5", 5.0), ("GROWN7", 7.0)]);
    assert_eq!(scratch.report(&["--measure", "peak"]).total("bytes"), 12.0 * MIB);
}

#[test]
fn a_block_may_be_freed_by_another_thread() {
    let scratch = allocators("threads");
    assert_mib(&scratch, "leak", &[("WORKER4", 4.0)]);
    assert!(bytes_at(&scratch, &scratch.report(&["--measure", "leak"]), "allocators.c", "GIVEN") == 0.0);
    let small = bytes_at(&scratch, &scratch.report(&["--measure", "alloc"]), "allocators.c", "SMALL");
    assert!((small / 40e6 - 1.0).abs() < 0.02, "{small}");
}

#[test]
fn fork_and_exec_each_begin_an_account() {
    let scratch = allocators("processes");
    assert_mib(&scratch, "leak", &[("PARENT8", 8.0), ("CHILD9", 9.0), ("CALLOC2", 2.0)]);
    scratch.report(&["--measure", "peak"]).finding("heap-peaks-added");
}

#[test]
fn where_it_cannot_count_it_says_so() {
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", "-static");
    let says = |reason: &str| {
        let report = scratch.report(&[]);
        assert!(report.finding("heap-unavailable")["message"].as_str().unwrap().contains(reason), "{report}");
    };
    scratch.sh("./scoville --heap ./allocators family");
    says("nothing in allocators");

    scratch.write(
        "own.c",
        "void *__libc_malloc(unsigned long);\nvoid *malloc(unsigned long n) { return __libc_malloc(n); }",
    );
    scratch.sh("gcc allocators.c own.c -o own && ./scoville --heap ./own mappings");
    says("own has a malloc of its own");

    let sleeper = Background::start(scratch.command("sleep").arg("60"));
    scratch.sh(&format!("./scoville attach --heap --duration 0.1 {}", sleeper.pid()));
    says("already running");
}

#[test]
fn an_allocator_in_a_shared_library_still_does_the_work() {
    let Some(jemalloc) = on_path("/usr/lib/x86_64-linux-gnu/libjemalloc.so.2") else { return };
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", &jemalloc.to_string_lossy());
    let output = scratch.sh("MALLOC_CONF=stats_print:true ./scoville --heap ./allocators threads");
    assert!(output.contains("jemalloc statistics"), "{output}");
    assert_mib(&scratch, "leak", &[("WORKER4", 4.0)]);
}

#[test]
fn the_program_and_its_later_children_outlive_scoville_unharmed() {
    for stop in ["KILL", "duration"] {
        let scratch = Scratch::new(User::Ordinary).fixture("allocators", "");
        let duration = if stop == "KILL" { "600" } else { "0.2" };
        let script = "./allocators linger 2>errors";
        let mut scoville = scratch.scoville(&["--heap", "--duration", duration, "sh", "-c", script]);
        let mut scoville = Background::start(scoville.stderr(std::process::Stdio::null()));
        wait_until("the program runs", || scratch.path("ready").exists());
        if stop == "KILL" {
            scoville.signal(stop);
        }
        scoville.exit_code();
        scratch.write("go", "");
        wait_until("the program ends", || scratch.path("done").exists());
        assert_eq!(scratch.read("errors"), "");
    }
}

#[test]
fn an_interpreter_with_threads_and_subprocesses_runs_as_usual() {
    let scratch = Scratch::new(User::Ordinary);
    let script = "import subprocess, threading, ssl; block = bytearray(50 << 20); \
        t = threading.Thread(target=subprocess.run, args=(['echo', 'hello'],)); t.start(); t.join()";
    let output = output_of(&mut scratch.scoville(&["--heap", "/usr/bin/python3", "-c", script]));
    assert_eq!(text(&output.stdout), "hello\n");
    let report = scratch.report(&["--measure", "peak", "--stacks"]);
    assert!((50.0..70.0).contains(&(report.total("bytes") / MIB)), "{report}");
    assert!(
        report.percent_under(&["Py_BytesMain"]) > 95.0 && !report.codes().contains(&"heap-unavailable"),
        "{report}"
    );
}
