//! Runtimes that use signals themselves do what they do alone.

use crate::suite_core::invisible::{assert_sampled, with_harm};
use crate::support::*;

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
fn the_jvm_keeps_its_signals() {
    let Some(java) = on_path("/usr/bin/java") else { return };
    each_way(
        |scratch| scratch.copy(&["fixtures/Busy.java"]),
        |way| {
            let printed = way.assert_same_with("--sampler agent", &format!("$RUN {} Busy.java", java.display()));
            assert_eq!(printed, "24000\n4\n");
            assert!(way.stacks().percent_in("[unsampled]") < 20.0, "{}", way.stacks());
        },
    );
}
