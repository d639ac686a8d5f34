//! Each export, read back by the tool that it is for.

use crate::support::readers::read_with;
use crate::support::{Scratch, User, on_path, output_of, text};
use serde_json::{Value, json};

/// A recording of inlined calls in `profile.scov`, the made one in `made.scov`, and their total nanoseconds.
fn both(format: &str) -> (Scratch, f64) {
    let scratch = Scratch::native(User::Ordinary, &["inline"]);
    scratch.write("made.scov", crate::support::made::profile(None));
    scratch.sh(&format!("./scoville bin/inline; ./scoville export profile.scov made.scov --format {format} -o out"));
    let total = scratch.report(&["profile.scov", "made.scov"]).total("time_ms") * 1e6;
    (scratch, total)
}

/// `report` rounds to a microsecond.
#[track_caller]
fn assert_total(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1000.0, "{found} ns, but the report has {expected}");
}

fn only_made() -> Scratch {
    let scratch = Scratch::new(User::Ordinary);
    scratch.write("profile.scov", crate::support::made::profile(None));
    scratch
}

#[test]
fn go_reads_pprof_with_lines_inlining_and_threads() {
    let Some(go) = on_path("go") else { return };
    let (scratch, total) = both("pprof");
    let pprof = |flags: &[&str]| {
        let mut command = std::process::Command::new(&go);
        command
            .args(["tool", "pprof", "-unit=ns"])
            .args(flags)
            .arg(scratch.path("out"))
            .env("GOCACHE", scratch.path("go"));
        text(&output_of(&mut command).stdout)
    };
    let top = pprof(&["-top", "-lines"]);
    assert_total(top.split("ns total").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap(), total);
    let hot = format!("inline.cpp:{} (inline)", scratch.marked_line("inline.cpp", "HOT100"));
    assert!(top.contains(&hot), "{top}");
    assert!(pprof(&["-top", "-tagfocus=thread=worker"]).contains("accounting for 500000000ns"));
}

#[test]
fn speedscope_takes_its_format() {
    let (scratch, total) = both("speedscope");
    let Some(found) = read_with("speedscope.cjs", &scratch, &["out"]) else { return };
    assert_total(found.trim().parse().unwrap(), total);
    let file: Value = serde_json::from_str(&scratch.read("out")).unwrap();
    assert!(
        file["shared"]["frames"].as_array().unwrap().iter().any(|frame| frame["name"] == crate::support::made::AWKWARD)
    );
}

#[test]
fn the_firefox_profiler_loads_its_format() {
    let (scratch, _) = both("firefox");
    let Some(answer) = read_with(
        "firefox.cjs",
        &scratch,
        &["out", "thread", "functions", "--thread", "t-0", "--json", "--limit", "9999"],
    ) else {
        return;
    };
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let functions = answer["functions"].as_array().unwrap();
    let milliseconds: f64 = functions.iter().map(|function| function["selfSamples"].as_f64().unwrap()).sum();
    assert_total(milliseconds * 1e6, scratch.report(&[]).total("time_ms") * 1e6);
    assert_eq!(functions[0]["name"], "shop::inner<3>");
}

#[test]
fn flamegraph_pl_reads_folded_stacks() {
    let Some(reader) = on_path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl") else { return };
    let (scratch, total) = both("folded");
    let drawn = scratch.sh(&format!("perl {} out", reader.display()));
    let all = drawn.split("<title>all (").nth(1).unwrap().split(' ').next().unwrap();
    assert_total(all.replace(',', "").parse().unwrap(), total);
    let folded = scratch.read("out");
    assert!(folded.contains("main;shop::run;shop::outer<3>;shop::middle<3>;shop::inner<3> "), "{folded}");
    assert_eq!(folded.lines().find(|line| line.contains("</script>")).unwrap().split(';').count(), 2);
}

