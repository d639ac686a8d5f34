//! CPython's own tests of signals, processes and threads end as they do alone. They take forty minutes:
//! `cargo test --test main cpython_suite -- --ignored`, after `scripts/setup python`

use crate::support::{Scratch, each_way, on_path, text};

const SUITES: &str = "test_signal test_subprocess test_threading test_os";

/// Each test with its result, as `unittest` lists them.
fn results(scratch: &Scratch, start: &str, flags: &str) -> Vec<String> {
    let program = format!(
        "import unittest
class Result(unittest.TestResult):
    def addSuccess(self, test): self.passed.append(test)
result = Result(); result.passed = []
unittest.defaultTestLoader.loadTestsFromNames(['test.' + name for name in '{SUITES}'.split()]).run(result)
with open('results', 'w') as out:
    for kind in 'skipped', 'failures', 'errors':
        for test, _ in getattr(result, kind): print(test.id(), kind, file=out)
    for test in result.passed: print(test.id(), 'passed', file=out)"
    );
    scratch.write("suites.py", program);
    let script = format!("rm -f results; {start} /usr/bin/python3 {flags} suites.py");
    let output = scratch.command("/bin/bash").args(["-c", &script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", text(&output.stderr));
    scratch.read("results").lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "it is slow"]
fn each_test_ends_as_it_does_alone() {
    let Some(_) = on_path("/usr/lib/python3.11/test/test_signal.py") else { return };
    each_way(
        |scratch| scratch,
        |way| {
            for (flags, options) in [("", ""), ("-u", ""), ("-u", "--sampler pause")] {
                let alone = results(way.scratch, way.before, flags);
                let profiled = results(way.scratch, &format!("{} ./scoville {options}", way.before), flags);
                let changed: Vec<_> = profiled.iter().filter(|result| !alone.contains(result)).collect();
                println!("python3 {flags} under scoville {options}: {} tests, changed: {changed:?}", alone.len());
                assert!(alone.len() > 800 && alone.len() == profiled.len() && changed.is_empty());
            }
        },
    );
}
