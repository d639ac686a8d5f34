//! Profiles. One that opens can be shown in every view and exported in every format.
//!
//! Checksums would turn almost any change away at the door, so an input is a list of bare chunks, each a
//! [`MARK`], its kind and its body, and is packed before it is read.

use crate::Target;
use crate::timeline::{self, assert_is_harmless, assert_is_json};
use scoville_export::{Format, export};
use scoville_profile::chunk::{self, Next};
use scoville_profile::*;
use scoville_report::summary::Screen;
use scoville_report::text::Printer;
use scoville_report::{Annotation, Combined, Diff, Measure, Query, Ranks, View, json, table};
use scoville_timeline::Timeline;

const MARK: &[u8] = b"CHUNK";
const VIEWS: [View; 11] = {
    use View::*;
    [Lines, Mine, Procedures, Regions, Addresses, Stacks, Modules, Threads, Phases, Tasks, Processes]
};

pub const TARGET: Target = Target {
    name: "profile",
    check,
    seeds: || vec![unpacked(&example())],
    words: b"CHUNK\x02|\xff\xff\xff\xff\x0f|\xff\xff\xff\xff\xff\xff\xff\xff\x0f|\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01|\x1b[2J",
};

fn packed(bare: &[u8]) -> Vec<u8> {
    let starts: Vec<usize> = memchr::memmem::find_iter(bare, MARK).chain([bare.len()]).collect();
    let chunks = starts.windows(2).filter_map(|pair| bare[pair[0] + MARK.len()..pair[1]].split_first());
    let chunks = chunks.flat_map(|(&kind, body)| chunk::encode(kind.into(), body).expect("inputs are small"));
    chunk::header().into_iter().chain(chunks).collect()
}

fn unpacked(file: &[u8]) -> Vec<u8> {
    let (mut rest, mut bare) = (&file[chunk::header().len()..], Vec::new());
    while let Ok(Next::Chunk { kind, body }) = chunk::next(&mut rest) {
        bare.extend([MARK, &[kind as u8], &body].concat());
    }
    bare
}

/// Small, with something in every table.
fn example() -> Vec<u8> {
    let mut file = Vec::new();
    let meta = Meta {
        period_ns: 1 << 20,
        has_waits: true,
        has_elapsed: true,
        has_tasks_and_holders: true,
        has_heap: true,
        has_heap_history: true,
        has_touched: true,
        rank: Some(1),
        ..Meta::default()
    };
    let mut sink = Writer::new(&mut file);
    sink.begin(&meta);
    let mut builder = Builder::new(meta, Detail::Times);
    let module = builder.add_module(Module { path: b"/lib/libgomp.so".into(), ..Module::default() });
    let script = Frame::Script { function: builder.script(&ScriptFunction::default()), line: 1 };
    let native = Frame::Native { module, address: 16 };
    let handover = Frame::Handover { to: builder.pool("p"), link: Link::Inferred };
    let stacks = [
        builder.stack([script, native]),
        builder.stack([Frame::Gap(Gap::ScriptNotRead), script, script]),
        builder.stack([script, handover, Frame::Label(Label::Spinning), native]),
    ];
    for (tid, end_ns) in [(7, None), (8, Some(1 << 28))] {
        builder.add_thread(Thread { pid: 7, tid, name: "t".into(), start_ns: 1, end_ns, ..Thread::default() });
    }
    let event = builder.add_event(EventType { name: "e".into(), unit: Unit::Count as i32 });
    let attributes = builder.attributes(WaitReason::Lock.attributes());
    use SampleType::{
        Allocated, AtPeak, Awaiting, Blocked, Blocking, Cpu, Gained, NeverFreed, Ready, Released, Touched,
    };
    let types = [Cpu, Cpu, Cpu, Ready, Blocked, Allocated, AtPeak, NeverFreed, event, Awaiting, Blocking];
    for (sample_type, step) in types.into_iter().chain([Gained, Touched, Gained, Touched, Released]).zip(1u32..) {
        let stack = stacks[step as usize % stacks.len()];
        let time_ns = u64::from(step) << 24;
        builder.add_sample(Sample {
            time_ns,
            weight: 1 << 22,
            thread: step % 2,
            stack,
            count: 1,
            sample_type,
            attributes,
        });
    }
    for (fact, step) in example_facts().into_iter().zip(1u32..) {
        let stack = stacks[step as usize % stacks.len()];
        builder.observe(Observation { time_ns: u64::from(step) << 24, thread: step / 4 % 2, stack, fact });
    }
    let name = builder.add_span_name("s".into());
    for kind in 0..4 {
        builder.add_span(Span { thread: 1, name, kind, start_ns: 9, duration_ns: 1 << 20, bytes: 5 });
        builder.add_counter(Counter { time_ns: 9, pid: 7, kind: kind % 2, value: 4096 });
    }
    builder.summary_mut().duration_ns = 1 << 29;
    builder.flush(&mut sink);
    sink.finish(&builder.finish(example_names())).expect("a Vec takes every write");
    file
}

