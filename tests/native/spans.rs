//! Named spans, from the C header and from the Rust crate.

use crate::support::*;
use scoville_profile::{Detail, Profile, Span, SpanKind};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn with_header(user: User) -> Scratch {
    Scratch::new(user).copy(&["../include"]).fixture("spans", "")
}

fn recorded(scratch: &Scratch, arguments: &str) -> Profile {
    scratch.sh(&format!("./scoville {arguments}"));
    scoville_profile::read(std::fs::File::open(scratch.path("profile.scov")).unwrap(), Detail::Times).unwrap()
}

fn named(profile: &Profile, name: &str) -> Vec<Span> {
    profile.spans.iter().copied().filter(|span| profile.span_names[span.name as usize] == name).collect()
}

#[track_caller]
fn assert_a_nap_inside_all(profile: &Profile) {
    let ([all], [nap]) = (&named(profile, "all")[..], &named(profile, "nap")[..]) else { panic!("no spans") };
    assert_eq!((all.kind(), nap.kind(), all.thread), (SpanKind::Plain, SpanKind::Wait, nap.thread));
    assert!(nap.duration_ns >= 50_000_000 && all.start_ns <= nap.start_ns);
    assert!(nap.start_ns + nap.duration_ns <= all.start_ns + all.duration_ns);
    assert!(all.start_ns + all.duration_ns <= profile.summary.duration_ns);
    assert_eq!(named(profile, "buffer").iter().map(|span| span.bytes).collect::<Vec<_>>(), [4096, -4096]);
}

#[test]
fn every_span_of_a_c_program_is_recorded_on_its_thread() {
    for user in users() {
        let scratch = with_header(user);
        for options in ["", "--heap"] {
            let profile = recorded(&scratch, &format!("{options} ./spans"));
            assert_a_nap_inside_all(&profile);
            assert_eq!(["even", "odd", "child"].map(|name| named(&profile, name).len()), [5000, 5000, 1]);
            let [main, worker, child] =
                ["all", "odd", "child"].map(|name| &profile.threads[named(&profile, name)[0].thread as usize]);
            assert!(main.pid == worker.pid && main.tid != worker.tid && main.pid != child.pid);
            assert!(profile.findings.iter().all(|finding| !finding.code.contains("spans")));
        }
    }
}

#[test]
fn a_rust_program_needs_only_the_crate() {
    let scratch = Scratch::new(User::Ordinary);
    let program = r#"use scoville_span::*;
        fn main() {
            let _all = begin("all");
            bytes("buffer", 4096);
            drop(work(&"x".repeat(300)));
            let _nap = wait("nap");
            std::thread::sleep(std::time::Duration::from_millis(50));
            bytes("buffer", -4096);
        }"#;
    scratch.write("main.rs", program);
    let rustc = |arguments: &[&str]| {
        output_of(
            std::process::Command::new("rustc").current_dir(scratch.path(".")).arg("--edition=2021").args(arguments),
        )
    };
    rustc(&["--crate-type=rlib", "--crate-name=scoville_span", &format!("{ROOT}/crates/span/src/lib.rs")]);
    rustc(&["main.rs", "--extern=scoville_span=libscoville_span.rlib"]);
    assert_eq!(scratch.sh("./main"), "");
    let profile = recorded(&scratch, "./main");
    assert_a_nap_inside_all(&profile);
    assert_eq!(named(&profile, &"x".repeat(255))[0].kind(), SpanKind::Work);
}

#[test]
fn spans_that_do_not_pair_up_are_reported() {
    let scratch = with_header(User::Ordinary);
    assert_eq!(recorded(&scratch, "./spans unbalanced").spans.len(), 1);
    let report = scratch.report(&[]);
    let message = report.finding("unbalanced-spans")["message"].as_str().unwrap();
    assert!(message.contains("1 lasted until their thread ended, 1 ends had no begin"), "{message}");
}

#[test]
fn without_scoville_the_program_runs_silently_and_loads_no_ordinary_file() {
    let scratch = with_header(User::Ordinary);
    scratch.write("loud.c", "#include <stdio.h>\n__attribute__((constructor)) void loud(void) { puts(\"loaded\"); }");
    let script = "gcc -shared -fPIC loud.c -o loud.so; ./spans; SCOVILLE_SPANS_V1=$PWD/loud.so ./spans
        SCOVILLE_SPANS_V1=/missing ./spans";
    assert_eq!(scratch.sh(script), "");
}

#[test]
fn a_static_program_runs_and_records_no_spans() {
    let scratch = Scratch::new(User::Ordinary).copy(&["../include"]).fixture("spans", "-static");
    assert_eq!(recorded(&scratch, "./spans").spans.len(), 0);
}

#[test]
fn the_header_compiles_cleanly_in_every_dialect() {
    let Some(_) = on_path("clang") else { return };
    let scratch = Scratch::with(&["../include"]);
    scratch
        .write("use.c", "#include <dlfcn.h>\n#include \"scoville.h\"\nint main(void) { scoville_end(); return 0; }\n");
    for compiler in ["gcc -std=c89", "clang -std=c99", "g++ -std=c++11", "clang++ -xc++", "gcc -DSCOVILLE_DISABLE"] {
        assert_eq!(scratch.sh(&format!("{compiler} -O2 -Wall -Wextra -Wpedantic -Wconversion use.c && ./a.out")), "");
    }
}
