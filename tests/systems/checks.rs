//! What every system must do, as `tests/fixtures/systems/check` prints it.

use crate::support::*;

/// A folder with that script, the wheel's program as `wheel`, and programs that are built for glibc 2.17.
pub fn prepared() -> Option<Scratch> {
    let (root, wheel) = installed("glibc-2.17/x86_64-conda-linux-gnu/sysroot").zip(installed("wheel/scoville"))?;
    let fixtures =
        ["deny", "introspect", "transfers", "tight_stacks", "sandboxed"].map(|name| format!("fixtures/{name}.c"));
    let folders = ["fixtures/harm", "fixtures/systems", "fixtures/outside/split.py", "workloads/native"];
    let scratch = Scratch::new(users()[0]).copy(&folders).copy(&fixtures.each_ref().map(String::as_str));
    scratch.sh(&format!(
        "cp {} wheel; root={}
        old=\"--sysroot=$root -B$root/usr/lib64 -L$root/usr/lib64 -L$root/lib64 -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu\"
        ./build $old
        for name in split deny introspect transfers tight_stacks sandboxed; do
            gcc $old -O2 -g -fno-optimize-sibling-calls $name.c -o $name -pthread -ldl -lrt
        done",
        wheel.display(),
        root.display()
    ));
    Some(scratch)
}

pub struct Run<'a> {
    pub printed: &'a str,
    pub has_perf: bool,
}

impl Run<'_> {
    /// What stands between `BEGIN NAME` and `END`.
    #[track_caller]
    pub fn part(&self, name: &str) -> &str {
        let part = self.printed.split_once(&format!("BEGIN {name}\n")).and_then(|(_, rest)| rest.split_once("END\n"));
        part.unwrap_or_else(|| panic!("no {name} in {}", self.printed)).0
    }

    #[track_caller]
    pub fn assert_three_to_one(&self, scratch: &Scratch, name: &str, file: &str) -> Report {
        let mine = Report::parse(self.part(name).as_bytes());
        let [heavy, light] = ["HOT75", "HOT25"].map(|mark| mine.percent_at(file, scratch.marked_line(file, mark)));
        assert!(heavy + light > 60.0, "{name}: {mine}");
        assert_near(100.0 * heavy / (heavy + light), 75.0, &mine);
        mine
    }

    #[track_caller]
    pub fn assert_right(&self, scratch: &Scratch) {
        let alone = self.part("alone");
        assert!(alone.starts_with(&scratch.read("expected")) && alone.ends_with("survived\n"), "{alone}");
        for name in ["default", "agent with the heap"] {
            assert_eq!(self.part(name), alone, "{name}");
        }
        let native = self.assert_three_to_one(scratch, "c", "split.c");
        assert_eq!(native.0["sampler"], if self.has_perf { "perf" } else { "agent" });
        let script = self.assert_three_to_one(scratch, "python", "split.py");
        assert!(!script.codes().contains(&"agent-unavailable"), "{script}");
    }
}
