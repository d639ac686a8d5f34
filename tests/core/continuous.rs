//! Recordings that are cut into windows.

use crate::support::{
    Background, Report, Scratch, User, assert_near, each_way, on_path, text, undisturbed, users, wait_until,
};

fn files(scratch: &Scratch) -> Vec<String> {
    let names =
        std::fs::read_dir(scratch.path(".")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<String> = names.filter(|name| name.starts_with("profile.2")).collect();
    names.sort();
    names
}

pub fn sum(scratch: &Scratch, options: &[&str]) -> Report {
    scratch.report(&files(scratch).iter().map(String::as_str).chain(options.iter().copied()).collect::<Vec<_>>())
}

#[test]
fn each_window_opens_alone_and_their_sum_is_the_recording() {
    let prepare = |scratch: Scratch| {
        let scratch = scratch.copy(&["workloads/native"]);
        scratch.sh("make -s OUT=bin split");
        scratch
    };
    each_way(prepare, |way| {
        undisturbed(|| {
            let scratch = way.scratch;
            scratch.sh("rm -f profile.*");
            let said = way.record("--every 0.25 bin/split");
            let names = files(scratch);
            assert!(names.len() >= 4 && said.contains("the last windows"), "{names:?} {said}");
            let alone: Vec<Report> = names.iter().map(|name| scratch.report(&[name, "--stacks"])).collect();
            assert!(alone.iter().all(|window| !window.codes().contains(&"incomplete-profile")));
            assert!(alone[1].percent_under(&["main"]) > 80.0, "{}", alone[1]);
            let (all, time_ms) =
                (sum(scratch, &["--stacks"]), alone.iter().map(|window| window.total("time_ms")).sum::<f64>());
            assert!(
                (all.total("time_ms") - time_ms).abs() < 0.1 && (990.0..1100.0).contains(&time_ms),
                "{time_ms} {all}"
            );
            if way.has_perf {
                // An ordinary user's first system calls have no stack, and on a busy host they take several points.
                let in_main = all.percent_under(&["main"]);
                assert!(in_main > 80.0, "{all}");
                assert_near(100.0 * all.percent_through("split.c", 5) / in_main, 75.0, &all);
            }
            assert_eq!(sum(scratch, &["--threads"]).rows().len(), 1);
            let second = sum(scratch, &["--from", "0.25", "--to", "0.5"]).total("time_ms");
            assert!((second - alone[1].total("time_ms")).abs() < 60.0, "{second} {}", alone[1]);
            assert!(scratch.report(&[&names[2], &names[0]]).codes().contains(&"windows-missing"));
            assert!(scratch.report(&[&names[0], &names[0]]).codes().contains(&"windows-repeated"));
            assert!(!all.codes().contains(&"windows-missing"), "{all}");
            scratch.sh("./scoville export profile.2*.scov --format html -o all.html");
        });
    });
}

#[test]
fn waits_and_the_heap_go_on_across_cuts() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::with(&[]);
    let script = "import time\nheld = b'x' * (64 << 20)\ntime.sleep(0.7)\ndel held\ntime.sleep(0.4)\nsmall = b'y' * (8 << 20)\ntime.sleep(0.1)\n";
    scratch.write("holds.py", script);
    scratch.sh(&format!("./scoville --every 0.2 --waits --heap {} holds.py", python.display()));
    let at = |report: &Report, field, line| report.sum(field, |row| Report::is_at(row, "holds.py", line));
    let waits = sum(&scratch, &["--mine", "--measure", "wait"]);
    assert!((690.0..760.0).contains(&at(&waits, "time_ms", 3)), "{waits}");
    let mebibytes = |report: &Report, line| (at(report, "bytes", line) / f64::from(1 << 20)).round();
    let [allocated, peak] = ["alloc", "peak"].map(|measure| sum(&scratch, &["--mine", "--measure", measure]));
    assert_eq!([2, 6].map(|line| mebibytes(&allocated, line)), [64.0, 8.0], "{allocated}");
    assert_eq!([2, 6].map(|line| mebibytes(&peak, line)), [64.0, 0.0], "{peak}");

    // In one window the script only sleeps, and holds what it made earlier.
    let of = |name: &String, measure| scratch.report(&[name, "--mine", "--measure", measure]);
    let quiet = files(&scratch)
        .into_iter()
        .find(|name| at(&of(name, "wait"), "percent", 3) == 100.0 && of(name, "alloc").rows().is_empty());
    let quiet = quiet.expect("a window within the first sleep");
    assert!((150.0..260.0).contains(&of(&quiet, "wait").total("time_ms")));
    assert_eq!(mebibytes(&of(&quiet, "peak"), 2), 64.0);
    assert!(mebibytes(&of(files(&scratch).last().unwrap(), "peak"), 2) == 0.0);
}

#[test]
fn keep_removes_only_this_recordings_files_and_bad_options_are_refused() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    scratch.write("profile.20000101T000000Z.scov", "another's");
    scratch.sh("./scoville --every 0.1 --keep 2 bin/split");
    assert_eq!((files(&scratch).len(), scratch.read("profile.20000101T000000Z.scov")), (3, "another's".into()));
    for (options, words) in [
        ("--every 1 -o one.scov", "put %t in --output"),
        ("--keep 2", "--every"),
        ("--every 0", "at least 10ms"),
        ("--every 1 --html page.html", "--html"),
    ] {
        let output = scratch.scoville(&options.split(' ').collect::<Vec<_>>()).args(["touch", "ran"]).output().unwrap();
        assert!(text(&output.stderr).contains(words) && !scratch.path("ran").exists(), "{options}: {output:?}");
    }
}

#[test]
fn a_folder_that_goes_away_costs_only_the_windows_of_that_time() {
    let scratch = Scratch::with(&[]);
    let said = scratch.sh("mkdir out; ! ./scoville --every 0.1 -o out/%t.scov sh -c 'sleep 0.3; mv out gone; sleep 0.6; mkdir out; sleep 0.5'");
    assert_eq!(said.matches("Windows are not saved until").count(), 1, "{said}");
    assert!(scratch.sh("ls out/*.scov").lines().count() >= 3, "{said}");
}

/// `bench/run fleet soak` goes on to the thousandth window.
#[test]
fn memory_stays_flat_while_processes_threads_and_code_come_and_go() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    let scratch = Scratch::new(users()[0]).copy(&["fixtures/fleet/churn.py"]);
    let churn = Background::start(scratch.command(python).args(["-W", "ignore", "churn.py"]));
    let mut scoville = Background::start(&mut scratch.scoville(&["attach", &churn.pid(), "--every", "0.04"]));
    let [early, late] = [10, 300].map(|count| {
        wait_until("enough windows are there", || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            files(&scratch).len() > count
        });
        let names = files(&scratch);
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", scoville.pid())).unwrap().count();
        (names[count - 1].clone(), descriptors)
    });
    scoville.signal("INT");
    assert_eq!(scoville.exit_code(), Some(0));
    // A window holds all that the pipeline holds, so its tables show any pile-up that resident memory would hide in noise.
    let [early_size, late_size] = [&early.0, &late.0].map(|name| {
        let profile =
            scoville_profile::read(&std::fs::read(scratch.path(name)).unwrap()[..], scoville_profile::Detail::Totals)
                .unwrap();
        [profile.threads.len(), profile.modules.len(), profile.scripts.len()]
    });
    let limits = [1000, 50, 1000];
    assert!(late_size.iter().zip(limits).all(|(&size, most)| size < most), "{early_size:?} {late_size:?}");
    assert!(late.1 < early.1 + 40, "{early:?} {late:?}");
}
