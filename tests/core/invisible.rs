//! A program that scoville starts prints what it prints alone, and ends as it ends alone.

use crate::support::{Report, Scratch, User, Way, each_way, on_path};

const PYTHON: &str = "/usr/bin/python3";

pub fn with_harm(scratch: Scratch) -> Scratch {
    scratch.copy(&["workloads/harm"])
}

#[track_caller]
pub fn assert_sampled(way: &Way, function: &str, at_least_ms: f64) {
    let stacks = way.stacks();
    assert!(stacks.sum("time_ms", |row| Report::passes(row, &[function])) > at_least_ms, "{stacks}");
}

#[test]
fn signals_masks_descriptors_and_errno_are_the_programs_own() {
    each_way(
        |scratch| scratch.fixture("introspect", ""),
        |way| {
            for options in ["", "--sampler agent --rate 10000", "--heap --waits"] {
                assert!(way.assert_same_with(options, "$RUN ./introspect").contains("after an exec"));
                // Ten looks take 60 ms each, so the agent has followed it everywhere.
                if way.has_perf {
                    assert_sampled(way, "look", 500.0);
                }
                // Without perf events each start goes unsampled for some ticks, so the places are counted too.
                let (stacks, threads) = (way.stacks(), way.scratch.report(&["--threads", "--focus", "look"]));
                let burning = way.scratch.marked_line("introspect.c", "BURN_MS(60)");
                let is_a_look = |row: &&serde_json::Value| Report::is_at(row, "introspect.c", burning);
                assert!(stacks.rows().iter().filter(is_a_look).count() >= 8, "{stacks}");
                assert_eq!(threads.rows().len(), 5, "{threads}");
            }
            let inherited = "trap '' PIPE HUP XFSZ USR2; ulimit -Sn 100; exec 7< /dev/null; LD_PRELOAD=libm.so.6";
            way.assert_same(&format!("{inherited} $RUN ./introspect <&-"));
        },
    );
}

#[test]
fn no_call_is_cut_short() {
    each_way(
        |scratch| scratch.fixture("transfers", ""),
        |way| {
            for options in ["", "--sampler agent --rate 10000"] {
                assert_eq!(way.assert_same_with(options, "$RUN ./transfers").matches(" 67108864\n").count(), 6);
            }
            let copy = "$RUN dd if=/dev/urandom of=out bs=4M count=10 status=none; wc -c < out";
            assert_eq!(way.assert_same(copy), "41943040\n");
        },
    );
}

#[test]
fn a_child_that_ends_does_not_cut_a_write() {
    let Some(_) = on_path(PYTHON) else { return };
    each_way(with_harm, |way| {
        let script = format!("$RUN {PYTHON} -u child_exit_cuts_write.py | (sleep 1; wc -c)");
        assert_eq!(way.assert_same(&script), "1000001\n");
    });
}

#[test]
fn a_small_stack_is_not_overrun() {
    each_way(
        |scratch| scratch.fixture("tight_stacks", ""),
        |way| {
            for place in ["coroutine", "thread", "handler", "tiny"] {
                let printed = way.assert_same_with("--sampler agent", &format!("$RUN ./tight_stacks {place}"));
                assert!(printed.ends_with("0 bytes changed\n"), "{place}: {printed}");
                if way.has_perf || ["coroutine", "thread"].contains(&place) {
                    assert_sampled(way, "work", 420.0);
                } else {
                    assert!(way.stacks().percent_in("[unsampled]") > 80.0, "{place}: {}", way.stacks());
                }
            }
        },
    );
}

#[test]
fn an_ignored_sigpipe_stays_ignored() {
    each_way(with_harm, |way| {
        way.scratch.sh("gcc ignored_sigpipe.c -o ignored_sigpipe");
        assert_eq!(way.assert_same("trap '' PIPE; $RUN ./ignored_sigpipe"), "survived\n");
    });
}

#[test]
fn a_signal_for_the_whole_group_reaches_the_program_once_and_spares_scoville() {
    each_way(
        |scratch| scratch,
        |way| {
            for signal in
                ["USR1", "RTMIN", "RTMAX", "XCPU", "XFSZ", "ALRM", "VTALRM", "PROF", "IO", "PWR", "SYS", "ABRT"]
            {
                let program =
                    format!("trap \"echo handled\" {signal}; kill -{signal} 0; for _ in {{1..40000}}; do :; done");
                assert_eq!(way.assert_same(&format!("setsid -w $RUN bash -c '{program}'")), "handled\n", "{signal}");
            }
        },
    );
}