#[test]
fn a_trace_holds_calls_states_spans_and_memory() {
    let scratch = only_made().copy(&["fixtures/vips"]);
    scratch.sh(
        "./scoville export --format trace -o made.json; ./scoville export sharpen-8.14.txt --format trace -o vips.json",
    );
    let microseconds = |file: &str, name: &str| {
        let trace: Value = serde_json::from_str(&scratch.read(file)).unwrap();
        let named = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name);
        named.map(|event| event["dur"].as_f64().or(event["args"]["bytes"].as_f64()).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(microseconds("made.json", "main"), [400e3, 250e3]);
    assert_eq!(microseconds("made.json", "work"), [500e3]);
    assert_eq!(microseconds("made.json", "sleep in main (app.py:9)"), [300e3]);
    assert_eq!(microseconds("made.json", "request"), [400e3]);
    assert_eq!(microseconds("made.json", "heap memory"), [3145728.0, 1048576.0]);
    assert_eq!((microseconds("vips.json", "vips_sequential_generate::wait").iter().sum::<f64>() / 1e4).round(), 23.0);
    let Some(markers) =
        read_with("firefox.cjs", &scratch, &["made.json", "profile", "markers", "--search", "sleep in"])
    else {
        return;
    };
    assert!(markers.contains("sleep in main") && markers.contains("300"), "{markers}");
}

#[test]
fn the_timeline_of_a_profile_has_its_waits_spans_and_memory() {
    let scratch = only_made();
    let found: Value = serde_json::from_str(&scratch.sh("./scoville timeline --json")).unwrap();
    let shares =
        ["wait_percent", "work_percent", "ready_percent", "unknown_percent"].map(|field| &found["threads"][0][field]);
    assert_eq!(shares, [30.0, 65.0, 5.0, 0.0]);
    let waits = json!([{"name": "lock in work (app.py:6)", "seconds": 0.5}, {"name": "sleep in main (app.py:9)", "seconds": 0.3}]);
    assert_eq!((&found["waits"], &found["spans"][0]), (&waits, &json!({"name": "request", "seconds": 0.4})));
    assert_eq!([&found["peak_bytes"], &found["final_bytes"]], [3 << 20, 1 << 20]);
    assert!(scratch.sh("./scoville timeline --svg -").contains(">sleep in main (app.py:9)</text>"));
    // Two machines may use the same pid, and their memory must still add up.
    let twice: Value =
        serde_json::from_str(&scratch.sh("./scoville timeline --json profile.scov profile.scov")).unwrap();
    assert_eq!(twice["peak_bytes"], 6 << 20);
}

#[test]
fn text_stays_text_in_every_output() {
    let scratch = only_made();
    scratch.write("other.scov", crate::support::made::profile(Some(0)));
    scratch.write("third.scov", crate::support::made::profile(Some(1)));
    let exports = ["flamegraph", "folded", "firefox", "speedscope", "trace"]
        .map(|format| format!("export --format {format} -o -"));
    let commands = ["timeline", "timeline --json", "timeline --svg -", "annotate", "report other.scov third.scov"];
    let diffs = ["-l", "-s", "--json"].map(|view| format!("diff other.scov third.scov {view}"));
    for command in exports.iter().chain(&diffs).map(|command| &**command).chain(commands) {
        // With colour forced, nothing strips what a name might carry.
        let printed = scratch.sh(&format!("CLICOLOR_FORCE=1 ./scoville {command}"));
        let is_driven =
            printed.contains("\x1b[2J") || printed.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\x1b'));
        assert!(printed.contains("/script") && !is_driven, "{command}: {printed:?}");
    }
    let Some(_) = on_path("xmllint") else { return };
    for command in ["export --format flamegraph -o", "timeline --svg"] {
        let count = "count(//*[local-name()='img' or local-name()='script'])";
        assert_eq!(scratch.sh(&format!("./scoville {command} - | xmllint --xpath \"{count}\" -")).trim(), "0");
    }
    assert!(
        scratch.sh("./scoville export --format flamegraph -o -").contains("<title>parse (400.0 ms, 34.78%)</title>")
    );
}

#[test]
fn filters_apply_and_mistakes_are_named() {
    let scratch = only_made().copy(&["fixtures/vips"]);
    assert_eq!(
        scratch.sh("./scoville export --format folded -o - --measure wait --thread main --from 0.5"),
        "main 200000000\n"
    );
    for (arguments, code, said) in [
        ("--format folded -o profile.scov", 1, "would be overwritten"),
        ("--format html -o x --thread main", 2, "in the page"),
        ("--format pprof -o x sharpen-8.14.txt", 1, "html or trace"),
    ] {
        let output = scratch.scoville(&["export"]).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.code() == Some(code) && text(&output.stderr).contains(said), "{output:?}");
    }
}
