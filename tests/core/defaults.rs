//! With no option, nothing leaks, is lost or misleads.

use crate::support::*;

const BUSY: &str = "sh -c 'i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; sleep 0.1; :'";

#[test]
fn every_export_is_private_and_no_file_has_a_password() {
    let scratch = Scratch::with(&[]);
    scratch.sh(&format!(
        "umask 022; ./scoville --html page.html {BUSY} sh --password=hunter2 https://me:hunter2@example.org"
    ));
    let exports = "for format in firefox flamegraph speedscope pprof folded trace html scov; do
        ./scoville export --format $format -o out.$format; done; ./scoville timeline --svg out.svg >/dev/null";
    scratch.sh(&format!("umask 022; {exports}; chmod 644 out.*; {exports}; rm out.scov.old"));
    assert_eq!(scratch.sh("stat -c %a page.html out.* | sort -u"), "600\n");
    assert_eq!(scratch.sh("zgrep -l hunter2 page.html out.* profile.scov || true"), "");
    let said = scratch.sh("./scoville report --processes --json; cat out.speedscope");
    assert!(said.contains("--password=***") && said.contains("me:***@") && !said.contains("hunter2"), "{said}");
}

/// Runs a script on a disk of its own, of 256 KiB.
fn on_a_small_disk(script: &str) -> String {
    let scratch = Scratch::new(users()[0]);
    scratch.write("script", format!("mkdir disk; mount -t tmpfs -o size=256k tmpfs disk; cd disk; {script}"));
    scratch.sh("unshare -Urm sh script 2>&1").replace("\n  ", " ")
}

#[test]
fn a_run_that_could_not_be_saved_fails_and_names_the_old_file() {
    let said = on_a_small_disk(
        "../scoville --html page.html true 2>/dev/null; cksum profile.scov page.html >../sums
        head -c 1M /dev/zero >filler 2>/dev/null
        ../scoville sleep 0.1; echo profile $?
        ../scoville sh -c 'exit 3' 2>/dev/null; echo own $?
        ../scoville -o /dev/null --html page.html true; echo page $?
        ../scoville --every 0.05 sleep 0.2 2>/dev/null; echo windows $?
        cksum profile.scov page.html | cmp - ../sums && echo unchanged",
    );
    let parts = ["profile 125", "own 3", "page 125", "windows 125", "unchanged"];
    assert!(parts.iter().all(|part| said.contains(part)), "{said}");
    assert!(
        said.contains("profile.scov is still the earlier run") && said.contains("page.html, which is still the old"),
        "{said}"
    );
}

#[test]
fn windows_leave_most_of_the_disk_free() {
    let said = on_a_small_disk("../scoville --every 0.01 sleep 1.5; echo status $? used $(du -k . | cut -f1)");
    let used: u32 = said.rsplit(' ').next().unwrap().trim().parse().unwrap();
    assert!(said.contains("status 0") && (4..=64).contains(&used), "{said}");
    assert_eq!(said.matches("the oldest are removed").count(), 1, "{said}");
}

#[test]
fn credentials_are_refused_for_plain_http_to_another_machine() {
    let scratch = Scratch::with(&[]);
    for (variable, format) in
        [("PYROSCOPE_AUTH_TOKEN=sesame", "pyroscope"), ("OTEL_EXPORTER_OTLP_HEADERS=Key=sesame", "otlp")]
    {
        let said =
            scratch.sh(&format!("! {variable} ./scoville --push shop.invalid:4040 --push-format {format} touch ran"));
        assert!(said.contains("https://") && !said.contains("sesame") && !scratch.path("ran").exists(), "{said}");
    }
}
