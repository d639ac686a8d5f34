//! Node, and a JIT of our own.

use crate::support::*;

#[test]
fn node_gets_function_names_and_leaves_no_files() {
    let Some(node) = on_path("node") else { return };
    let scratch = Scratch::new(crate::support::users()[0]);
    let function = |name| {
        format!(
            "function {name}(n) {{ let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003; return x; }}\n"
        )
    };
    scratch.write(
        "hot.js",
        function("heavy")
            + &function("light")
            + "while (process.cpuUsage().user < 6e5) { heavy(3e6); light(1e6); }\nconsole.log(process.pid);",
    );
    let pid = scratch.sh(&format!("./scoville {} hot.js 2> table", node.display()));
    let stacks = scratch.report(&["--stacks"]);
    assert!(
        stacks.percent_under(&["node::Start", "heavy"]) > 30.0 && stacks.rows()[0]["language"] == "javascript",
        "{stacks}"
    );
    assert_eq!(
        scratch.sh(&format!("ls; ls /tmp/perf-{}.map 2> /dev/null || true", pid.trim())),
        "hot.js\nprofile.scov\nscoville\ntable\n"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn replaced_code_is_named_by_its_time_and_damage_is_passed_over() {
    let scratch = Scratch::with(&[]).fixture("tiny_jit", "");
    for source in ["dump", "map"] {
        scratch.sh(&format!("./scoville ./tiny_jit {source}"));
        let stacks = scratch.report(&["--stacks"]);
        let [first, second] = ["first", "second"].map(|name| stacks.percent_under(&["main", name]));
        assert!((55.0..70.0).contains(&first) && (22.0..37.0).contains(&second), "{source}: {stacks}");
        stacks.finding("damaged-jit-info");
    }
}
