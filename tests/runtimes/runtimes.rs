//! Runtimes and builds that mislead a profiler: each gets its true answer, or an unknown with its reason.

use crate::support::{Report, Scratch, assert_near, installed, on_path, undisturbed};
use std::path::Path;

/// Runs a script in a folder with the workloads. `TOOL` stands for the program.
pub fn record(tool: &Path, script: &str) -> Scratch {
    let scratch = Scratch::with(&["workloads/runtimes"]);
    scratch.sh(&script.replace("TOOL", tool.to_str().unwrap()));
    scratch
}

pub fn through(scratch: &Scratch, stacks: &Report, file: &str, mark: &str) -> f64 {
    stacks.percent_through(file, scratch.marked_line(file, mark))
}

#[track_caller]
pub fn assert_three_to_one(scratch: &Scratch, file: &str) -> Report {
    let stacks = scratch.report(&["--stacks"]);
    let [heavy, light] = ["HOT75", "HOT25"].map(|mark| through(scratch, &stacks, file, mark));
    assert!(heavy + light > 50.0, "{stacks}");
    assert_near(100.0 * heavy / (heavy + light), 75.0, &stacks);
    stacks
}

#[track_caller]
pub fn assert_whole(report: &Report) {
    assert!(report.total("truncated") <= 0.02 * report.total("samples"), "{report}");
}

#[test]
fn folded_functions_are_told_apart_by_their_calls_or_all_named() {
    let Some(clang) = on_path("clang") else { return };
    let build = "TOOL -O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all folded.c";
    undisturbed(|| {
        let stacks = assert_three_to_one(&record(&clang, &format!("{build} -g; ./scoville ./a.out")), "folded.c");
        assert!(stacks.percent_under(&["main", "encode"]) > 65.0 && stacks.percent_under(&["never_called"]) == 0.0);
    });
    let through_pointer = "sed -i 's/^    encode(/    void (*volatile call)(double) = encode; call(/' folded.c";
    let lines = record(&clang, &format!("{through_pointer}; {build} -g; ./scoville ./a.out")).report(&[]);
    let first = &lines.rows()[0];
    assert!(first["function"] == "decode or encode or never_called" && first["line"].is_null(), "{lines}");
    lines.finding("shared-code");
}

#[test]
fn a_plain_alias_is_not_shared_code() {
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    let code = "#include \"burn.h\"\n__attribute__((noinline)) void work(void) { BURN_MS(200); }\n\
                void other(void) __attribute__((alias(\"work\")));\nint main(void) { work(); }\n";
    scratch.write("alias.c", code);
    scratch.sh("gcc -O1 -g alias.c && ./scoville ./a.out");
    let mine = scratch.report(&["--mine"]);
    assert!(mine.percent_at("alias.c", 2) > 80.0 && mine.codes().is_empty(), "{mine}");
}

#[test]
fn nims_templates_are_corrected_where_a_call_proves_it() {
    let Some(nim) = installed("nim-2/bin/nim") else { return };
    let build = "TOOL c --hints:off --gcc.exe:gcc --gcc.linkerexe:gcc -d:release --debugger:native nim_template.nim";
    let mine = record(&nim, &format!("{build}; ./scoville ./nim_template")).report(&["--mine"]);
    for (line, callee) in [(11, "sorted"), (14, "add")] {
        let share = mine.sum("percent", |row| Report::is_at(row, "nim_template.nim", line) && row["callee"] == callee);
        assert!(share > 30.0, "{mine}");
    }
    mine.finding("inexact-lines");
}

#[test]
fn nims_instances_have_the_name_of_their_generic() {
    let Some(nim) = installed("nim-2/bin/nim") else { return };
    let build = "TOOL c --hints:off --gcc.exe:gcc --gcc.linkerexe:gcc -d:release --debugger:native nim_instances.nim";
    let regions = record(&nim, &format!("{build}; ./scoville ./nim_instances")).report(&["--regions"]);
    assert!(regions.percent_in("work") > 25.0 && regions.percent_in("make") > 25.0, "{regions}");
}

#[test]
fn go_has_lines_inlined_calls_and_whole_stacks_when_stripped() {
    let Some(go) = on_path("go") else { return };
    let inlined = "sed -i '/go:noinline/d' go_stacks.go";
    for (change, flags) in [("true", ""), (inlined, "-ldflags='-s -w'"), (inlined, "-ldflags='-s -w' -buildmode=pie")] {
        let build = format!("GOCACHE=$PWD/cache TOOL build -o spin {flags} go_stacks.go");
        let scratch = record(&go, &format!("{change}; {build}; ./scoville ./spin"));
        let stacks = scratch.report(&["--stacks"]);
        assert!(through(&scratch, &stacks, "go_stacks.go", "HOT100") > 85.0, "{stacks}");
        assert!(stacks.percent_under(&["runtime.goexit", "runtime.main", "main.main", "main.spin"]) > 85.0, "{stacks}");
    }
}

