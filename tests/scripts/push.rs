//! Profiles that are pushed, as a mock with Pyroscope's rules receives them.

use crate::support::{
    Background, Listening, Report, Scratch, User, assert_near, installed, on_path, skip, text, undisturbed, users,
    wait_until,
};
use serde_json::Value;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const DIRECT: &str = "NO_PROXY=127.0.0.1 no_proxy=127.0.0.1";

fn mock(scratch: &Scratch, answers: &[&str]) -> Option<Listening> {
    Some(Listening::start(scratch, &installed("otlp/bin/python")?, &[&["mock.py"], answers].concat()))
}

fn received(mock: &Listening) -> Vec<Value> {
    mock.requests().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn total(requests: &[Value], kind: &str) -> f64 {
    requests.iter().filter(|request| request["type"] == kind).map(|request| request["total"].as_f64().unwrap()).sum()
}

fn windows(scratch: &Scratch, options: &str) -> Report {
    Report::parse(scratch.sh(&format!("./scoville report --json -n 0 profile.*.scov {options}")).as_bytes())
}

fn with_split() -> Scratch {
    Scratch::native(User::Ordinary, &["split", "waits"]).copy(&["fixtures/fleet"])
}

#[test]
fn each_measure_of_each_window_arrives_with_its_labels_and_credentials() {
    let scratch = with_split();
    let secrets = "PYROSCOPE_BASIC_AUTH_USER=ann PYROSCOPE_BASIC_AUTH_PASSWORD=hunter2 PYROSCOPE_TENANT_ID=tenant7 \
                   OTEL_EXPORTER_OTLP_HEADERS='Authorization=Basic%20YW5uOmh1bnRlcjI=,X-Scope-OrgID=tenant7'";
    for (format, service) in [("pyroscope", "service_name"), ("otlp", "service.name")] {
        let Some(mock) = mock(&scratch, &[]) else { return };
        let push = format!("--push http://{} --push-format {format} --label 'zone=a b,c=\"d\"'", mock.address);
        let said = scratch.sh(&format!(
            "rm -f *.scov; {DIRECT} {secrets} ./scoville -vv --every 0.4 --waits --heap {push} bin/waits"
        ));
        let requests = received(&mock);
        assert!(said.contains(&format!("pushed {0} of {0} profiles", requests.len())), "{said}");
        for request in &requests {
            let (labels, status) = (&request["labels"], &request["status"]);
            assert!(status == 200 && labels[service] == "waits" && labels["zone"] == "a b,c=\"d\"", "{request}");
            assert!(
                request["authorization"] == "Basic YW5uOmh1bnRlcjI=" && request["tenant"] == "tenant7",
                "{request}"
            );
        }
        for (kind, measure, field, scale) in [
            ("cpu", "cpu", "time_ms", 1e6),
            ("off_cpu", "wait", "time_ms", 1e6),
            ("wall", "wall", "time_ms", 1e6),
            ("alloc_space", "alloc", "bytes", 1.0),
        ] {
            let recorded = windows(&scratch, &format!("--measure {measure}")).total(field);
            assert!(
                recorded > 0.0 && (total(&requests, kind) / scale - recorded).abs() < 5.0,
                "{format} {kind}: {recorded} {requests:?}"
            );
        }
        let stored = scratch.sh("for file in *.scov; do ./scoville export $file --format html -o - ; done | grep -c 'hunter2\\|tenant7' || true");
        assert!(
            stored == "0\n" && ["hunter2", "YW5u", "tenant7"].iter().all(|secret| !said.contains(secret)),
            "{said}"
        );
    }
}

#[test]
fn a_busy_or_failing_server_is_tried_again_and_a_refusal_is_counted() {
    let scratch = with_split();
    let Some(mock) = mock(&scratch, &["429", "503", "422"]) else { return };
    let push = format!("{DIRECT} PYROSCOPE_AUTH_TOKEN=sesame ./scoville --json --every 0.5 --push {}", mock.address);
    let said = scratch.sh(&format!("{push} sh -c 'bin/split; sleep 1'"));
    let requests = received(&mock);
    let time = |index: usize| requests[index]["time"].as_f64().unwrap();
    assert!(time(1) - time(0) >= 2.0 && requests[3..].iter().all(|request| request["status"] == 200), "{requests:?}");
    let counts = format!("pushed {} of {} profiles", requests.len() - 3, requests.len() - 2);
    assert!(said.contains("429 Too Many Requests. It will be tried again") && said.contains(&counts), "{said}");
    assert!(said.contains("push-dropped") && said.contains("no such user") && !said.contains("sesame"), "{said}");
}

#[test]
fn a_stalled_or_absent_server_costs_no_sample_and_no_exit_status() {
    let scratch = with_split();
    let Some(mock) = mock(&scratch, &["stall"]) else { return };
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    for address in [&mock.address, &closed] {
        let said = scratch.sh(&format!(
            "rm -f *.scov; {DIRECT} ./scoville --every 0.2 --push {address} sh -c 'bin/split; exit 7' || echo status $?"
        ));
        assert!(said.contains("status 7") && said.contains("pushed 0 of"), "{said}");
        let all = windows(&scratch, "--stacks");
        assert!(all.total("lost") == 0.0 && all.percent_under(&["main"]) > 90.0, "{all}");
    }
}

#[test]
fn bad_options_are_refused_before_the_program_runs_and_quote_no_password() {
    let scratch = Scratch::with(&[]);
    for (options, words) in [
        ("--push http://ann:hunter2@127.0.0.1:1", "PYROSCOPE_BASIC_AUTH_USER"),
        ("--push ftp://ann:hunter2@127.0.0.1", "speaks HTTP"),
        ("--push 127.0.0.1:1 --label 7up=x", "begins with neither"),
        ("--push 127.0.0.1:1 --label zone", "KEY=VALUE"),
        ("--label zone=a", "--push"),
    ] {
        let output = scratch.scoville(&options.split(' ').collect::<Vec<_>>()).args(["touch", "ran"]).output().unwrap();
        let said = text(&output.stderr);
        assert!(
            said.contains(words) && !said.contains("hunter2") && !scratch.path("ran").exists(),
            "{options}: {said}"
        );
    }
}

fn is_traced(pid: &str) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let mut statuses = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
    statuses.any(|status| !status.contains("TracerPid:\t0\n"))
}

