//! Spans in scripts.

use crate::suite_python::inside::{PATHS, with_package};
use crate::suite_ruby::gem::with_gem;
use crate::support::*;

#[test]
fn a_span_narrows_a_report_in_each_language() {
    let scratch = with_gem(with_package(Scratch::with(&[])));
    scratch.write(
        "spans.py",
        "import asyncio, scoville, time\ndef burn(seconds):\n    end = time.thread_time() + seconds\n    \
         while time.thread_time() < end: sum(range(9999))\n@scoville.span('fit')\nasync def fit():\n    \
         for _ in range(3): burn(0.1); await asyncio.sleep(0)\nasync def other():\n    \
         for _ in range(3): burn(0.1); await asyncio.sleep(0)\nasync def main(): await asyncio.gather(fit(), other())\n\
         asyncio.run(main()); print('done')\n",
    );
    scratch.write(
        "spans.rb",
        "require_relative 'ruby/lib/scoville'\ndef now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)\n\
         def burn = (stop = now + 0.3; 9999.times {} while now < stop; 'done')\nburn\nputs Scoville.span('fit') { burn }\n",
    );
    for (tool, script) in [("python-3.12/bin/python", "spans.py"), ("ruby-3.4/bin/ruby", "spans.rb")] {
        let Some(tool) = installed(tool) else { continue };
        assert_span_narrows(&scratch, &format!("{} {script}", tool.display()));
    }
}

/// The command burns 300 ms in the span `fit`, and as much outside it.
#[track_caller]
pub fn assert_span_narrows(scratch: &Scratch, command: &str) {
    assert_eq!(scratch.sh(&format!("{PATHS} {command}")), "done\n");
    assert!(scratch.sh(&format!("{PATHS} ./scoville {command}")).starts_with("done\n"));
    let inside = scratch.report(&["--procedures", "--span", "fit"]);
    assert!((250.0..360.0).contains(&inside.total("time_ms")) && inside.total_in("other") < 3.0, "{command}: {inside}");
    let spans = scratch.report(&["--spans"]);
    assert!(spans.rows()[0]["span"] == "fit" && spans.rows()[0]["time_ms"] == inside.0["total"]["time_ms"], "{spans}");
}
