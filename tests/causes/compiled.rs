//! Causes in C, C++, Rust, Fortran and Nim.

use super::{assert_cause, assert_pairs, causes_of, explain, scratch};
use crate::support::{Report, User, installed, on_path, text};

const NATIVE: &str = "gcc -O2 -g -pthread native.c -lm -o native";

#[test]
fn each_way_of_waiting_for_memory_in_c() {
    let codes = ["strided-access", "pointer-chasing", "allocation", "small-io", "false-sharing"];
    assert_pairs(&scratch(User::Ordinary, NATIVE), "native.c", "./native", &codes, &["kernel", "copying"]);
}

#[test]
fn each_way_of_computing_slowly_in_c() {
    let codes = ["not-vectorized", "dependency-chain", "division", "math-call", "narrow-vectors"];
    let has_wide_vectors = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx2");
    let codes = &codes[..codes.len() - usize::from(!has_wide_vectors)];
    assert_pairs(&scratch(User::Ordinary, NATIVE), "native.c", "./native", codes, &[]);
}

#[test]
fn other_shapes_in_rust() {
    let Some(rustc) = on_path("rustc") else { return };
    let scratch = scratch(User::Ordinary, "true");
    let built =
        std::process::Command::new(rustc).args(["-O", "-g", "shapes.rs"]).current_dir(scratch.path("")).status();
    assert!(built.unwrap().success());
    let codes = ["strided-access", "dependency-chain", "cache-misses", "small-io", "contended-atomic"];
    assert_pairs(&scratch, "shapes.rs", "./shapes", &codes, &["narrow-vectors"]);
}

#[test]
fn other_shapes_in_cpp_and_fortran() {
    let Some(_) = on_path("gfortran") else { return };
    let build = "g++ -O2 -g -pthread shapes.cpp -o cpp; g++ -O2 -g exceptions_unnamed.cpp; gfortran -O2 -g shapes.f90 -o fortran";
    let scratch = scratch(User::Ordinary, build);
    assert_pairs(&scratch, "shapes.f90", "./fortran", &["strided-access"], &[]);
    assert_cause(&causes_of(&scratch, "./a.out"), "exceptions", "exceptions_unnamed.cpp", 10);
    let codes = ["pointer-chasing", "copying", "division", "false-sharing"];
    assert_pairs(&scratch, "shapes.cpp", "./cpp", &codes, &["not-vectorized"]);
}

#[test]
fn nims_checks_are_a_cause_and_the_doctor_sees_them() {
    let Some(nim) = installed("nim-2/bin/nim") else { return };
    let build = |mode| {
        format!(
            "{} c --cc:gcc --gcc.exe:gcc --gcc.linkerexe:gcc -d:{mode} --debugger:native -o:{mode} nim_*.nim",
            nim.display()
        )
    };
    let scratch = scratch(User::Ordinary, &format!("{}; {}", build("release"), build("danger")));
    let causes = causes_of(&scratch, "./release");
    let cause = assert_cause(&causes, "runtime-checks", "nim_release_checks_unseen.nim", 7);
    assert!(cause["fix"].as_str().unwrap().contains("-d:danger"), "{cause}");
    assert!(causes_of(&scratch, "./danger").iter().all(|cause| cause["code"] != "runtime-checks"));
    assert!(scratch.sh("./scoville doctor release").contains("bounds checks"));
    assert!(!scratch.sh("./scoville doctor danger").contains("bounds checks"));
}

#[test]
fn an_installed_program_gets_its_reason() {
    let scratch = scratch(User::Ordinary, "mkdir site-packages; gcc -O2 -s page_faults_*.c -o site-packages/app");
    let causes = causes_of(&scratch, "site-packages/app");
    assert!(causes[0]["code"] == "page-faults" && causes[0]["line"].is_null(), "{causes:#?}");
}

#[test]
fn io_urings_worker_is_named_and_root_is_not_promised_a_line() {
    let scratch = scratch(User::Ordinary, "gcc -O2 -g uring_worker.c -luring");
    if !scratch.command("./a.out").status().unwrap().success() {
        return eprintln!("skipped: this system denies io_uring");
    }
    let summary = scratch.sh("COLUMNS=200 ./scoville ./a.out");
    assert!(summary.contains("mostly in io_uring's kernel worker iou-wrk-") && !summary.contains("sudo"), "{summary}");
}

#[test]
fn every_view_shows_the_same_cause() {
    let scratch = scratch(User::Ordinary, NATIVE);
    let causes = causes_of(&scratch, "./native strided-access");
    let cause = assert_cause(&causes, "strided-access", "native.c", 24);
    let (evidence, listed) = (cause["evidence"].as_str().unwrap(), cause["instructions"].as_array().unwrap());
    assert!(evidence.contains("16 KiB") && cause["fix"].as_str().unwrap().ends_with("lines 22 and 23"), "{cause}");
    assert!(cause["function"] == "add_by_column" && (3..10).contains(&listed.len()), "{cause}");
    assert!(scratch.sh("./scoville explain").starts_with(&format!("native.c:24: strided-access: {evidence}\n")));
    assert!(scratch.sh("./scoville annotate").contains("^ strided-access ("));
    assert_eq!(explain(&scratch, "profile.scov native.c:24")[0], *cause);
    assert!(Report::is_at(&explain(&scratch, "profile.scov profile.scov")[0], "native.c", 24));
    let refused = scratch.scoville(&["explain", "native.c:1"]).output().unwrap();
    assert!(!refused.status.success() && text(&refused.stderr).contains("no sample is at native.c:1"));
}

#[test]
fn a_few_samples_make_no_cause_whatever_their_share() {
    const PROGRAM: &str = "#include <stdlib.h>
#include <string.h>
#include <time.h>
char from[1 << 18], to[1 << 18];
int main(int count, char **words) {
    long copying = 1000 * atol(words[1]);
    for (long end = clock() + copying; clock() < end;)
        memmove(to, from, sizeof to + 1 - count);
    while (clock() < 70000)
        for (volatile int step = 0; step < 100000; step++) {}
}";
    let scratch = scratch(User::Ordinary, "true");
    scratch.write("brief.c", PROGRAM);
    scratch.sh("gcc -O2 -g brief.c");
    let is_copying = |command| causes_of(&scratch, command).iter().any(|cause| cause["code"] == "copying");
    assert!(!is_copying("./a.out 8") && is_copying("./a.out 200"));
}
