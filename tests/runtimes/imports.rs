//! Other profilers' files: `perf.data` and pprof, as the real tools write them.

use crate::support::{Report, Scratch, User, assert_near, on_path, text, undisturbed, users};

/// An ordinary user may not sample the kernel. A later `-o` wins.
const RECORD: &str = "perf record -q --all-user --user-callchains -o perf.data";

/// With `split` built, if perf is there.
fn with_split(user: User, flags: &str) -> Option<Scratch> {
    on_path("perf")?;
    let scratch = Scratch::new(user).copy(&["workloads/native"]);
    scratch.sh(&format!("gcc -O2 -g -fno-optimize-sibling-calls {flags} split.c -o split"));
    Some(scratch)
}

#[track_caller]
fn assert_split(scratch: &Scratch, arguments: &[&str]) {
    let mine = scratch.report(&[arguments, &["--mine"]].concat());
    let [heavy, light] =
        ["HOT75", "HOT25"].map(|mark| mine.percent_at("split.c", scratch.marked_line("split.c", mark)));
    assert!(heavy + light > 90.0, "{mine}");
    assert_near(100.0 * heavy / (heavy + light), 75.0, &mine);
}

fn refusal(scratch: &Scratch, arguments: &[&str]) -> String {
    let output = scratch.scoville(arguments).output().unwrap();
    let said = text(&output.stderr);
    assert_eq!((output.status.code(), said.lines().count()), (Some(1), 1), "{said}");
    said
}

#[test]
fn a_dwarf_recording_has_whole_stacks_in_every_command() {
    undisturbed(|| {
        for user in users() {
            let Some(scratch) = with_split(user, "") else { return };
            scratch.sh(&format!("{RECORD} -F 1000 -e cpu-clock --call-graph dwarf ./split"));
            assert_split(&scratch, &["perf.data"]);
            let stacks = scratch.report(&["perf.data", "--stacks"]);
            assert_near(stacks.percent_under(&["_start", "main", "hot_three_quarters"]), 75.0, &stacks);
            assert_eq!(stacks.0["sampler"], "perf.data");
            assert!(scratch.sh("./scoville annotate perf.data").contains("BURN_MS(75)"));
            assert!(scratch.sh("./scoville timeline perf.data").contains("hot_three_quarters"));
            assert!(scratch.sh("./scoville ./split; ./scoville diff perf.data profile.scov").contains("noise"));
            scratch
                .sh("./scoville export perf.data --format folded -o folded; ./scoville export perf.data --format html -o page.html");
            assert!(scratch.read("folded").contains(";hot_one_quarter") && scratch.read("page.html").starts_with("<!"));
        }
    });
}

#[test]
fn every_way_to_save_a_recording_gives_the_same_lines() {
    undisturbed(|| {
        let Some(scratch) = with_split(User::Ordinary, "") else { return };
        for options in ["-z --call-graph dwarf", "--buildid-mmap", "-o - -z", "-o -", "-e task-clock -s -R"] {
            let saved = if options.contains("-o -") { "> perf.data" } else { "" };
            scratch.sh(&format!("rm -f perf.data; {RECORD} -F 1000 -e cpu-clock {options} ./split {saved}"));
            assert_split(&scratch, &["perf.data"]);
            assert!(!scratch.report(&["perf.data"]).codes().contains(&"incomplete-profile"), "{options}");
        }
    });
}

#[test]
fn frame_pointers_give_callers_only_where_the_code_keeps_them() {
    let Some(kept) = with_split(User::Ordinary, "-fno-omit-frame-pointer") else { return };
    kept.sh(&format!("{RECORD} -F 1000 -e cpu-clock -g ./split"));
    let stacks = kept.report(&["perf.data", "--stacks"]);
    let is_called_by_main =
        |row: &_| Report::functions(row).windows(2).any(|pair| pair[0] == "main" && pair[1].starts_with("hot_"));
    assert!(stacks.sum("percent", is_called_by_main) > 90.0, "{stacks}");

    let Some(omitted) = with_split(User::Ordinary, "-fomit-frame-pointer") else { return };
    for (options, reason) in [("-g", "frame pointer"), ("", "no call graph")] {
        omitted.sh(&format!("{RECORD} -F 1000 -e cpu-clock {options} ./split"));
        let stacks = omitted.report(&["perf.data", "--stacks"]);
        assert!(stacks.finding("truncated-stacks")["message"].as_str().unwrap().contains(reason));
        assert!(
            matches!(Report::functions(&stacks.rows()[0])[..], [gap, "hot_three_quarters"] if gap.contains(reason)),
            "{stacks}"
        );
    }
}