fn example_facts() -> Vec<Fact> {
    let (lock, on) = (Some(Lock { kind: LockKind::Script, holder: Some(1) }), TaskStack { base: 24, entry: 1 });
    let sampled = Fact::Sampled { sample_type: SampleType::Cpu, weight: 1 << 20, count: 1 };
    vec![
        Fact::Switched(State::Blocked),
        Fact::Waiting(Wait {
            waited_ns: 1 << 24,
            reason: Some(WaitReason::Lock),
            is_poll: true,
            lock,
            peer: Some(0),
            ..Wait::default()
        }),
        Fact::LockChanged(lock),
        Fact::WokenBy(0),
        Fact::OnTask(on),
        sampled,
        Fact::Task(Task { id: 1, waiter: Some(1), stack_start: 16, stack_size: 16, on }),
        Fact::TasksRead { took_ns: 1, has_missed_some: false },
        Fact::Coroutine(Coroutine { id: 1, parent: Some(2), is_running: false, has_thread: true, is_main: false }),
        Fact::CoroutinesRead,
        Fact::Allocating { program: 1, group: 1, class: BlockClass::Estimate, is_earlier: false },
        Fact::GroupChanged(GroupChange {
            program: 1,
            group: 1,
            bytes: 64,
            blocks: 1,
            allocated_bytes: 64,
            allocated_blocks: 1,
        }),
        Fact::HeapLevel(HeapLevel {
            program: 1,
            bytes: 99,
            small_allocated: 99,
            kind: LevelKind::OwnPeak,
            has_lost_records: false,
        }),
        Fact::HeapsStored { ends_step: false },
        sampled,
        Fact::Exited { ends_process: true },
    ]
}

fn example_names() -> Names {
    let (file, line) = (Some(0), Some(1));
    let function = |(name, language): (&str, &str)| Function {
        name: name.into(),
        language: language.into(),
        module: Some(0),
        file,
        line,
        own: true,
        is_script: language == "python",
        is_coroutine: language == "python",
        is_system: language != "python",
        phase: Some("p".into()),
        step: Some(Step { phase: "p".into(), name: "s".into() }),
        ..Function::default()
    };
    let place = |function, role| Place { function, file, line: Some(function + 1), inlined: function > 0, role };
    let frame = |places: &[Place]| NamedFrame {
        places: places.into(),
        instruction: Some("ret".into()),
        ..NamedFrame::default()
    };
    let translation = Some(Translation { score: 5, code: "f();".into() });
    let text = |(number, text): (u32, &str)| SourceLine {
        number,
        text: text.into(),
        translation: translation.clone(),
        loop_end: Some(2),
    };
    let lines = (1..).zip(["for x:", "  f()"]).map(text).collect();
    let instructions = vec![Instruction { address: 16, text: "ret".into(), file, line }];
    Names {
        functions: [("MPI_f", "python"), ("llvm::A::runOnFunction", "c++")].map(function).into(),
        files: vec![SourceFile { path: "/a.py".into(), own: true, lines, score_name: "Python".into() }],
        frames: [&[place(0, 0)][..], &[place(0, 2), place(1, 1)], &[place(1, 0)], &[place(1, 0)], &[place(1, 0)]]
            .map(frame)
            .into(),
        listings: vec![Listing { function: 0, instructions, module: None }],
        findings: vec![Finding::new("code", "message").with_fix("fix")],
        is_classified: true,
    }
}

