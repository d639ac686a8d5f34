//! Script frames from the kernel: the process is never traced.

use crate::support::{
    Background, Report, Scratch, User, assert_near, installed, on_path, skip, text, undisturbed, users,
};

const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

fn as_root(paths: &[&str]) -> Option<Scratch> {
    if users()[0] != User::Root {
        skip("BPF needs root");
        return None;
    }
    Some(Scratch::new(User::Root).copy(paths).fixture("deny", ""))
}

/// With ptrace refused, only BPF can give script frames.
fn attach(scratch: &Scratch, before: &str, command: &str, options: &str) -> (Report, String) {
    let said =
        scratch.sh(&format!("{command} >/dev/null & ./deny ptrace {before} ./scoville attach $! {options}; wait"));
    (scratch.report(&["--stacks"]), said)
}

#[track_caller]
fn assert_split(scratch: &Scratch, stacks: &Report, file: &str) {
    let [heavy, light] = ["HOT75", "HOT25"].map(|mark| stacks.percent_through(file, scratch.marked_line(file, mark)));
    assert!(heavy + light > 80.0 && !stacks.codes().contains(&"traced"), "{stacks}");
    assert_near(100.0 * heavy / (heavy + light), 75.0, stacks);
}

#[test]
fn every_python_has_its_frames_among_the_native_ones() {
    let Some(scratch) = as_root(&["workloads/python/sandwich.py"]) else { return };
    scratch.sh("sed -i 's/range(10)/range(20)/; s/0.15/0.03/; s/0.05/0.01/' sandwich.py");
    for version in ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"] {
        let Some(python) = installed(&format!("python-{version}/bin/python")) else { continue };
        undisturbed(|| {
            let (stacks, said) = attach(&scratch, "", &format!("{} sandwich.py", python.display()), "");
            assert_split(&scratch, &stacks, "sandwich.py");
            assert!(
                stacks.percent_under(&["outer", "key", "deflate"]) > 55.0 && !said.contains("pause"),
                "{said}{stacks}"
            );
        });
    }
}

#[test]
fn every_ruby_has_its_frames_among_the_native_ones() {
    let Some(scratch) = as_root(&["workloads/ruby/hot.rb"]) else { return };
    let rubies = ["2.7", "3.2", "3.3", "3.4", "4.0"].map(|version| installed(&format!("ruby-{version}/bin/ruby")));
    for ruby in rubies.into_iter().chain([on_path("/usr/bin/ruby")]).flatten() {
        undisturbed(|| {
            let (stacks, _) = attach(&scratch, "", &format!("{} --disable-gems hot.rb 0.9", ruby.display()), "");
            assert_split(&scratch, &stacks, "hot.rb");
            assert!(stacks.percent_under(&["Object#heavy", "Array#sort"]) > 55.0, "{stacks}");
        });
    }
}

#[test]
fn two_capabilities_are_enough_and_without_them_the_reason_is_given() {
    let (Some(scratch), Some(python)) =
        (as_root(&["workloads/python/sandwich.py"]), installed("python-3.12/bin/python"))
    else {
        return;
    };
    let command = format!("{AS_NOBODY} {} sandwich.py", python.display());
    let capable = format!("sleep 0.1; ./deny ptrace {AS_NOBODY} --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon");
    undisturbed(|| {
        scratch.sh(&format!("{command} & {capable} ./scoville attach $! --sampler bpf; wait"));
        assert_split(&scratch, &scratch.report(&["--stacks"]), "sandwich.py");
    });
    let attach = format!("{AS_NOBODY} ./scoville attach $! --duration 0.3");
    let said =
        scratch.sh(&format!("{command} & sleep 0.2; {attach} --sampler bpf || echo status $?; {attach}; kill $!"));
    assert!(
        said.contains("status 1") && said.contains("cannot use BPF: it needs root, or CAP_BPF and CAP_PERFMON"),
        "{said}"
    );
    assert!(said.contains("sandwich.py:12") && !said.contains("traced"), "{said}");
}

#[test]
fn time_in_the_kernel_has_its_script_line_and_its_functions() {
    let (Some(scratch), Some(python)) = (as_root(&[]), installed("python-3.12/bin/python")) else { return };
    scratch.write("reads.py", "import os, time\nwhile time.thread_time() < 0.8:\n    os.urandom(1 << 20)\n");
    let (stacks, _) = attach(&scratch, "", &format!("{} reads.py", python.display()), "");
    let is_under_the_line = |row: &serde_json::Value| {
        row["module"] == "[kernel]"
            && row["frames"].as_array().unwrap().iter().any(|it| Report::is_at(it, "reads.py", 3))
    };
    assert!(stacks.sum("percent", is_under_the_line) > 80.0, "{stacks}");
}