#[test]
fn any_event_is_a_measure_with_perfs_own_total() {
    let Some(_) = on_path("perf") else { return };
    let scratch = Scratch::native(User::Ordinary, &["bin/heap"]);
    for events in ["-e page-faults -c 16", "-e cpu-clock,page-faults", "-e '{cpu-clock,page-faults}:S'"] {
        scratch.sh(&format!("{RECORD} {events} bin/heap"));
        let printed = scratch.sh("perf script -i perf.data -F event,period");
        let periods = printed.lines().filter(|line| line.contains("page-faults"));
        let total: f64 = periods.map(|line| line.split_whitespace().next().unwrap().parse::<f64>().unwrap()).sum();
        let faults = scratch.report(&["perf.data", "--measure", "event:page-faults"]);
        assert!(total > 10_000.0 && faults.total("count") == total, "{events}: {total} in {faults}");
        let default = scratch.report(&["perf.data"]);
        assert_eq!(default.0["measure"] == "cpu", events.contains("cpu-clock"));
        assert_eq!(default.codes().contains(&"other-measures"), events.contains("cpu-clock"));
    }
    assert!(refusal(&scratch, &["report", "perf.data", "--measure", "event:cycles"]).contains("event:page-faults"));
}

#[test]
fn the_kinds_of_core_are_added_up_and_an_empty_event_is_not_the_default() {
    let Some(_) = on_path("perf") else { return };
    let scratch = Scratch::native(User::Ordinary, &["bin/heap"]);
    // Software events stand in for a hybrid CPU's, under their names. perf takes no slash in a name.
    let cores = "-e page-faults/name=cpu_atom_cycles_P/ -e page-faults/name=cpu_core_cycles_P/";
    scratch.sh(&format!("{RECORD} -c 16 -e alignment-faults {cores} bin/heap"));
    scratch.sh("LC_ALL=C sed -i 's#_cycles_P#/cycles/P#g' perf.data");
    let periods = scratch.sh("perf script -i perf.data -F period");
    let total: f64 = periods.split_whitespace().map(|period| period.parse::<f64>().unwrap()).sum();
    for options in [&["perf.data"][..], &["perf.data", "--measure", "event:cycles"]] {
        let report = scratch.report(options);
        assert!(total > 20_000.0 && report.total("count") == total, "{total} in {report}");
    }
}

#[test]
fn another_build_is_refused_and_perfs_copy_of_the_right_one_is_used() {
    let Some(scratch) = with_split(User::Ordinary, "") else { return };
    scratch.sh(&format!(
        "{RECORD} -F 1000 -e cpu-clock -o with.data ./split; {RECORD} -B -F 1000 -e cpu-clock -o without.data ./split"
    ));
    scratch.sh("gcc -O2 -g -Dhot_three_quarters=impostor split.c -o split");
    assert!(scratch.report(&["with.data"]).percent_in("hot_three_quarters") > 60.0);
    scratch.sh("rm -r .debug");
    for (file, reason) in [("with.data", "another build"), ("without.data", "no build id")] {
        let lines = scratch.report(&[file]);
        assert!(lines.finding("unreadable-module")["message"].as_str().unwrap().contains(reason), "{lines}");
        let in_program = lines.rows().iter().filter(|row| row["module"] == "split");
        assert!(
            in_program.clone().count() > 0
                && in_program.into_iter().all(|row| row["function"].as_str().unwrap().starts_with("split+0x"))
        );
    }
}

#[test]
fn a_binary_that_is_replaced_during_the_recording_is_refused() {
    let Some(scratch) = with_split(User::Ordinary, "") else { return };
    scratch.sh("gcc -O2 -g -Dhot_three_quarters=impostor split.c -o other");
    scratch.sh(&format!("{RECORD} -F 1000 -e cpu-clock sh -c './split; mv other split'"));
    let lines = scratch.report(&["perf.data"]);
    assert!(lines.percent_in("impostor") == 0.0 && lines.codes().contains(&"unreadable-module"), "{lines}");
}

