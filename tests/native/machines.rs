//! Containers and namespaces that hide or fake what the kernel says.

use crate::support::{Report, Scratch, User, on_path, users};

/// Runs a script in namespaces of its own, with perf events and without.
fn in_namespaces(flags: &str, prepare: &str, check: impl Fn(&Scratch, &str, bool)) {
    let scratch = Scratch::native(users()[0], &["split"]).fixture("deny", "");
    let own_root = if scratch.user == User::Root { "" } else { "-r" };
    for before in ["", "./deny perf"] {
        scratch.write("inside.sh", format!("{prepare}\n{before} ./scoville --waits bin/split"));
        check(&scratch, &scratch.sh(&format!("unshare {own_root} {flags} bash -e inside.sh")), before.is_empty());
    }
}

#[track_caller]
fn assert_whole_split(scratch: &Scratch, said: &str, _: bool) {
    let stacks = scratch.report(&["--stacks"]);
    let (hot, total_ms) = (stacks.percent_under(&["main", "hot_three_quarters"]), stacks.total("time_ms"));
    assert!((65.0..85.0).contains(&hot) && (950.0..1100.0).contains(&total_ms), "{said}{stacks}");
    let late = scratch.report(&["--from", "0.3", "--to", "60"]).total("time_ms");
    assert!((600.0..total_ms).contains(&late), "{late} ms: {said}");
}

#[test]
fn the_proc_of_another_pid_namespace_is_named_as_the_cause() {
    in_namespaces("-pf", "", |scratch, said, has_perf| {
        assert!(said.contains("another PID namespace") && !said.contains("deleted or replaced"), "{said}");
        if has_perf {
            assert_whole_split(scratch, said, true);
        }
    });
    in_namespaces("-pf --mount-proc", "", assert_whole_split);
}

#[test]
fn a_time_namespace_moves_no_sample() {
    for offset in ["-20", "100000"] {
        in_namespaces(&format!("-Tf --monotonic={offset}"), "", assert_whole_split);
    }
}

/// lxcfs numbers a container's CPUs from 0, whichever they are.
#[test]
fn a_faked_list_of_cpus_loses_no_sample() {
    let fake = "echo 0 > online; mount --bind online /sys/devices/system/cpu/online
        taskset -pc $(taskset -pc $$ | grep -o '[0-9]*$') $$ > /dev/null";
    in_namespaces("-m", fake, assert_whole_split);
}

/// It has no perf events and no `schedstat`, and calls itself Linux 4.4.
#[test]
fn gvisor_gets_the_true_total_and_the_true_reason() {
    let (Some(runsc), User::Root) = (on_path("/usr/bin/runsc"), users()[0]) else { return };
    let scratch = Scratch::native(User::Root, &["split"]);
    let record = |options: &str| {
        let inside = format!("./scoville --json -n 0 {options} bin/split 2>&1 | grep ^{{");
        Report::parse(
            scratch.sh(&format!("{} --network=none --ignore-cgroups do sh -c '{inside}'", runsc.display())).as_bytes(),
        )
    };
    let lines = record("");
    assert!((950.0..1500.0).contains(&lines.total("time_ms")), "{lines}");
    assert_eq!(lines.codes(), ["agent-unavailable"]);
    let lines = record("--sampler pause");
    let [hot, cool] = ["hot_three_quarters", "hot_one_quarter"].map(|name| lines.percent_in(name));
    assert!(hot + cool > 10.0 && hot > 1.5 * cool, "{lines}");
}