#[test]
fn dead_code_gets_no_other_codes_name_and_a_deep_stack_keeps_its_top() {
    let Some(scratch) = as_root(&["fixtures/fleet/reborn.py"]) else { return };
    for version in ["3.10", "3.11", "3.14"] {
        let Some(python) = installed(&format!("python-{version}/bin/python")) else { continue };
        let output = crate::support::output_of(scratch.scoville(&["--sampler", "bpf"]).arg(&python).arg("reborn.py"));
        let stacks = scratch.report(&["--stacks"]);
        let samples = |path: &[&str]| stacks.sum("samples", |row| Report::passes(row, path));
        assert_eq!(samples(&["calls_one", "two"]) + samples(&["calls_two", "one"]), 0.0, "{version}: {stacks}");
        let [one, two] = ["calls_one", "calls_two"].map(|caller| samples(&["<module>", caller]));
        assert!(one + two > 0.6 * stacks.total("samples"), "{version}: {stacks}{}", text(&output.stderr));
        let bottom = scratch.marked_line("reborn.py", "DEEP");
        assert!(stacks.percent_through("reborn.py", bottom) > 15.0, "{version}: {stacks}");
        // A sample on the way down or up can be whole.
        let is_whole_at_the_bottom = |row: &serde_json::Value| {
            let frames = row["frames"].as_array().unwrap();
            row["complete"] == true && frames.iter().any(|frame| Report::is_at(frame, "reborn.py", bottom))
        };
        assert_eq!(stacks.sum("samples", is_whole_at_the_bottom), 0.0, "{version}: a cut stack is whole in {stacks}");
    }
}

#[test]
fn several_processes_are_recorded_together_with_their_forks() {
    let (Some(scratch), Some(python)) = (as_root(&["workloads/ruby/hot.rb"]), installed("python-3.12/bin/python"))
    else {
        return;
    };
    let Some(ruby) = installed("ruby-3.4/bin/ruby") else { return };
    scratch.write("forks.py", "import os, time\ntime.sleep(0.5)\nif os.fork(): os.wait()\nelse:\n    while time.thread_time() < 0.5: sum(range(9999))\n");
    let one = Background::start(scratch.command(python).arg("forks.py"));
    let other = Background::start(scratch.command(ruby).args(["hot.rb", "0.5"]));
    let refusal = scratch.sh(&format!("./scoville attach {} 2147483647 || echo status $?", one.pid()));
    assert!(refusal.contains("no running process 2147483647") && refusal.contains("status 1"), "{refusal}");
    scratch.sh(&format!("./deny ptrace ./scoville attach {} {}", one.pid(), other.pid()));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_through("forks.py", 5) > 30.0 && stacks.percent_under(&["Object#heavy"]) > 15.0, "{stacks}");
}

#[test]
fn freed_ruby_code_gets_no_other_codes_file() {
    let (Some(scratch), Some(ruby)) = (as_root(&["fixtures/fleet/reborn.rb"]), installed("ruby-3.4/bin/ruby")) else {
        return;
    };
    let (stacks, _) = attach(&scratch, "", &format!("{} reborn.rb", ruby.display()), "");
    let is_crossed = |row: &serde_json::Value, function, file: &str| {
        let has_file = |frame: &serde_json::Value| frame["file"].as_str().is_some_and(|path| path.ends_with(file));
        Report::passes(row, &[function]) && row["frames"].as_array().unwrap().iter().any(has_file)
    };
    assert_eq!(
        stacks.sum("samples", |row| is_crossed(row, "Object#one", "two.rb") || is_crossed(row, "Object#two", "one.rb")),
        0.0,
        "{stacks}"
    );
    assert!(stacks.sum("samples", |row| Report::passes(row, &["<main>", "Object#one"])) > 50.0, "{stacks}");
}

#[test]
fn programs_at_the_same_addresses_and_one_without_its_main_thread_are_read() {
    let Some(scratch) = as_root(&[]) else { return };
    let [Some(one), Some(other)] = ["3.11", "3.13"].map(|version| installed(&format!("python-{version}/bin/python")))
    else {
        return;
    };
    let script = "import ctypes, os, threading, time\ndef work():\n    while time.thread_time() < 0.6: sum(range(9999))\n    os._exit(0)\n\
                  threading.Thread(target=work).start()\nctypes.CDLL(None).pthread_exit(0)\n";
    scratch.write("orphan.py", script);
    let start = |python: &std::path::Path| format!("setarch -R {} orphan.py &", python.display());
    scratch.sh(&format!(
        "{} first=$!; {} sleep 0.2; ./deny ptrace ./scoville attach $first $!; wait",
        start(&one),
        start(&other)
    ));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_through("orphan.py", 3) > 80.0, "{stacks}");
}
