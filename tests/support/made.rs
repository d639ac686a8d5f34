//! A profile whose every number is known, with waits, spans, memory and names that try to be more than text.
//!
//! | ms       | thread `main`     | thread `worker`  |
//! |----------|-------------------|------------------|
//! | 0-400    | runs `parse`      | runs `work`      |
//! | 400-700  | sleeps            | runs to 500      |
//! | 700-750  | ready             | waits for a lock |
//! | 750-1000 | runs [`AWKWARD`]  | waits for a lock |

use scoville_profile::*;

pub const AWKWARD: &str =
    "</script><img src=x onerror=\"document.title='broken'\">;&amp; ]]> \x1b[2J\u{9b}\n\0\u{ffff}\\ 7";
const MS: u64 = 1_000_000;
/// Each frame's function and line.
const FRAMES: [(u32, u32); 6] = [(0, 8), (0, 9), (0, 10), (1, 3), (2, 5), (3, 6)];

fn names() -> Names {
    let source = [
        "def parse():",
        "    for x in xs:",
        "        y += x",
        "",
        AWKWARD,
        "work()",
        "def main():",
        "    parse()",
        "    sleep()",
        "    odd()",
    ];
    let line = |(number, text): (u32, &str)| SourceLine { number, text: text.into(), ..SourceLine::default() };
    let function = |name: &str| Function {
        name: name.into(),
        language: "python".into(),
        file: Some(0),
        line: Some(1),
        ..Function::default()
    };
    let frame = |(function, line)| NamedFrame {
        places: vec![Place { function, file: Some(0), line: Some(line), ..Place::default() }],
        ..NamedFrame::default()
    };
    let mut file = SourceFile { path: format!("/src/{AWKWARD}/app.py"), own: true, ..SourceFile::default() };
    file.lines = (1..).zip(source).map(line).collect();
    Names {
        functions: ["main", "parse", AWKWARD, "work"].map(function).into(),
        files: vec![file],
        frames: FRAMES.map(frame).into(),
        ..Names::default()
    }
}

pub fn profile(rank: Option<u32>) -> Vec<u8> {
    let mut file = Vec::new();
    let (command, host) = (vec![AWKWARD.into()], AWKWARD.into());
    let meta = Meta { command, host, rank, period_ns: MS, has_waits: true, has_heap: true, ..Meta::default() };
    let mut sink = Writer::new(&mut file);
    sink.begin(&meta);
    let mut builder = Builder::new(meta, Detail::Times);
    let [asleep, locked] = [WaitReason::Sleep, WaitReason::Lock].map(|reason| builder.attributes(reason.attributes()));
    let function = builder.script(&ScriptFunction::default());
    let frames = FRAMES.map(|(_, line)| Frame::Script { function, line });
    // Frames are numbered as they first come, and the names count on that order.
    let [_, sleep, _, _, _, work] = frames.map(|frame| builder.stack([frame]));
    let (parse, awkward) = (builder.stack([frames[0], frames[3]]), builder.stack([frames[2], frames[4]]));
    for (tid, name) in [(10, "main"), (11, "worker"), (12, AWKWARD)] {
        let end_ns = (tid == 12).then_some(20 * MS);
        builder.add_thread(Thread {
            pid: 10,
            tid,
            name: name.into(),
            process_name: AWKWARD.into(),
            end_ns,
            ..Thread::default()
        });
    }
    let mut add = |thread, stack, (sample_type, attributes), time: u64, weight| {
        builder.add_sample(Sample { time_ns: time * MS, weight, thread, stack, count: 1, sample_type, attributes })
    };
    for (thread, stack, times) in [(0, parse, 0..400), (0, awkward, 750..1000), (1, work, 0..500)] {
        times.for_each(|time| add(thread, stack, (SampleType::Cpu, NO_ATTRIBUTES), time + 1, MS));
    }
    add(0, sleep, (SampleType::Blocked, asleep), 400, 300 * MS);
    add(0, sleep, (SampleType::Ready, NO_ATTRIBUTES), 700, 50 * MS);
    add(1, work, (SampleType::Blocked, locked), 500, 500 * MS);
    add(0, parse, (SampleType::Allocated, NO_ATTRIBUTES), 100, 3 << 20);
    add(0, parse, (SampleType::NeverFreed, NO_ATTRIBUTES), 100, 1 << 20);
    for (name, kind, start, length) in [("request", SpanKind::Plain, 0, 400), (AWKWARD, SpanKind::Work, 100, 200)] {
        let name = builder.add_span_name(name.into());
        builder.add_span(Span {
            thread: 0,
            name,
            kind: kind as i32,
            start_ns: start * MS,
            duration_ns: length * MS,
            bytes: 0,
        });
    }
    for (time, kind, value) in
        [(0, CounterKind::ResidentBytes, 9), (100, CounterKind::HeapBytes, 3), (900, CounterKind::HeapBytes, 1)]
    {
        builder.add_counter(Counter { time_ns: time * MS, pid: 10, kind: kind as i32, value: value << 20 });
    }
    builder.add_finding(Finding::new("awkward", AWKWARD).with_fix(AWKWARD));
    builder.summary_mut().duration_ns = 1000 * MS;
    builder.flush(&mut sink);
    sink.finish(&builder.finish(names())).unwrap();
    file
}
