//! The HTML report, clicked through in Chromium by `readers/report.cjs`.

use crate::support::readers::read_with;
use crate::support::{Scratch, User, assert_near, installed, on_path, text, undisturbed};

#[test]
fn every_view_and_filter_gives_the_known_numbers() {
    let scratch = Scratch::new(User::Ordinary);
    scratch.write("profile.scov", crate::support::made::profile(None));
    scratch.sh("./scoville export --format html -o made.html");
    assert_eq!(scratch.read("made.html").matches("</script>").count(), 4);
    for scene in ["made", "address", "search", "focus", "zoomed"] {
        read_with("report.cjs", &scratch, &[scene, "made.html"]);
    }
}

#[test]
fn a_recording_writes_a_report_with_source_and_assembly() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    let refused = scratch.scoville(&["--html", "no/such.html", "bin/split"]).output().unwrap();
    assert!(refused.status.code() == Some(125) && text(&refused.stderr).contains("folder does not exist"));
    scratch.sh("./scoville --rate 500 --html split.html bin/split; rm -r bin split.c");
    scratch.sh("./scoville annotate --asm --html asm.html
    head -c -9 profile.scov >cut.scov; ./scoville export cut.scov --format html -o cut.html");
    read_with("report.cjs", &scratch, &["asm", "asm.html"]);
    read_with("report.cjs", &scratch, &["cut", "cut.html"]);
    let Some(total) = read_with("report.cjs", &scratch, &["native", "split.html"]) else { return };
    assert!(total.replace(",", "").contains(&format!(" {} samples", scratch.report(&[]).total("samples"))), "{total}");
}

#[test]
fn the_page_has_the_causes() {
    let scratch = Scratch::with(&["workloads/causes/native.c"]);
    scratch.sh("gcc -O2 -g -pthread native.c -lm; ./scoville --html causes.html ./a.out strided-access");
    read_with("report.cjs", &scratch, &["causes", "causes.html"]);
}

#[test]
fn a_libvips_profile_gets_the_same_page() {
    let scratch = Scratch::with(&["fixtures/vips"]);
    scratch.sh("./scoville export sharpen-8.14.txt --format html --measure wait -o vips.html
    ./scoville export sharpen-8.14.txt --format html --measure work -o work.html");
    assert!(
        scratch
            .sh("! ./scoville export sharpen-8.14.txt --format html --measure peak -o no.html")
            .contains("wait, wall")
    );
    read_with("report.cjs", &scratch, &["vips", "vips.html"]);
}

#[test]
fn ranks_under_mpirun_add_up_and_show_their_imbalance() {
    undisturbed(|| {
        let (Some(_), Some(_)) = (on_path("mpirun"), on_path("mpicc")) else { return };
        let scratch = Scratch::with(&["workloads/native/burn.h", "fixtures/ranks.c"]);
        scratch.sh("mpicc -O2 -g ranks.c -o ranks
        mpirun --oversubscribe --bind-to none -n 2 --mca btl self,vader --mca oob_tcp_if_include lo ./scoville -o 'run.%r.scov' ./ranks");
        let files = ["run.0.scov", "run.1.scov"];
        let (sum, parts) = (scratch.report(&files), files.map(|file| scratch.report(&[file]).total("time_ms")));
        assert!((sum.total("time_ms") - parts[0] - parts[1]).abs() < 0.01, "{sum}");
        assert_eq!(sum.0["ranks"][1]["over_mean_percent"], sum.0["imbalance_percent"]);
        // 200 and 800 ms of work put the second 60% above the mean: it does 80% of it all.
        let work = scratch.report(&[files[0], files[1], "--focus", "work"]);
        assert_near((100.0 + work.0["imbalance_percent"].as_f64().unwrap()) / 2.0, 80.0, &work);
        let timeline =
            scratch.sh("./scoville timeline run.*.scov; ./scoville export run.*.scov --format html -o ranks.html");
        assert!(
            ["rank 0: ranks", "rank 1: ranks", "rank 1 is"].iter().all(|part| timeline.contains(part)),
            "{timeline}"
        );
        read_with("report.cjs", &scratch, &["ranks", "ranks.html"]);
    });
}

#[test]
fn a_time_range_of_the_page_has_a_peak_of_its_own() {
    let scratch = Scratch::new(User::Ordinary).fixture("allocators", "");
    scratch.sh("./scoville --heap ./allocators phases; ./scoville export --format html -o phases.html");
    read_with("report.cjs", &scratch, &["phases", "phases.html"]);
}

#[test]
fn the_heaps_curve_agrees_with_the_tables() {
    let scratch = Scratch::with(&["workloads/handover/heap_curve.c"]);
    scratch.sh("sed -i 's/sleep(1)/usleep(150000)/' heap_curve.c; gcc -O1 -g heap_curve.c
    ./scoville --heap --html turns.html sh -c './a.out; ./a.out'");
    let Some(levels) = read_with("report.cjs", &scratch, &["curve", "turns.html"]) else { return };
    assert!(["20", "80", "40"].iter().all(|level| levels.split_whitespace().any(|seen| seen == *level)), "{levels}");
}

#[test]
fn each_measure_has_its_findings_and_the_busy_thread_is_in_sight() {
    let scratch = Scratch::new(User::Ordinary).fixture("one_busy", "");
    scratch.sh("./scoville --waits --html crowd.html ./one_busy");
    read_with("report.cjs", &scratch, &["holder", "crowd.html"]);
    read_with("report.cjs", &scratch, &["crowd", "crowd.html"]);
}

#[test]
fn long_names_in_deep_stacks_are_in_sight_at_every_width() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    let scratch = Scratch::with(&["fixtures/long_names.py"]);
    scratch.sh(&format!("./scoville --html long.html {} long_names.py", python.display()));
    read_with("report.cjs", &scratch, &["pool", "long.html"]);
    for browser in ["chromium", "firefox"] {
        read_with("widths.cjs", &scratch, &[browser, "long.html"]);
    }
}
