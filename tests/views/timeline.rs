//! `scoville timeline` on recordings, and on libvips's profiles, sound and damaged.

use crate::support::{Report, Scratch, User, on_path, output_of, text};
use serde_json::{Value, json};

fn timeline(scratch: &Scratch, file: &str) -> Report {
    Report::parse(&output_of(&mut scratch.scoville(&["timeline", "--json", file])).stdout)
}

fn of_text(contents: &str) -> Report {
    let scratch = Scratch::new(User::Ordinary);
    scratch.write("made.txt", contents);
    output_of(&mut scratch.scoville(&["timeline", "made.txt", "--svg", "made.svg"]));
    timeline(&scratch, "made.txt")
}

/// A `main` thread with these gates, each as its title, its starts and its stops.
fn gates(gates: &[(&str, &str, &str)]) -> Report {
    let gate =
        |(title, starts, stops): &(&str, &str, &str)| format!("gate: {title}\nstart:\n{starts} \nstop:\n{stops} \n");
    of_text(&format!("thread: main (0x1)\n{}", gates.iter().map(gate).collect::<String>()))
}

fn shares(report: &Report) -> [f64; 3] {
    ["wait_percent", "work_percent", "unknown_percent"].map(|field| report.0["threads"][0][field].as_f64().unwrap())
}

fn message(report: &Report, code: &str) -> String {
    let findings = report.0["findings"].as_array().unwrap();
    findings.iter().filter(|finding| finding["code"] == code).map(|finding| finding["message"].to_string()).collect()
}

#[test]
fn the_numbers_are_those_of_vipsprofile() {
    let scratch = Scratch::with(&["fixtures/vips"]);
    for name in ["sharpen-8.14", "thumbnail-8.18"] {
        let printed = scratch.sh(&format!("./scoville timeline {name}.txt"));
        let rows: Vec<Vec<&str>> = printed.lines().map(|line| line.split_whitespace().collect()).collect();
        let found = timeline(&scratch, &format!("{name}.txt")).0;
        let mebibytes = |field: &str| format!("{:.1}", found[field].as_f64().unwrap() / 1048576.0);
        let mut checked = 0;
        for line in scratch.read(&format!("{name}.expected.txt")).lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            match words[..] {
                ["loaded", events, _] => assert_eq!(found["events"].to_string(), events),
                ["total", _, _, seconds] => assert_eq!(found["total_s"].to_string(), seconds),
                ["peak", _, _, size, _] => assert_eq!(mebibytes("peak_bytes"), size),
                ["leak!", _, _, _, size, _] => assert_eq!(mebibytes("final_bytes"), size),
                [_, _, _, _, _, _, _, _] => assert!(rows.contains(&words), "{line} is not in\n{printed}"),
                [wait, seconds] if wait.contains("::") => {
                    let row = found["waits"].as_array().unwrap()[..10].iter().find(|row| row["name"] == wait).unwrap();
                    assert_eq!(format!("{:.2}", row["seconds"].as_f64().unwrap()), seconds);
                }
                _ => continue,
            }
            checked += 1;
        }
        assert!(checked >= 20 && found["findings"] == json!([]), "{checked} {found}");
        assert!(printed.contains("need not be a leak") && printed.contains("read_jpeg_generate::work"), "{printed}");
    }
    assert!(
        scratch
            .sh("cp sharpen-8.14.txt vips-profile.txt; ./scoville timeline")
            .contains("11 more that lived under 10 ms")
    );
    let of_both = scratch.sh("./scoville true; ./scoville timeline 2>&1");
    assert!(
        of_both.contains("reading profile.scov; name vips-profile.txt") && !of_both.contains("worker"),
        "{of_both}"
    );
}

#[test]
fn how_an_editor_saved_it_changes_nothing() {
    let plain = include_str!("../fixtures/vips/thumbnail-8.18.txt");
    let expected = of_text(plain).0;
    let stripped = plain.replace(" \n", "\n");
    for saved in [
        &plain.replace('\n', "\r\n"),
        &plain.replace('\n', "\r"),
        &format!("\u{feff}{plain}"),
        &stripped,
        stripped.trim_end(),
    ] {
        assert_eq!(of_text(saved).0, expected);
    }
}

#[test]
fn nested_time_counts_once() {
    let nested = gates(&[("f: work", "0", "100000"), ("g: wait", "10000", "90000")]);
    assert_eq!(shares(&nested), [80.0, 20.0, 0.0]);
    let overlap = json!([{"thread": "main 0", "outer": "f::work", "inner": "g::wait", "count": 1, "first_s": 0.01}]);
    assert_eq!(nested.0["overlaps"], overlap);
    assert_eq!(shares(&gates(&[("f: work", "10000 0", "100000 20000")])), [0.0, 100.0, 0.0]);
}

