//! A program that scoville starts prints what it prints alone, and ends as it ends alone.

mod support;
use support::{Report, Scratch, User, Way, each_way, installed, on_path};

const PYTHON: &str = "/usr/bin/python3";

fn with_harm(scratch: Scratch) -> Scratch {
    scratch.copy(&["workloads/harm"])
}

#[track_caller]
fn assert_sampled(way: &Way, function: &str, at_least_ms: f64) {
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
                assert_sampled(way, "look", 500.0);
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
    let (Some(_), User::Root) = (on_path(PYTHON), support::users()[0]) else { return };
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
    let User::Root = support::users()[0] else { return };
    let scratch = Scratch::new(User::Root).fixture("deny", "");
    for before in ["", "./deny perf"] {
        let way = Way { scratch: &scratch, has_perf: before.is_empty(), before };
        for wrapper in ["setpriv --reuid=65534", "unshare -pf --mount-proc", "unshare -U", "env -i"] {
            assert_eq!(way.assert_same(&format!("$RUN {wrapper} /bin/sh -c '/bin/echo fine'")), "fine\n");
        }
    }
}

#[test]
fn programs_that_cannot_take_the_agent_run_as_alone() {
    let Some(_) = on_path("musl-gcc").and(on_path("clang")) else { return };
    let builds = [
        ("gcc -fsanitize=address", "has a sanitizer"),
        ("gcc -fsanitize=leak", "has a sanitizer"),
        ("clang -fsanitize=address", "has a sanitizer"),
        ("gcc -static", "statically linked"),
        ("musl-gcc", "another C library"),
        #[cfg(target_arch = "x86_64")]
        ("clang -m32 -nostdlib -e main -pie -fPIC /lib32/libc.so.6", "32-bit"),
    ];
    let source = "int dprintf(int, const char *, ...), system(const char *); void exit(int);
        int main(void) { for (volatile int i = 0; i < 200000000; i++); dprintf(1, \"%d\\n\", system(\"/bin/echo child\")); exit(3); }";
    for (compiler, reason) in builds {
        let build = |scratch: Scratch| {
            scratch.write("odd.c", source);
            scratch.sh(&format!("{compiler} -g odd.c -o odd"));
            scratch
        };
        each_way(build, |way| {
            for script in ["$RUN sh -c './odd; exit'", "$RUN ./odd"] {
                assert_eq!(way.assert_same(script), "child\n0\n", "{compiler}");
                let stacks = way.stacks();
                if !way.has_perf {
                    assert!(
                        stacks.finding("agent-unavailable")["message"].as_str().unwrap().contains(reason),
                        "{stacks}"
                    );
                    assert!(stacks.percent_in("[unsampled]") > 70.0, "{stacks}");
                } else if reason != "32-bit" {
                    assert!(stacks.percent_in("main") > 70.0, "{compiler}: {stacks}");
                }
            }
        });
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
fn go_keeps_its_preemption_signal() {
    let Some(go) = on_path("/usr/bin/go") else { return };
    let build = |scratch: Scratch| {
        let scratch = with_harm(scratch);
        let go = go.display();
        scratch.sh(&format!(
            "{go} build -o static go_preempt.go; {go} build -ldflags=-linkmode=external -o dynamic go_preempt.go"
        ));
        scratch
    };
    each_way(build, |way| {
        let runs = [("", "./static"), ("--sampler agent", "./dynamic"), ("--sampler pause", "./static shallow")];
        for (options, command) in runs {
            assert_eq!(way.assert_same_with(options, &format!("$RUN {command} | cut -c -12")), "100 wake-ups\n");
            if way.has_perf || !options.is_empty() {
                assert_sampled(way, "main.descend", 300.0);
            }
        }
    });
}

#[test]
fn node_prints_only_its_own_output_and_leaves_no_file() {
    let Some(node) = installed("node/bin/node") else { return };
    each_way(with_harm, |way| {
        let node = node.display();
        assert_eq!(way.assert_same(&format!("$RUN {node} node_child.js")), "42\n");
        way.assert_same(&format!("$RUN {node} -p 'process.env.NODE_OPTIONS + process.execArgv'"));
        let printed = way.record(&format!("{node} -e 'console.log(process.pid)' 2> /dev/null"));
        let left = way.scratch.sh(&format!("ls -d *.log /*.log /tmp/perf-{}.* 2> /dev/null || true", printed.trim()));
        assert_eq!(left, "");
    });
}

#[test]
fn the_jvm_and_julia_keep_their_signals() {
    let Some((java, julia)) = on_path("/usr/bin/java").zip(installed("julia-1.12/bin/julia")) else { return };
    let tasks = "work() = (GC.gc(false); sum(sum(ones(100)) for _ in 1:300_000))
        println(sum(fetch, [Threads.@spawn work() for _ in 1:4])); run(`echo child`)";
    each_way(
        |scratch| scratch.copy(&["fixtures/Busy.java"]),
        |way| {
            let printed = way.assert_same_with("--sampler agent", &format!("$RUN {} Busy.java", java.display()));
            assert_eq!(printed, "24000\n4\n");
            assert!(way.stacks().percent_in("[unsampled]") < 20.0, "{}", way.stacks());
            way.scratch.write("tasks.jl", tasks);
            let printed = way.assert_same_with("--sampler agent", &format!("$RUN {} -t 2 tasks.jl", julia.display()));
            assert_eq!(printed, "1.2e8\nchild\n");
            assert_sampled(way, "work", 50.0);
        },
    );
}
