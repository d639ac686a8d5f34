//! What `diff` says of two profiles whose every number is known.

use crate::support::{Report, Scratch, text};
use scoville_profile::*;

const MS: u64 = 1_000_000;

/// Each function has so many milliseconds. They make up `repeats` spans.
fn write(scratch: &Scratch, name: &str, milliseconds: [u64; 2], repeats: u64) {
    let (meta, mut file) = (Meta { period_ns: MS, ..Meta::default() }, Vec::new());
    let mut sink = Writer::new(&mut file);
    sink.begin(&meta);
    let (mut builder, mut names, mut now_ns) = (Builder::new(meta, Detail::Times), Names::default(), 0);
    let (thread, function) = (builder.add_thread(Thread::default()), builder.script(&ScriptFunction::default()));
    for (line, length) in (0..).zip(milliseconds) {
        names.functions.push(Function { name: ["kept", "edited"][line as usize].into(), ..Function::default() });
        names
            .frames
            .push(NamedFrame { places: vec![Place { function: line, ..Place::default() }], ..NamedFrame::default() });
        let (stack, sample_type) = (builder.stack([Frame::Script { function, line }]), SampleType::Cpu);
        for _ in 0..length {
            now_ns += MS;
            builder.add_sample(Sample {
                time_ns: now_ns,
                weight: MS,
                thread,
                stack,
                count: 1,
                sample_type,
                attributes: NO_ATTRIBUTES,
            });
        }
    }
    let (span, duration_ns) = (builder.add_span_name("repeat".into()), now_ns / repeats);
    for repeat in 0..repeats {
        builder.add_span(Span { thread, name: span, start_ns: repeat * duration_ns, duration_ns, ..Span::default() });
    }
    builder.summary_mut().duration_ns = now_ns;
    builder.flush(&mut sink);
    sink.finish(&builder.finish(names)).unwrap();
    scratch.write(name, file);
}

fn diff(scratch: &Scratch, options: &str) -> Report {
    Report::parse(scratch.sh(&format!("./scoville diff old new --json {options}")).as_bytes())
}

#[test]
fn a_limit_that_the_files_cannot_resolve_is_said_and_so_is_a_slower_machine() {
    let scratch = Scratch::with(&[]);
    write(&scratch, "old", [500, 500], 1);
    write(&scratch, "new", [500, 600], 1);
    let found = diff(&scratch, "--fail-above 5");
    assert!(found.0["total"]["resolution_percent"] == 13.748 && found.codes() == ["below-resolution"], "{found}");
    assert_eq!(diff(&scratch, "--fail-above 20").codes(), [""; 0]);
    assert!(scratch.sh("./scoville diff old new").contains("resolve a change of 13.7% in the total"));
    write(&scratch, "new", [640, 660], 1);
    assert!(diff(&scratch, "").finding("rows-move-together")["fix"].to_string().contains("scoville compare"));
    write(&scratch, "new", [500, 800], 1);
    assert_eq!(diff(&scratch, "").codes(), [""; 0]);
}

#[test]
fn a_run_of_fixed_length_is_compared_by_its_repeats_or_by_shares() {
    let scratch = Scratch::with(&[]);
    write(&scratch, "old", [100, 1900], 1000);
    write(&scratch, "new", [1000, 1000], 10_000);
    let figures = |report: &Report, function: &str, field: &str| {
        let row = report.rows().iter().find(|row| row["function"] == function).unwrap();
        format!("{} {} {}", row["old"][field], row["new"][field], row["verdict"].as_str().unwrap())
    };
    assert_eq!(diff(&scratch, "").codes(), ["same-total"]);
    let each = diff(&scratch, "--per repeat");
    assert_eq!(
        [figures(&each, "kept", "time_ms"), figures(&each, "edited", "time_ms")],
        ["0.1 0.1 noise", "1.9 0.1 faster"]
    );
    assert!(
        each.0["total"]["change_percent"] == -90.0
            && scratch.sh("./scoville diff old new --per repeat").contains("100.0 us")
    );
    assert_eq!(figures(&diff(&scratch, "--shares"), "edited", "percent"), "95.0 50.0 less");
    let refused = scratch.scoville(&["diff", "old", "new", "--per", "other"]).output().unwrap();
    assert!(!refused.status.success() && text(&refused.stderr).contains("no span matches `other`"));
}
