//! Names and own lines in Nim and Rust, and real programs that nobody built for us.

use crate::support::{Report, Scratch, User, assert_near, installed, on_path, output_of, undisturbed};
use std::path::PathBuf;

fn nim_compilers() -> Vec<PathBuf> {
    [on_path("/usr/bin/nim"), installed("nim-2/bin/nim")].into_iter().flatten().collect()
}

fn record_nim(nim: &std::path::Path, name: &str, flags: &str) -> Scratch {
    let scratch = Scratch::with(&["workloads/nim", "fixtures/operators.nim"]);
    let compilers = "--gcc.exe:gcc --gcc.linkerexe:gcc";
    scratch.sh(&format!(
        "{} c --hints:off {compilers} -d:release {flags} {name}.nim && ./scoville ./{name} 1",
        nim.display()
    ));
    scratch
}

#[test]
fn nim_time_goes_to_the_users_loops() {
    undisturbed(|| {
        for nim in nim_compilers() {
            for name in ["hot", "hot_iter"] {
                let scratch = record_nim(&nim, name, "--debugger:native");
                let (mine, file) = (scratch.report(&["--mine"]), format!("{name}.nim"));
                assert_near(mine.percent_at(&file, scratch.marked_line(&file, "HOT75")), 75.0, &mine);
                assert_near(mine.percent_at(&file, scratch.marked_line(&file, "HOT25")), 25.0, &mine);
                assert_eq!(
                    (&mine.rows()[0]["function"], &mine.rows()[0]["language"]),
                    (&"heavy".into(), &"nim".into())
                );
                assert_eq!(mine.codes(), [""; 0]);
            }
        }
    });
}

#[test]
fn nim_operators_and_nested_loops_read_as_written() {
    undisturbed(|| {
        for nim in nim_compilers() {
            let scratch = record_nim(&nim, "operators", "--debugger:native");
            let (regions, mine) = (scratch.report(&["--regions"]), scratch.report(&["--mine"]));
            assert!(regions.percent_in("+") > 15.0 && regions.percent_in("[]=") > 15.0, "{regions}");
            let inner = scratch.marked_line("operators.nim", "INNER");
            assert_near(
                mine.percent_at("operators.nim", inner) + mine.percent_at("operators.nim", inner + 1),
                regions.percent_in("+"),
                &mine,
            );
        }
    });
}

#[test]
fn nim_without_debug_info_gets_functions_and_its_own_flag() {
    undisturbed(|| {
        for nim in nim_compilers() {
            let report = record_nim(&nim, "hot", "").report(&["--procedures"]);
            assert_near(report.total_in("heavy"), 75.0, &report);
            assert!(report.finding("no-debug-info")["fix"].as_str().unwrap().contains("--debugger:native"));
        }
    });
}

#[test]
fn each_lambda_has_a_row_of_its_own() {
    undisturbed(|| {
        let scratch = Scratch::with(&["workloads/native/burn.h"]);
        scratch.write(
            "lambdas.cpp",
            "#include \"burn.h\"\nint main() {\n    [] { BURN_MS(300); }();\n    [] { BURN_MS(100); }();\n}\n",
        );
        for level in ["-O0", "-O2"] {
            scratch.sh(&format!("g++ {level} -g lambdas.cpp -o lambdas && ./scoville ./lambdas"));
            let report = scratch.report(&["--procedures"]);
            let is_lambda = |row: &&serde_json::Value| {
                row["function"].as_str().is_some_and(|name| name.starts_with("main::{lambda at line "))
            };
            let shares: Vec<f64> =
                report.rows().iter().filter(is_lambda).map(|row| row["total_percent"].as_f64().unwrap()).collect();
            assert_eq!(shares.len(), 2, "{report}");
            assert_near(shares[0], 75.0, &report);
        }
    });
}

/// The toolchain may be out of an ordinary user's reach.
fn rust_scratch() -> Scratch {
    Scratch::new(crate::support::users()[0]).copy(&["fixtures/iterators.rs"])
}

fn rustc() -> PathBuf {
    let sysroot = output_of(std::process::Command::new("rustc").args(["--print", "sysroot"])).stdout;
    PathBuf::from(crate::support::text(&sysroot).trim()).join("bin/rustc")
}

#[test]
fn rust_library_time_goes_to_the_calling_line() {
    let scratch = rust_scratch();
    scratch.sh(&format!("{} -O -g iterators.rs && ./scoville ./iterators", rustc().display()));
    let mine = scratch.report(&["--mine"]);
    let top = &mine.rows()[0];
    assert!(mine.percent_at("iterators.rs", scratch.marked_line("iterators.rs", "SORT")) > 80.0, "{mine}");
    assert_eq!((&top["function"], &top["language"]), (&"iterators::Deck::order".into(), &"rust".into()));
    assert!(top["callee"].as_str().unwrap().contains("sort_unstable"), "{mine}");

    scratch.sh(&format!("{} -O -C strip=debuginfo iterators.rs && ./scoville ./iterators", rustc().display()));
    assert!(scratch.report(&[]).finding("no-debug-info")["fix"].as_str().unwrap().contains("[profile.release]"));
}

/// Of the stacks that fit perf's copy, nearly all must reach their root.
fn assert_whole_stacks(scratch: &Scratch, command: &str, module: &str) {
    scratch.sh(&format!("./scoville --sampler perf {command} > /dev/null"));
    let stacks = scratch.report(&["--stacks"]);
    let fitting = stacks.sum("samples", |row| !Report::functions(row)[0].contains("larger than its copy"));
    let complete = stacks.sum("samples", |row| row["complete"] == true);
    println!("{command}: {complete} of {fitting}");
    assert!(fitting > 100.0 && complete >= 0.99 * fitting, "{command}: {complete} of {fitting} in {stacks}");
    let modules = scratch.report(&["--modules"]);
    assert!(
        modules.sum("percent", |row| row["module"].as_str().is_some_and(|name| name.starts_with(module))) > 20.0,
        "{modules}"
    );
}

#[test]
fn stacks_of_real_programs_reach_their_root() {
    let scratch = Scratch::new(User::Ordinary);
    if on_path("xz").is_some() {
        scratch.sh("head -c 3000000 scoville > data");
        assert_whole_stacks(&scratch, "xz -T2 -c data", "liblzma");
    }
    if on_path("openssl").is_some() {
        assert_whole_stacks(&scratch, "openssl speed -seconds 1 -bytes 8192 sha256 rsa2048", "libcrypto");
    }
    // No linking: lld hashes its output in assembly that has no unwind tables, for about 1% of the time.
    assert_whole_stacks(
        &rust_scratch(),
        &format!("sh -c 'for round in $(seq 8); do {} -O --emit obj iterators.rs; done'", rustc().display()),
        "libLLVM",
    );
}