#[test]
fn a_stopped_and_killed_scoville_leaves_no_signal_and_later_children_start_cleanly() {
    let Some(_) = on_path(PYTHON) else { return };
    each_way(with_harm, |way| {
        let later = "import os, subprocess; os.wait(); subprocess.run(['echo', 'child']); os.system('echo shell')";
        way.scratch.write("both.py", way.scratch.read("stray_sigurg.py") + "import sys; sys.stdout.flush()\n" + later);
        let printed =
            way.scratch.sh(&format!("({} ./scoville {PYTHON} both.py 2>&1 || true) 2> /dev/null | cat", way.before));
        let own: Vec<_> = printed.lines().filter(|line| !line.starts_with("scoville: ")).collect();
        assert_eq!(own, ["0 signals", "child", "shell"]);
    });
}

#[test]
fn a_set_user_id_child_keeps_its_privilege() {
    let (Some(_), User::Root) = (on_path(PYTHON), crate::support::users()[0]) else { return };
    let scratch = Scratch::new(User::Root);
    scratch.sh("cp /usr/bin/id id; chown 65533 id; chmod 4755 id");
    // Denying perf events with a filter would take the privilege too.
    let way = Way { scratch: &scratch, has_perf: true, before: "setpriv --reuid=65534 --regid=65534 --clear-groups" };
    let script = "import os; [0 for _ in range(2_000_000)]; os.execv('./id', ['id', '-u'])";
    for command in [format!("{PYTHON} -c \"{script}\""), "./id -u".to_owned()] {
        assert_eq!(way.assert_same(&format!("$RUN {command}")), "65533\n");
    }
}

#[test]
fn a_child_that_becomes_another_user_starts_cleanly() {
    let User::Root = crate::support::users()[0] else { return };
    let scratch = Scratch::new(User::Root).fixture("deny", "");
    for before in ["", "./deny perf"] {
        let way = Way { scratch: &scratch, has_perf: before.is_empty(), before };
        for wrapper in [
            "setpriv --reuid=65534",
            "unshare -pf --mount-proc",
            "unshare -U",
            "env -i",
            "setpriv --securebits=+noroot",
        ] {
            assert_eq!(way.assert_same(&format!("$RUN {wrapper} /bin/sh -c '/bin/echo fine'")), "fine\n");
        }
    }
}

#[test]
fn a_program_under_a_seccomp_filter_of_its_own_is_left_alone() {
    each_way(
        |scratch| scratch.fixture("sandboxed", ""),
        |way| {
            // A second filter that passes every hook cannot be noticed.
            for how in ["prctl", "syscall", "dlsym", "raw"].into_iter().filter(|&how| way.has_perf || how != "raw") {
                assert_eq!(way.assert_same_with("--sampler agent", &format!("$RUN ./sandboxed {how}")), "survived\n");
                assert_eq!(way.assert_same_with("--heap", &format!("$RUN ./sandboxed {how}")), "survived\n");
                let said = way.stacks().finding("heap-incomplete").to_string();
                assert!(said.contains("sandboxed entered a sandbox"), "{said}");
            }
        },
    );
}

#[test]
fn a_program_keeps_what_its_limits_allow() {
    each_way(
        |scratch| scratch.fixture("many_threads", ""),
        |way| {
            for limit in ["-l 8192; lock=1", "-i 60", "-i 0", "-v 14000"] {
                way.assert_same(&format!("$RUN bash -c 'ulimit {limit}; ./many_threads $lock'"));
            }
            let many: String = (0..260).map(|number| format!("V{number}= ")).collect();
            assert_eq!(
                way.assert_same(&format!("env -i {many} $RUN ./many_threads")),
                "64 threads, a timer, a child\n"
            );
        },
    );
}

#[test]
fn programs_that_go_past_the_c_library_do_what_they_do_alone() {
    let build = |scratch: Scratch| {
        let scratch = scratch.copy(&["fixtures/harm", "workloads/native/burn.h"]);
        scratch.sh("./build");
        scratch
    };
    each_way(build, |way| {
        for options in ["", "--sampler agent --heap"] {
            assert_eq!(way.assert_same_with(options, "$RUN ./cases"), way.scratch.read("expected"));
        }
        // Where perf events serve a thread, the agent leaves it alone.
        assert_eq!(way.record("./odd timers 2>/dev/null"), if way.has_perf { "timers 0\n" } else { "timers 1\n" });
    });
}

#[test]
fn the_agent_exports_only_what_its_table_lists() {
    let table =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/crates/agent/library/wrapped.rs")).unwrap();
    let scratch = Scratch::with(&[]);
    for (option, listed) in [("", table.split("#[heap]").next().unwrap()), ("--heap", &table)] {
        let mut wanted: Vec<&str> = listed.lines().filter_map(|line| line.split('"').nth(1)).collect();
        let exports =
            scratch.sh(&format!("./scoville {option} sh -c 'nm -D --defined-only $SCOVILLE_SPANS_V1' 2>/dev/null"));
        let names =
            exports.lines().filter(|line| !line.contains(" A ")).filter_map(|line| line.split([' ', '@']).nth(2));
        let mut found: Vec<&str> = names.filter(|name| !name.starts_with("scoville_")).collect();
        wanted.sort_unstable();
        found.sort_unstable();
        assert_eq!(found, wanted);
    }
}