/// Records a server while two clients keep it busy.
fn record_under_load(scratch: &Scratch, server: &mut std::process::Command, options: &str) {
    let server = Background::start(server.stdout(std::fs::File::create(scratch.path("log")).unwrap()));
    wait_until("the server listens", || scratch.read("log").contains("Ctrl-C"));
    let address = scratch.read("log").split("Listening on http://").nth(1).unwrap().lines().next().unwrap().to_owned();
    let is_over = AtomicBool::new(false);
    let client = || {
        for _ in (0..2000).take_while(|_| !is_over.load(Relaxed)) {
            let (mut stream, mut answer) = (std::net::TcpStream::connect(&address).unwrap(), String::new());
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).unwrap();
            assert!(answer.contains("200 OK") && !is_traced(&server.pid()), "{answer}");
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(client);
        scope.spawn(client);
        let attach = format!(
            "rm -f *.scov *.pb.gz; {DIRECT} ./scoville attach {} --every 1 --duration 3 {options}",
            server.pid()
        );
        let output = scratch.command("bash").args(["-c", &attach]).output().unwrap();
        is_over.store(true, Relaxed);
        assert!(text(&output.stderr).contains("pushed 3 of 3 profiles"), "{}", text(&output.stderr));
    });
}

#[test]
fn live_servers_are_pushed_with_the_right_lines_and_are_never_traced() {
    if users()[0] != User::Root {
        return skip("BPF needs root");
    }
    let (Some(puma), Some(python), Some(go)) =
        (on_path("/usr/bin/puma"), installed("python-3.12/bin/python"), on_path("go"))
    else {
        return;
    };
    let scratch = Scratch::new(User::Root).copy(&["fixtures/fleet"]);
    let assert_shares = |file: &str, weight_at: &dyn Fn(&str) -> f64, all: f64| {
        let [heavy, light] =
            ["HOT75", "HOT25"].map(|mark| weight_at(&format!("{file}:{}", scratch.marked_line(file, mark))));
        assert!(heavy + light > 0.8 * all, "{file}: {heavy} and {light} of {all}");
        assert_near(100.0 * heavy / (heavy + light), 75.0, &windows(&scratch, "--stacks"));
    };
    undisturbed(|| {
        let Some(mock) = mock(&scratch, &[]) else { return };
        let mut server = scratch.command(&puma);
        record_under_load(
            &scratch,
            server.args(["-t", "4:4", "-b", "tcp://127.0.0.1:0", "server.ru"]),
            &format!("--push {}", mock.address),
        );
        let top = scratch.sh(&format!("{} tool pprof -unit=ns -top -lines -nodefraction=0 cpu.*.pb.gz", go.display()));
        let cumulative = |place: &str| {
            let row = top.lines().find(|row| row.ends_with(place)).unwrap_or_else(|| panic!("no {place} in {top}"));
            row.split_whitespace().nth(3).unwrap().trim_end_matches("ns").parse().unwrap()
        };
        assert_shares("server.ru", &cumulative, total(&received(&mock), "cpu"));
        assert_eq!(received(&mock)[0]["labels"]["service_name"], "puma");
    });
    undisturbed(|| {
        let Some(mock) = mock(&scratch, &[]) else { return };
        record_under_load(
            &scratch,
            scratch.command(&python).arg("server.py"),
            &format!("--push {} --push-format otlp", mock.address),
        );
        let requests = received(&mock);
        let through = |place: &str| requests.iter().filter_map(|request| request["through"][place].as_f64()).sum();
        assert_shares("server.py", &through, total(&requests, "cpu"));
        assert!(requests[0]["build_ids"].as_array().unwrap().iter().any(|id| id.as_str().unwrap().len() == 40));
    });
}

