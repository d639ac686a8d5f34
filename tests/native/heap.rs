//! `--heap`: exact totals, the right lines, and no harm to the program.

use crate::support::*;

const MIB: f64 = 1_048_576.0;

fn bytes_at(scratch: &Scratch, report: &Report, file: &str, mark: &str) -> f64 {
    report.bytes_at(file, scratch.marked_line(file, mark))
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
    assert_eq!(report.total("bytes"), 1_440_000_000.0, "{report}");
    // No stack stands for the bytes after the last one, which are at most two intervals.
    assert!(bytes_at(&scratch, &report, "heap.c", "CHURN") >= 1_440_000_000.0 - MIB / 2.0, "{report}");
    assert!(report.finding("heap-sampled")["message"].as_str().unwrap().contains("exact"));
    // Over 8,000 stacks were sampled, from 20 million blocks.
    assert!(scratch.path("profile.scov").metadata().unwrap().len() < 30_000);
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
fn mappings_count_as_far_as_they_are_touched_and_can_be_cut_replaced_and_moved() {
    let scratch = allocators("mappings");
    assert_mib(&scratch, "leak", &[("HOLED5", 5.0), ("GROWN7", 7.0), ("RESERVED2", 2.0), ("BRIEF3", 0.0)]);
    assert_mib(&scratch, "peak", &[("BRIEF3", 3.0)]);
    assert_eq!(scratch.report(&["--measure", "peak"]).total("bytes"), 17.0 * MIB);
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
    // The child's first program ends before its second reaches its peak.
    assert_mib(&scratch, "peak", &[("PARENT8", 8.0), ("CHILD9", 0.0), ("CALLOC2", 2.0)]);
}

#[test]
fn the_curve_agrees_with_the_peak_of_every_range() {
    let scratch = Scratch::with(&["workloads/handover/heap_curve.c"]);
    scratch.sh("sed -i 's/sleep(1)/usleep(300000)/' heap_curve.c; gcc -O1 -g heap_curve.c; ./scoville --heap ./a.out");
    scratch.sh("./scoville timeline --svg curve.svg");
    let picture = scratch.read("curve.svg");
    // After its key, the path moves right and up or down in turn.
    let path = picture.split_once("class=\"curve\"").unwrap().1.rsplit_once("class=\"curve\"").unwrap().0;
    let steps = path.split_once("\"/>").unwrap().0.rsplit_once('M').unwrap().1.split('h').skip(1);
    let (mut height, mut plateaus) = (0.0, Vec::new());
    for (width, fall) in steps.map(|step| step.split_once('v').unwrap_or((step, "0"))) {
        plateaus.extend((width.parse::<f64>().unwrap() > 100.0).then_some(height));
        height -= fall.parse::<f64>().unwrap();
    }
    let in_mib: Vec<f64> = plateaus.iter().map(|height| (8.0 * height / plateaus[2]).round() * 10.0).collect();
    assert_eq!(in_mib, [20.0, 0.0, 80.0, 0.0, 40.0, 0.0], "{path}");
    let end_s = Report::parse(scratch.sh("./scoville timeline --json").as_bytes()).0["total_s"].as_f64().unwrap();
    for (sixth, mib) in in_mib.iter().enumerate() {
        let [from, to] = [0.45, 0.55].map(|part| (end_s * (sixth as f64 + part) / 6.0).to_string());
        assert_eq!(scratch.report(&["--measure", "peak", "--from", &from, "--to", &to]).total("bytes"), mib * MIB);
    }
}

#[test]
fn where_it_cannot_count_it_says_so() {
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", "-static");
    let says = |reason: &str| {
        let report = scratch.report(&[]);
        assert!(report.finding("heap-unavailable")["message"].as_str().unwrap().contains(reason), "{report}");
    };
    scratch.sh("./scoville --heap sh -c './allocators family; true'");
    says("nothing in allocators");

    scratch.write(
        "own.c",
        "void *__libc_malloc(unsigned long);\nvoid *malloc(unsigned long n) { return __libc_malloc(n); }",
    );
    scratch.sh("gcc allocators.c own.c -o own && ./scoville --heap ./own mappings");
    says("own has a malloc of its own");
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
fn new_is_counted_and_still_throws_with_any_allocator() {
    let scratch = Scratch::with(&["workloads/memory", "fixtures/operators.cpp"]);
    for name in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"] {
        let Some(library) = on_path(&format!("/usr/lib/x86_64-linux-gnu/{name}")) else { continue };
        let library = library.display();
        scratch.sh(&format!("g++ -O1 -g -Wl,-z,now new_delete.cpp {library} && ./scoville --heap ./a.out"));
        scratch.assert_bytes("--measure alloc", "new_delete.cpp", &[("CHURN", 1e9), ("LEAK", 40e6)]);
        scratch.assert_bytes("--measure leak", "new_delete.cpp", &[("CHURN", 0.0), ("LEAK", 40e6)]);

        // Debian's mimalloc aborts where it should throw.
        if !name.contains("mimalloc") {
            let alone = scratch.sh(&format!("g++ -O1 -g operators.cpp {library} && ./a.out 2>/dev/null"));
            assert!(
                alone.starts_with("thrown after 2") && scratch.sh("./scoville --heap ./a.out 2>/dev/null") == alone
            );
            let kept = [("ALIGNED", 4e6), ("NOTHROW", 3e6), ("GONE", 0.0)];
            scratch.assert_bytes("--measure leak", "operators.cpp", &kept);
        }
    }
}

#[test]
fn an_allocator_that_checks_its_pairs_finds_them_matched() {
    let Some(library) = on_path("/usr/lib/x86_64-linux-gnu/libtcmalloc_minimal_debug.so.4") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("early.cpp", "int *early = new int(7);");
    scratch.write("main.cpp", "extern int *early;\nint main() { delete early; delete[] new int[9]; }");
    scratch.sh(&format!("g++ -shared -fPIC early.cpp -o early.so && g++ -g main.cpp ./early.so {}", library.display()));
    scratch.sh("./scoville --heap ./a.out");
    assert!(scratch.report(&["--measure", "alloc"]).total("bytes") >= 36.0);
}

#[test]
fn a_deeply_bound_plugin_allocates_and_frees_in_sight() {
    let scratch = Scratch::with(&["workloads/memory"]);
    scratch.sh("cc -O1 -g -fPIC -shared -DLIB -o plugin.so deepbind.c");
    for binding in ["RTLD_NOW", "RTLD_LAZY"] {
        scratch
            .sh(&format!("sed -i s/RTLD_NOW/{binding}/ deepbind.c; cc -O1 -g deepbind.c; ./scoville --heap ./a.out"));
        scratch.assert_bytes("--measure leak", "deepbind.c", &[("LEAK75", 30e6), ("LEAK25", 10e6), ("FREED", 0.0)]);
    }
}

#[test]
fn memory_that_was_not_counted_is_said_and_nothing_is_called_exact() {
    let report = allocators("hidden").report(&["--measure", "peak"]);
    let message = report.finding("heap-incomplete")["message"].as_str().unwrap();
    assert!(message.starts_with("The memory of allocators grew by 10"), "{report}");
    assert!(!report.0["findings"].to_string().contains("exact"), "{report}");
}

#[test]
fn a_signal_handler_may_suspend_or_leave_a_count() {
    let scratch = Scratch::new(User::Ordinary).fixture("interruptions", "");
    scratch.sh("timeout 60 ./scoville --heap ./interruptions suspend");
    scratch.assert_bytes("--measure leak", "interruptions.c", &[("MAPPED", 8e6)]);
    scratch.sh("ulimit -s 512; ./scoville --heap ./interruptions overflow");
    let report = scratch.assert_bytes("--measure leak", "interruptions.c", &[("AFTER", 30e6)]);
    assert!(report.finding("heap-incomplete")["message"].as_str().unwrap().contains("signal handler"), "{report}");
}

#[test]
fn a_mapping_is_measured_however_its_memory_goes() {
    let scratch = Scratch::new(User::Ordinary).fixture("interruptions", "");
    for mode in ["madvise", "_exit", "exec"] {
        scratch.sh(&format!("./scoville --heap ./interruptions {mode}"));
        for options in ["--measure peak", "--measure peak --from 0"] {
            scratch.assert_bytes(options, "interruptions.c", &[("MAPPED", 8e6)]);
        }
    }
}

#[test]
fn a_program_keeps_its_address_space() {
    let scratch = Scratch::with(&["workloads/memory"]).fixture("allocators", "");
    scratch.sh("cc heap_address_space.c");
    let number = |output: String| output.split_whitespace().find_map(|word| word.parse::<f64>().ok()).unwrap();
    for command in ["./a.out", "./allocators limited"] {
        let [alone, counted] = ["", "./scoville --heap"].map(|run| scratch.sh(&format!("{run} {command} 2>/dev/null")));
        assert_eq!(counted.contains("mlockall: ok"), alone.contains("mlockall: ok"));
        assert!(number(counted.clone()) >= 0.9 * number(alone), "{counted}");
    }
    assert!(scratch.report(&[]).finding("heap-incomplete").to_string().contains("limit on memory"));
}

#[test]
fn musl_and_sanitizers_run_and_say_what_is_shown_instead() {
    let Some(_) = on_path("musl-gcc") else { return };
    let scratch = Scratch::with(&["workloads/memory"]);
    let builds = [
        ("musl-gcc -O1 -g musl_heap.c", "another C library"),
        ("gcc -fsanitize=thread tsan_heap.c", "ThreadSanitizer"),
        ("gcc -fsanitize=address tsan_heap.c", "AddressSanitizer"),
    ];
    for (build, cause) in builds {
        scratch.sh(&format!("{build} && ./scoville --heap ./a.out"));
        let report = scratch.report(&["--measure", "alloc"]);
        assert!(report.0["measure"] == "touched" && report.finding("heap-unavailable").to_string().contains(cause));
    }
}

#[test]
fn a_time_range_has_a_peak_of_its_own() {
    let scratch = allocators("phases");
    // The program's start is the only part of its times that the machine can stretch much.
    let timeline = Report::parse(&output_of(&mut scratch.scoville(&["timeline", "--json"])).stdout);
    let end = timeline.0["threads"][0]["alive_s"].as_f64().unwrap();
    let within = |from: f64, to: f64, first: f64, second: f64| {
        let options = format!("--measure peak --from {} --to {}", end - 2.0 + from, end - 2.0 + to);
        scratch.assert_bytes(&options, "allocators.c", &[("FIRST64", first * MIB), ("SECOND16", second * MIB)]);
    };
    within(0.2, 0.3, 64.0, 0.0);
    within(0.7, 0.8, 0.0, 0.0);
    within(0.7, 2.0, 0.0, 16.0);
    within(0.2, 2.0, 64.0, 0.0);
}

#[test]
fn a_cut_profile_still_knows_the_agent() {
    let scratch = Scratch::native(User::Ordinary, &["heap"]);
    scratch.sh("./scoville --heap bin/heap churn; head -c -40 profile.scov > cut.scov");
    let cut = scratch.report(&["cut.scov"]);
    assert!(cut.percent_in("[scoville]") > 0.0 && !cut.codes().contains(&"unreadable-module"), "{cut}");
    cut.finding("incomplete-profile");
}

#[test]
fn what_was_held_is_in_the_file_whoever_is_killed() {
    let held = [("BLOCK20", 20.0 * MIB), ("MANY", 10e6), ("MAPPED30", 30.0 * MIB), ("EARLIER90", 0.0)];
    for victim in ["program", "scoville"] {
        let scratch = Scratch::new(User::Ordinary).fixture("allocators", "");
        let mut scoville = scratch.scoville(&["--heap", "sh", "-c", "echo $$ > pid; exec ./allocators hold"]);
        let mut scoville = Background::start(scoville.stderr(std::process::Stdio::null()));
        wait_until("the file has the mapping", || {
            scratch.path("ready").exists() && scratch.report(&["--measure", "leak"]).total("bytes") > 58.0 * MIB
        });
        if victim == "scoville" {
            scoville.signal("KILL");
        }
        scratch.sh("kill -KILL $(cat pid)");
        scoville.exit_code();
        scratch.assert_bytes("--measure leak", "allocators.c", &held).finding("heap-still-in-use");
        scratch.assert_bytes("--measure peak", "allocators.c", &[("EARLIER90", 90.0 * MIB), ("BLOCK20", 0.0)]);
    }
}
