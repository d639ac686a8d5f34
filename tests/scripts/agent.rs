//! What the agent records of Python and Ruby.

use crate::suite_core::agent::{PYTHON, unplaced};
use crate::suite_core::outside::{assert_never, attach};
use crate::support::*;

#[test]
fn nearly_all_of_a_scripts_time_is_placed() {
    let Some((python, ruby)) = installed("python-3.12/bin/python").zip(installed("ruby-3.4/bin/ruby")) else { return };
    let check = |way: &Way| {
        for (program, file) in [(&python, "sandwich.py"), (&ruby, "hot.rb")] {
            way.record(&format!("{} {file}", program.display()));
            // Until scoville has recognised the interpreter, which is starting up then, no script frames are read.
            let stacks = way.scratch.report(&["--stacks", "--from", "0.3"]);
            // Without perf events, nothing samples the first 10 ms and the ticks around them. They are counted later.
            let quiet = if way.has_perf { 0.0 } else { 100.0 * 18.0 / stacks.total("time_ms") };
            assert!(unplaced(&stacks) - quiet < 1.0, "{}% in {stacks}", unplaced(&stacks));
            let stacks = way.stacks();
            let [heavy, light] =
                ["HOT75", "HOT25"].map(|mark| stacks.percent_through(file, way.scratch.marked_line(file, mark)));
            assert_near(100.0 * heavy / (heavy + light), 75.0, &stacks);
        }
    };
    let prepare = |scratch: Scratch| {
        // An ordinary user's time in the kernel is sampled by ticks, and the last few may all miss it.
        // That of start-up is counted at the end too. A hundredth of the run must be many ticks.
        let scratch = scratch.copy(&["workloads/python", "workloads/ruby"]);
        scratch.sh("sed -i 's/in range(10):/in range(25):/' sandwich.py; sed -i 's/ARGV.0. || 2/5/' hot.rb");
        scratch
    };
    each_way(prepare, |way| undisturbed(|| check(way)));
}

#[test]
fn past_the_depth_limit_the_innermost_frames_are_kept() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    each_way(
        |scratch| scratch.copy(&["workloads/harm"]),
        |way| {
            // The loop must outweigh the calls on any machine.
            way.scratch.sh(
                "sed -i 's/for _ in range(3_000_000)/while (depth := depth + 1) % 99999 or __import__(\"time\").process_time() < 0.8/' too_deep.py",
            );
            way.record(&format!("{} too_deep.py 100000", python.display()));
            let (lines, stacks) = (way.scratch.report(&[]), way.stacks());
            assert!(lines.percent_at("too_deep.py", 7) > 60.0 && lines.percent_in("[unknown code]") == 0.0, "{lines}");
            assert_eq!(stacks.rows()[0]["complete"], false);
            stacks.finding("truncated-stacks");
        },
    );
}

#[test]
fn nothing_is_traced_and_wrappers_are_followed() {
    let Some((ruby, uv)) = on_path("/usr/bin/ruby").zip(installed("uv/bin/uv")) else { return };
    // It sleeps while scoville, unoptimised and on a busy machine, recognises the interpreter.
    let script = "import time; time.sleep(0.4)\nwhile time.thread_time() < 0.5: sum(range(9999))\nprint(open('/proc/self/status').read())";
    let wrappers = [
        "make -s".to_owned(),
        format!("{} run -q --offline --no-project --python {PYTHON} busy.py", uv.display()),
        format!("{} -e 'system \"{PYTHON} busy.py; true\"'", ruby.display()),
        format!("{PYTHON} -c 'import subprocess; subprocess.run([\"{PYTHON}\", \"busy.py\"], env={{}})'"),
    ];
    each_way(
        |scratch| scratch,
        |way| {
            way.scratch.write("busy.py", script);
            way.scratch.write("Makefile", format!("all:\n\tenv nice timeout 100 {PYTHON} busy.py\n"));
            for wrapper in &wrappers {
                assert!(way.record(wrapper).contains("TracerPid:\t0\n"), "{wrapper}");
                let mine = way.scratch.report(&["--mine"]);
                assert!(mine.sum("time_ms", |row| Report::is_at(row, "busy.py", 2)) > 350.0, "{wrapper}: {mine}");
            }
        },
    );
}

#[test]
fn rubys_callers_that_alternate_quickly_are_read_from_outside() {
    let Some(ruby) = installed("ruby-3.4/bin/ruby") else { return };
    let check = |way: &Way| {
        let stacks = attach(way, way.scratch.command(&ruby).arg("alternate.rb"), 1.5);
        assert_never(&stacks, &[["left", "only_right"], ["right", "only_left"]]);
        let [left, right] = ["Object#only_left", "Object#only_right"]
            .map(|name| stacks.sum("percent", |row| Report::passes(row, &["<main>", name])));
        assert!(left > right && right > 10.0 && left + right > 75.0, "{stacks}");
        let has_no_line = |row: &serde_json::Value| row["file"].is_string() && row["line"].is_null();
        assert!(stacks.sum("percent", has_no_line) < 5.0, "{stacks}");
    };
    each_way(|scratch| scratch.copy(&["fixtures/outside"]), check);
}
