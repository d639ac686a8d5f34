//! A sample goes to the line that took the time.

use crate::support::{Report, each_way};

#[test]
fn a_slow_load_has_its_own_time_and_a_pending_handler_has_none() {
    let build = |scratch: crate::support::Scratch| {
        let scratch = scratch.copy(&["workloads/causes"]);
        scratch.sh("gcc -O2 -g slow_load_*.c -o load; gcc -O2 -g handler_on_tick.c -o tick");
        scratch
    };
    each_way(build, |way| {
        way.record("./load");
        let lines = way.scratch.report(&["--focus", "chase"]);
        assert!(lines.sum("percent", |row| row["source"] == "k = next[k];") > 85.0, "{lines}");
        way.record("./tick");
        let functions = way.scratch.report(&["--procedures"]);
        assert!(functions.percent_in("on_tick") < 1.0 && functions.total_in("main") > 95.0, "{functions}");
    });
}

#[test]
fn line_zero_is_no_lack_of_debug_info() {
    let Some(rustc) = crate::support::on_path("rustc") else { return };
    let scratch = crate::support::Scratch::with(&["workloads/causes/rust_line_zero.rs"]);
    let mut build = std::process::Command::new(rustc);
    assert!(build.args(["-O", "-g", "rust_line_zero.rs"]).current_dir(scratch.path("")).status().unwrap().success());
    super::causes_of(&scratch, "./rust_line_zero");
    let mine = scratch.report(&["--mine"]);
    assert!(
        Report::is_at(&mine.rows()[0], "rust_line_zero.rs", 6) && !mine.codes().contains(&"no-debug-info"),
        "{mine}"
    );
}