fn check(bare: &[u8]) {
    let _ = read(&[&chunk::header(), bare].concat()[..], Detail::Totals);
    let file = packed(bare);
    let Some(profile) = read(&file[..], Detail::Times).ok().filter(Profile::is_named) else { return };
    let path = scoville_join::critical_path(&profile, observations(&file[..]).flatten());
    check_profile(scoville_join::join(profile, observations(&file[..]).flatten(), path, Detail::Times), bare);
}

pub fn example_profile() -> Profile {
    read(&example()[..], Detail::Times).expect("the example is sound")
}

/// `bare` is the input that it was read from.
pub fn check_profile(profile: Profile, bare: &[u8]) {
    // Each input gets one measure and one format, chosen by its bytes, so that a run is quick.
    let choice = bare.iter().map(|&byte| usize::from(byte)).sum::<usize>();
    let measures = Measure::all_in(&profile);
    let measure = measures.get(choice % measures.len().max(1)).map(|measure| measure.name.clone());
    let query = Query { measure, ..Query::default() };
    let mut sum = Sum::new(&profile, Detail::Times);
    sum.add(&Profile { meta: Meta { rank: Some(0), ..profile.meta.clone() }, ..profile.clone() });
    let sum = Combined::from(sum.finish());
    timeline::check(&Timeline::of(&sum, &query).expect("it needs no measure"));
    if table(&profile, &query).is_ok() {
        check_views(&profile, &sum, &query).expect("the measure is there");
        let format = Format::NAMES[choice % Format::NAMES.len()].1;
        let exported = export(format, &sum, &query).expect("the measure is there");
        match format {
            Format::Firefox | Format::Speedscope | Format::Trace => assert_is_json(&exported),
            Format::Flamegraph | Format::Folded => assert_is_harmless(&String::from_utf8_lossy(&exported)),
            Format::Scov => assert_eq!(read(&exported[..], Detail::Times).unwrap().stacks, sum.profile.stacks),
            Format::Html | Format::Pprof => assert!(!exported.is_empty()),
        }
    }
}

fn check_views(profile: &Profile, sum: &Combined, query: &Query) -> Result<(), scoville_report::QueryError> {
    let printer =
        Printer { folder: "", columns: if profile.samples.len().is_multiple_of(2) { 40 } else { usize::MAX } };
    for view in VIEWS {
        let table = table(&sum.profile, &Query { view, ..query.clone() })?;
        let in_rows = table.rows.iter().fold(0, |sum, row| row.amount.weight.saturating_add(sum));
        assert_eq!(in_rows, table.total.amount.weight, "{view:?}");
        assert_is_harmless(&(printer.rows(&table) + &printer.footer(&table) + &printer.findings(&table.findings)));
        assert_is_harmless(&json::to_line(&json::of_table(&table, None)));
    }
    let causes = scoville_explain::causes(profile, query)?;
    causes.iter().for_each(|cause| assert_is_harmless(&cause.text(&printer)));
    for columns in [40, 80] {
        let screen = Screen { columns, folder: "", saved: Some("a b.scov"), is_default_path: false, own_rows: None };
        assert!(screen.summary(profile, query, &causes)?.lines().count() <= 30);
    }
    let annotation = Annotation::new(profile, query, None)?;
    assert_is_harmless(&(annotation.source(&printer, true, &causes) + &annotation.assembly(&printer)));
    assert_is_harmless(&Diff::new(profile, &sum.profile, query, scoville_report::Scale::Nothing)?.text(&printer));
    Ranks::of(sum, query)?.inspect(|ranks| assert_is_harmless(&ranks.text()));
    Ok(())
}

#[test]
fn the_example_reaches_the_views() {
    let profile = read(&packed(&unpacked(&example()))[..], Detail::Times).unwrap();
    assert!(profile.whole && profile.is_named() && profile.samples.len() == 16);
}