#[test]
fn a_gate_is_known_by_its_whole_name_and_place() {
    let report =
        gates(&[("f: wait for worker", "0", "50000"), ("g: network", "50000", "100000"), ("plain", "0", "10")]);
    assert_eq!(shares(&report), [50.0, 0.0, 50.0]);
    let same = gates(&[("f: u", "0", "50000"), ("g: u", "10000", "40000")]);
    assert_eq!(same.0["spans"], json!([{"name": "f::u", "seconds": 0.05}, {"name": "g::u", "seconds": 0.03}]));
    let freed = gates(&[("f: work", "0", "50000"), ("memory", "10", "-2000000")]).0;
    assert_eq!([&freed["peak_bytes"], &freed["final_bytes"]], [0, -2_000_000]);
}

#[test]
fn damage_is_named_by_line_and_the_rest_is_kept() {
    let unequal = gates(&[("f: work", "80000 40000 0", "90000 50000")]);
    assert_eq!(unequal.0["work"][0]["seconds"], 0.02);
    assert!(message(&unequal, "unfinished-gate").contains("Line 2:"));
    let cut = of_text("thread: main (0x1)\ngate: f: work\nstart:\n960040000 960000000 \nstop:\n960050000 9600");
    assert_eq!((shares(&cut), &cut.0["total_s"]), ([0.0, 100.0, 0.0], &json!(0.01)));
    assert!(message(&cut, "incomplete-profile").contains("Line 6:"));
    let garbled = gates(&[("f: work", "0 x7", "9 8"), ("g: wait", "0", "50000")]);
    assert!(shares(&garbled) == [100.0, 0.0, 0.0] && message(&garbled, "unreadable-line").contains("Line 4:"));
    assert_eq!(of_text("thread: w (0x1)\n").codes(), ["no-events"]);

    let scratch = Scratch::with(&["fixtures/vips"]);
    assert_eq!(timeline(&scratch, "real-main-lost.txt").codes(), ["main-thread-missing"]);
    let failed = timeline(&scratch, "real-unstopped-gate.txt");
    assert!(message(&failed, "unfinished-gate").contains("Line ") && failed.0["events"].as_u64() > Some(10));
    for (contents, said) in [("", "it is empty"), ("hello\n", "not a scoville profile")] {
        scratch.write("bad.txt", contents);
        let output = scratch.scoville(&["timeline", "bad.txt"]).output().unwrap();
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(said), "{output:?}");
    }
}

#[test]
fn a_file_cut_anywhere_gives_possible_numbers() {
    let whole = include_bytes!("../fixtures/vips/thumbnail-8.18.txt");
    for length in (0..whole.len()).step_by(37) {
        let timeline = scoville_timeline::vips::read(&whole[..length], "cut").unwrap();
        let summary = scoville_timeline::Summary::of(&timeline);
        assert!(summary.total_s <= 0.29429, "{length}");
        assert!(summary.threads.iter().all(|row| row.work_percent + row.wait_percent.unwrap() <= 100.01), "{length}");
    }
}

#[test]
fn the_picture_does_not_grow_with_the_events() {
    let scratch = Scratch::new(User::Ordinary);
    let sizes = [20_000, 200_000].map(|events: u64| {
        let times = |offset| (0..events).rev().map(|event| format!("{} ", event * 10 + offset)).collect::<String>();
        scratch.write(
            "many.txt",
            format!("thread: main (0x1)\ngate: f: work\nstart:\n{}\nstop:\n{}\n", times(0), times(4)),
        );
        scratch.sh("./scoville timeline many.txt --svg many.svg");
        scratch.read("many.svg").len()
    });
    assert!(sizes[1] < sizes[0] * 3 / 2 && sizes[1] < 100_000, "{sizes:?}");
}

#[test]
fn a_fresh_profile_from_vips_is_read() {
    let (Some(_), Some(_)) = (on_path("vips"), on_path("xmllint")) else { return };
    let scratch = Scratch::new(User::Ordinary);
    scratch.sh("vips gaussnoise in.v 1500 1500; vips --vips-profile gaussblur in.v out.v 2");
    // libvips often loses threads, and now and then all of them.
    if scratch.read("vips-profile.txt").contains("stop:") {
        let found: Value = timeline(&scratch, "vips-profile.txt").0;
        assert_eq!(
            found["threads"].as_array().unwrap().len(),
            scratch.read("vips-profile.txt").lines().filter(|line| line.starts_with("thread: ")).count()
        );
        scratch.sh("./scoville timeline --svg out.svg; xmllint --noout out.svg");
    }
}

#[test]
fn a_recording_with_waits_agrees_with_its_report() {
    let scratch = Scratch::native(User::Ordinary, &["waits"]);
    scratch.sh("./scoville --waits bin/waits");
    let (found, report) = (timeline(&scratch, "profile.scov").0, scratch.report(&["--measure", "wait"]));
    let waited: f64 = found["waits"].as_array().unwrap().iter().map(|wait| wait["seconds"].as_f64().unwrap()).sum();
    assert!(waited > 1.0 && (waited * 1000.0 / report.total("time_ms") - 1.0).abs() < 0.05, "{found}\n{report}");
    assert!(found["threads"].as_array().unwrap().iter().all(|thread| thread["unknown_percent"] == 0.0), "{found}");
}