#[test]
fn a_jit_function_is_never_put_directly_under_an_unchecked_caller() {
    let (Some(_), Some(node)) = (on_path("perf"), crate::support::installed("node/bin/node")) else { return };
    let scratch = Scratch::with(&[]);
    let script = "function inner(n) { return n * 3 % 7 } function middle(n) { return inner(n) + 1 }
        function outer() { let sum = 0; while (process.cpuUsage().user < 6e5) for (let n = 0; n < 1e6; n++) sum += middle(n) } outer(); console.log(process.pid)";
    scratch.write("calls.js", script);
    let pid = scratch.sh(&format!(
        "{RECORD} -F 1000 -e cpu-clock -g {} --perf-basic-prof --no-turbo-inlining calls.js",
        node.display()
    ));
    let stacks = scratch.report(&["perf.data", "--stacks"]);
    scratch.sh(&format!("rm /tmp/perf-{}.map", pid.lines().next().unwrap()));
    assert!(stacks.percent_in("inner") > 5.0, "{stacks}");
    assert_eq!(stacks.sum("percent", |row| Report::functions(row).ends_with(&["outer", "inner"])), 0.0, "{stacks}");
}

#[test]
fn a_file_that_is_cut_short_gives_its_start_or_one_line() {
    let Some(scratch) = with_split(User::Ordinary, "") else { return };
    scratch.sh(&format!("{RECORD} -F 1000 -e cpu-clock --call-graph dwarf ./split"));
    let whole = std::fs::read(scratch.path("perf.data")).unwrap();
    scratch.write("half", &whole[..whole.len() / 2]);
    let half = scratch.report(&["half"]);
    assert!(half.codes().contains(&"incomplete-profile") && half.percent_in("hot_three_quarters") > 50.0, "{half}");
    scratch.write("start", &whole[..60]);
    assert!(refusal(&scratch, &["report", "start"]).contains("cut short"));
    scratch.sh("perf stat record -o counts true");
    assert!(refusal(&scratch, &["report", "counts"]).contains("perf stat"));
}

#[test]
fn gos_profiles_answer_in_its_own_lines() {
    undisturbed(|| {
        let Some(go) = on_path("go") else { return };
        let scratch = Scratch::with(&["fixtures/split.go"]);
        scratch.sh(&format!("{} build split.go; ./split; gzip -dc < cpu.pprof > plain", go.display()));
        let procedures = scratch.report(&["cpu.pprof", "--procedures"]);
        assert_near(procedures.total_in("main.hotThreeQuarters"), 75.0, &procedures);
        assert_eq!(scratch.report(&["plain", "--procedures"]).0, procedures.0);
        let mine = scratch.report(&["cpu.pprof", "--mine"]);
        let top = &mine.rows()[0];
        assert!(Report::is_at(top, "split.go", scratch.marked_line("split.go", "SORTS")), "{mine}");
        assert_eq!(
            [&top["callee"], &top["language"], &top["source"]],
            ["sort.Ints", "go", "sort.Ints(numbers) // SORTS"]
        );

        let heap = scratch.report(&["heap.pprof", "--mine"]);
        let kept = heap.sum("bytes", |row| Report::is_at(row, "split.go", scratch.marked_line("split.go", "KEPT")));
        assert_eq!((&heap.0["measure"], kept), (&"event:inuse_space".into(), f64::from(48 << 20)));
        assert!(refusal(&scratch, &["report", "cpu.pprof", "--from", "1"]).contains("time"));
        scratch.sh(
            "./scoville export cpu.pprof --format html -o page.html; ./scoville annotate cpu.pprof; ./scoville diff cpu.pprof plain",
        );
    });
}

#[test]
fn our_own_pprof_export_reads_back_as_it_was() {
    let scratch = Scratch::with(&["golden"]);
    for measure in ["cpu", "wait", "peak"] {
        scratch.sh(&format!("./scoville export v1.scov --measure {measure} --format pprof -o saved"));
        for view in ["--lines", "--procedures", "--threads"] {
            let rows = |file| {
                let report = scratch.report(&[file, view, "--measure", measure]);
                let fields =
                    ["samples", "time_ms", "bytes", "function", if view == "--lines" { "line" } else { "tid" }];
                let mut rows: Vec<_> =
                    report.rows().iter().map(|row| fields.map(|field| row[field].to_string())).collect();
                rows.sort();
                rows
            };
            assert_eq!(rows("saved"), rows("v1.scov"), "{measure} {view}");
        }
    }
}