#[test]
fn otlp_does_not_repeat_a_request_that_got_500_and_no_series_counts_objects() {
    let scratch = with_split();
    let Some(mock) = mock(&scratch, &["500"]) else { return };
    let said =
        scratch.sh(&format!("{DIRECT} ./scoville --every 0.3 --push {} --push-format otlp bin/split", mock.address));
    assert!(said.contains(&format!("pushed {} of {}", received(&mock).len() - 1, received(&mock).len())), "{said}");
    scratch.sh(&format!("{DIRECT} ./scoville --heap --waits --push {} bin/waits", mock.address));
    let types = scratch.sh("zcat alloc_space.*.pb.gz | grep -ao 'alloc_[a-z]*' | sort -u");
    assert!(types.starts_with("alloc_space") && types.lines().count() == 1, "{types}");
}

#[test]
fn a_long_run_is_pushed_in_windows_and_saved_whole() {
    let scratch = with_split();
    let Some(mock) = mock(&scratch, &[]) else { return };
    let said =
        scratch.sh(&format!("{DIRECT} ./scoville --push {} sh -c 'bin/split; sleep 15; bin/split'", mock.address));
    assert!(said.contains("pushed 2 of 2") && scratch.sh("ls profile*") == "profile.scov\n", "{said}");
    let (whole, pushed_ms) = (scratch.report(&["--stacks"]), total(&received(&mock), "cpu") / 1e6);
    assert!((whole.total("time_ms") - pushed_ms).abs() < 5.0 && pushed_ms > 1900.0, "{pushed_ms} {whole}");
}

#[test]
fn several_processes_keep_their_own_service_names() {
    let scratch = with_split();
    let Some(mock) = mock(&scratch, &[]) else { return };
    scratch.sh("cp bin/split shop; cp /bin/sh queue");
    let shop = Background::start(scratch.command("./shop").arg("600"));
    let queue = Background::start(scratch.command("./queue").args(["-c", "while :; do bin/split 2; done"]));
    scratch.sh(&format!(
        "{DIRECT} ./scoville attach {} {} --duration 2 --every 1 --push {}",
        shop.pid(),
        queue.pid(),
        mock.address
    ));
    let mut by_service = std::collections::BTreeMap::<String, f64>::new();
    for request in received(&mock) {
        let service = request["labels"]["service_name"].as_str().unwrap().to_owned();
        *by_service.entry(service).or_default() += request["total"].as_f64().unwrap();
    }
    assert_eq!(Vec::from_iter(by_service.keys()), ["queue", "shop"]);
    let own_ms = windows(&scratch, "--process shop").total("time_ms");
    assert!((by_service["shop"] / 1e6 - own_ms).abs() < 1.0 && by_service["queue"] > 2e8, "{by_service:?} {own_ms}");
}