#[test]
fn gos_collector_is_a_phase() {
    let Some(go) = on_path("go") else { return };
    let program = "package main; var kept [500000]*[4]*int; func main() { for i := 0; i < 1e7; i++ { kept[i%500000] = new([4]*int) } }";
    let phases =
        record(&go, &format!("echo '{program}' >gc.go; TOOL build gc.go; ./scoville ./gc")).report(&["--phases"]);
    assert!(phases.sum("percent", |row| row["phase"] == "garbage collection") > 20.0, "{phases}");
}

#[test]
fn fortran_has_the_names_that_were_written() {
    let Some(gfortran) = on_path("gfortran") else { return };
    let scratch = record(&gfortran, "TOOL -O1 -g -fno-inline fortran_names.f90; ./scoville ./a.out");
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["sim", "heat::relax"]) > 90.0, "{stacks}");
}

#[test]
fn a_lambda_has_one_name_from_either_compiler() {
    for compiler in ["g++", "clang++"].into_iter().filter_map(on_path) {
        let scratch = record(&compiler, "TOOL -O2 -g lambda_names.cpp; ./scoville ./a.out");
        for view in ["--lines", "--mine", "--regions"] {
            let report = scratch.report(&[view]);
            for line in [9, 10] {
                assert!(report.percent_in(&format!("main::{{lambda at line {line}}}")) > 35.0, "{view} {report}");
            }
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn musls_assembly_has_names_and_callers() {
    let Some(gcc) = on_path("musl-gcc") else { return };
    for flags in ["", "-static"] {
        undisturbed(|| {
            let scratch = record(&gcc, &format!("TOOL -O2 -g {flags} musl_calls.c; ./scoville ./a.out"));
            let stacks = assert_three_to_one(&scratch, "musl_calls.c");
            assert!(stacks.percent_under(&["main", "memset"]) > 65.0, "{stacks}");
        });
    }
}

#[test]
fn code_that_was_copied_in_place_keeps_its_names() {
    let Some(gcc) = on_path("gcc") else { return };
    undisturbed(|| {
        let scratch = record(&gcc, "TOOL -O2 -g remapped_text.c; ./scoville ./a.out");
        assert_whole(&assert_three_to_one(&scratch, "remapped_text.c"));
    });
}

#[test]
fn a_map_that_is_written_at_the_exit_names_the_run() {
    let Some(java) = on_path("java") else { return };
    let flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    let run = format!("./scoville sh -c 'echo $$ > pid; exec TOOL {flags} LateMap'; rm /tmp/perf-$(cat pid).map");
    let scratch = record(&java, &format!("javac LateMap.java; {run}"));
    let lines = scratch.report(&[]);
    assert!(
        lines.percent_in("void LateMap.heavy()") > 40.0 && lines.percent_in("void LateMap.light()") > 10.0,
        "{lines}"
    );
    lines.finding("late-jit-map");
    scratch.sh(&format!("./scoville {} LateMap", java.display()));
    assert!(scratch.report(&[]).finding("unknown-runtime")["fix"].as_str().unwrap().contains(flags));
}

#[test]
fn nodes_buffered_dump_gives_lines() {
    let Some(node) = on_path("node") else { return };
    let scratch = Scratch::with(&[]);
    let script =
        "function heavy(n) {\n  let x = 0;\n  for (let i = 0; i < n; i++) x += Math.sqrt(i);\n  return x;\n}\n";
    scratch.write("hot.js", format!("{script}while (process.cpuUsage().user < 6e5) heavy(1e6);\n"));
    scratch.sh(&format!("./scoville {} hot.js", node.display()));
    let lines = scratch.report(&[]);
    assert!(lines.percent_at("hot.js", 1) + lines.percent_at("hot.js", 6) > 30.0, "{lines}");
    lines.finding("jit-lines-unknown");
    scratch.sh(&format!("./scoville {} --perf-prof hot.js", node.display()));
    let lines = scratch.report(&[]);
    assert!(lines.percent_at("hot.js", 3) > 30.0, "{lines}");
}

#[test]
fn an_interpreter_that_is_not_read_is_named() {
    let Some(perl) = on_path("perl") else { return };
    let lines = record(&perl, "./scoville TOOL -e 'do { $x += $_ for 1 .. 1e5 } while (times)[0] < 0.3'").report(&[]);
    assert!(lines.finding("unknown-runtime")["message"].as_str().unwrap().contains("Perl"), "{lines}");
}
