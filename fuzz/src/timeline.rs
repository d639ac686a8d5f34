//! libvips's profiles, and what any timeline must be.

use crate::Target;
use scoville_export::{html, trace};
use scoville_timeline::{Summary, Timeline, svg, text, vips};

const SEED: &str = "thread: worker (0x7f2c)
gate: pool: wait
start:
20000 40 \nstop:
90000 50 \ngate: pool: work
start:
30000 45 10 \nstop:
40000 46 \nthread: main (0x1)
gate: memory
start:
70 60 \nstop:
-4096 4096 \n";

pub const VIPS: Target = Target {
    name: "vips",
    check: |bytes| {
        let timeline = vips::read(bytes, "title").expect("memory is always readable");
        check(&timeline);
        // These take a hundred times as long as the rest.
        if bytes.len() % 16 == 0 {
            assert!(html::of_timeline(&timeline, None).unwrap().starts_with("<!"));
            assert_is_json(trace::of_timeline(&timeline).as_bytes());
        }
    },
    seeds: || vec![SEED.into()],
    words: b"\n|\r|thread: |gate: |memory|start:\n|stop:\n|: work|: wait|1125899906842623 |-|\xef\xbb\xbf|\x1b[2J",
};

pub fn assert_is_json(bytes: &[u8]) {
    serde_json::from_slice::<serde_json::Value>(bytes).expect("it is JSON");
}

/// Our own colours are the only control codes that may reach a terminal.
pub fn assert_is_harmless(text: &str) {
    let mut parts = text.split("\x1b[");
    let is_plain = |part: &str| !part.contains(|c: char| c.is_control() && c != '\n');
    let is_colour = |part: &str| part.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('m');
    assert!(parts.next().is_some_and(is_plain) && parts.all(|part| is_colour(part) && is_plain(part)), "{text:?}");
}

pub fn check(timeline: &Timeline) {
    for lane in &timeline.lanes {
        assert!(lane.states.windows(2).all(|pair| pair[0].end <= pair[1].start));
        assert!(lane.states.iter().all(|state| lane.start <= state.start && state.end <= lane.end));
    }
    let summary = Summary::of(timeline);
    for row in &summary.threads {
        let known = row.work_percent + row.wait_percent.unwrap_or(0.0) + row.ready_percent.unwrap_or(0.0);
        assert!(row.alive_s == 0.0 || (known + row.unknown_percent - 100.0).abs() < 0.01);
    }
    assert_is_harmless(&text::of(&scoville_report::text::Printer { folder: "", columns: 40 }, &summary, Some(3)));
    assert_is_harmless(&svg::draw(timeline));
}
