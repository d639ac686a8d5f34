//! Streams of events, replayed with no process behind them.

use scoville_events::*;
use scoville_pipeline::{Output, Pipeline, Setup};
use scoville_profile::{
    Builder, Detail, Fact, Frame, Gap, MAX_STACK_DEPTH, Meta, Profile, SampleType, WaitReason, Writer,
};
use std::cell::Cell;
use std::fs::File;
use std::io::{Seek, Write};

const START_NS: u64 = 1000;
const STACK: u64 = 0x7000_0000;
const JIT_CODE: u64 = 0x5000;
/// `push rbp; mov rbp, rsp`, and then `nop`s.
const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

/// A process with two JIT functions, `outer` and `inner`, that keep frame pointers.
struct WithJit;

impl Host for WithJit {
    fn memory(&self, _: u32) -> Box<dyn Memory> {
        let function = [&PROLOGUE[..], &[0x90; 0xfc]].concat();
        Box::new(Region { start: JIT_CODE, bytes: function.repeat(2) })
    }

    fn perf_map(&self, _: u32, _: u32) -> Option<File> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"5000 100 outer\n5100 100 inner\n").unwrap();
        file.rewind().unwrap();
        Some(file)
    }
}

/// The same process, whose map is missing for this many looks.
struct WithLateMap(Cell<u32>);

impl Host for WithLateMap {
    fn memory(&self, tid: u32) -> Box<dyn Memory> {
        WithJit.memory(tid)
    }

    fn perf_map(&self, pid: u32, tid: u32) -> Option<File> {
        let misses = self.0.replace(self.0.get().saturating_sub(1));
        WithJit.perf_map(pid, tid).filter(|_| misses == 0)
    }
}

fn replay(events: Vec<(u64, u32, u32, EventKind)>) -> (Profile, Vec<Output>) {
    replay_on(&WithJit, events)
}

fn replay_on(host: &dyn Host, events: Vec<(u64, u32, u32, EventKind)>) -> (Profile, Vec<Output>) {
    let (pipeline, outputs) = consume(host, events);
    (pipeline.finish().0.profile().clone(), outputs)
}

/// Each event is a time since the start, a process, a thread and what happened.
fn consume(host: &dyn Host, events: Vec<(u64, u32, u32, EventKind)>) -> (Pipeline, Vec<Output>) {
    let setup = Setup {
        arch: Arch::X86_64,
        start_ns: START_NS,
        debug_dirs: Vec::new(),
        counts_heap: true,
        is_same_boot: false,
        kernel_text: None,
    };
    let (mut pipeline, mut outputs) = (Pipeline::new(Builder::new(Meta::default(), Detail::Times), setup), Vec::new());
    let events = events.into_iter().map(|(time_ns, pid, tid, kind)| Event::new(START_NS + time_ns, pid, tid, kind));
    pipeline.consume(events.collect(), START_NS + 1000, host, &mut |output| outputs.push(output));
    (pipeline, outputs)
}

/// Outermost first.
fn stack_of(profile: &Profile, sample_type: SampleType, index: usize) -> Vec<String> {
    let sample = profile.observed.iter().filter(|sample| sample.sample_type == sample_type).nth(index).unwrap();
    let name = |id| match profile.frames[id as usize] {
        Frame::Native { module, .. } => String::from_utf8(profile.modules[module as usize].path.clone()).unwrap(),
        Frame::Gap(gap) => format!("{gap:?}"),
        Frame::Label(label) => format!("{label:?}"),
        Frame::Script { .. } | Frame::Handover { .. } => unreachable!(),
    };
    let mut names: Vec<String> = profile.frames_of(sample.stack).map(name).collect();
    names.reverse();
    names
}

fn start(parent: u32) -> EventKind {
    EventKind::Start { parent_pid: parent, parent_tid: parent }
}

fn map(backing: Backing, is_fallback: bool) -> EventKind {
    EventKind::Map(Box::new(Mapping { range: JIT_CODE..JIT_CODE + 0x1000, file_offset: 0, backing, is_fallback }))
}

fn missing_file(path: &str) -> Backing {
    Backing::File { path: path.into(), content: Content::Missing("it is gone".into()), root: None }
}

/// A thread in `inner`, under so many calls of `outer`.
fn snapshot(origin: Origin, callers: u64) -> Snapshot {
    let mut registers = Registers::at(JIT_CODE + 0x110);
    registers.set(Arch::X86_64.stack_pointer(), Some(STACK));
    registers.set(Arch::X86_64.frame_pointer(), Some(STACK));
    let frame = |depth: u64| [STACK + 16 * (depth + 1), if depth < callers { JIT_CODE + 0x10 } else { 0 }];
    let bytes = (0..=callers).flat_map(frame).flat_map(u64::to_le_bytes).collect();
    Snapshot::new(origin, UserStack::Copied { registers, stack: StackCopy::of(Region { start: STACK, bytes }) })
}

fn sample(snapshot: Snapshot) -> EventKind {
    EventKind::cpu_sample(10, snapshot)
}

fn switch(state: State) -> EventKind {
    EventKind::Switch { cpu: None, state }
}

fn wait(since_ns: u64, callers: u64) -> EventKind {
    let snapshot = snapshot(Origin::Blocked, callers);
    EventKind::Wait(Box::new(Wait {
        since_ns: START_NS + since_ns,
        reason: Some(WaitReason::Io),
        is_poll: false,
        lock: None,
        awaited: Default::default(),
        snapshot,
    }))
}

#[test]
fn cpu_time_waits_and_allocations_get_their_stacks_in_one_way() {
    let (small, class) = (SmallBlocks::default(), BlockClass::Exact);
    let change = HeapChange { program: 0, small, class, address: 64, size: 8, weight: 8 };
    let allocation = Allocation { change, snapshot: snapshot(Origin::Allocation, 2) };
    let totals = Box::new(HeapTotals { has_ended: true, ..HeapTotals::default() });
    let (profile, _) = replay(vec![
        (0, 1, 1, start(1)),
        (0, 1, 1, map(Backing::Anonymous, false)),
        (1, 1, 1, EventKind::Heap(HeapEvent::Allocated(Box::new(allocation)))),
        (2, 1, 1, sample(snapshot(Origin::Pause, 2))),
        (3, 1, 1, switch(State::Blocked)),
        (4, 1, 1, wait(3, 2)),
        (9, 1, 1, EventKind::Heap(HeapEvent::Totals(totals))),
    ]);
    assert_eq!(stack_of(&profile, SampleType::Cpu, 0), ["outer", "outer", "inner"]);
    assert_eq!(stack_of(&profile, SampleType::Blocked, 0), ["outer", "outer", "inner"]);
    // The innermost module of an allocation is the agent.
    assert_eq!(stack_of(&profile, SampleType::Allocated, 0), ["outer", "outer"]);
}

#[test]
fn a_wait_that_is_too_deep_keeps_its_innermost_frames() {
    let (profile, _) = replay(vec![
        (0, 1, 1, start(1)),
        (0, 1, 1, map(Backing::Anonymous, false)),
        (3, 1, 1, switch(State::Blocked)),
        (4, 1, 1, wait(3, 70_000)),
    ]);
    let stack = stack_of(&profile, SampleType::Blocked, 0);
    assert!(stack.len() <= MAX_STACK_DEPTH);
    assert_eq!([&stack[0], &stack[stack.len() - 1]], ["TooDeep", "inner"]);
}

#[test]
fn a_new_window_repeats_the_wait_and_the_blocks_that_are_still_there() {
    let (small, class) = (SmallBlocks::default(), BlockClass::Exact);
    let change = HeapChange { program: 0, small, class, address: 64, size: 8, weight: 8 };
    let allocation = Allocation { change, snapshot: snapshot(Origin::Allocation, 2) };
    let (mut pipeline, _) = consume(
        &WithJit,
        vec![
            (0, 1, 1, start(1)),
            (0, 1, 1, map(Backing::Anonymous, false)),
            (1, 1, 1, EventKind::Heap(HeapEvent::Allocated(Box::new(allocation)))),
            (2, 1, 1, switch(State::Ready)),
            (3, 1, 1, switch(State::Blocked)),
            (4, 1, 1, wait(3, 1)),
        ],
    );
    pipeline.next_window(&WithJit);
    let (mut writer, builder) = (Writer::new(Vec::new()), pipeline.builder());
    writer.begin(&builder.profile().meta);
    builder.flush(&mut writer);
    let facts: Vec<Fact> = scoville_profile::observations(&writer.output[..]).map(|read| read.unwrap().fact).collect();
    let [Fact::Switched(State::Blocked), Fact::Waiting(_), Fact::Allocating { is_earlier: true, .. }, rest @ ..] =
        &facts[..]
    else {
        panic!("{facts:?}")
    };
    let [Fact::GroupChanged(change), Fact::HeapLevel(level), ..] = rest else { panic!("{facts:?}") };
    assert_eq!((change.bytes, change.allocated_bytes, level.bytes), (8, 0, 8));
    assert_eq!(stack_of(builder.profile(), SampleType::Blocked, 0), ["outer", "inner"]);
}

/// A process, a time, and how many bytes its one block has from then on.
fn heap_events(changes: &[(u32, u64, u64)]) -> Vec<(u64, u32, u32, EventKind)> {
    let event = |&(pid, time_ns, size): &(u32, u64, u64)| {
        let (small, class) = (SmallBlocks::default(), BlockClass::Exact);
        let change = HeapChange { program: pid as usize, small, class, address: 64, size, weight: size };
        let kind = match size {
            0 => EventKind::Heap(HeapEvent::Released(change.into())),
            u64::MAX => EventKind::Exit,
            _ => EventKind::Heap(HeapEvent::Allocated(
                Allocation { change, snapshot: snapshot(Origin::Allocation, 2) }.into(),
            )),
        };
        (time_ns, pid, pid, kind)
    };
    changes.iter().map(event).collect()
}

/// The total of all heaps at the highest moment that is stored, and how many facts there are.
fn stored_peak(events: Vec<(u64, u32, u32, EventKind)>) -> (u64, usize) {
    let (mut builder, mut writer) = (consume(&WithJit, events).0.finish().0, Writer::new(Vec::new()));
    writer.begin(&builder.profile().meta);
    builder.flush(&mut writer);
    let (mut levels, mut peak) = (std::collections::BTreeMap::new(), 0);
    for observation in scoville_profile::observations(&writer.output[..]) {
        match observation.unwrap().fact {
            Fact::HeapLevel(level) => _ = levels.insert(level.program, level.bytes),
            Fact::HeapsStored { ends_step: false } => peak = levels.values().sum(),
            _ => {}
        }
    }
    (peak, builder.profile().observation_count)
}

#[test]
fn peaks_that_take_turns_within_one_step_are_not_added() {
    let turns =
        (2..10).flat_map(|pid| [(pid, u64::from(pid) * 10, 48 + u64::from(pid)), (pid, u64::from(pid) * 10 + 5, 0)]);
    assert_eq!(stored_peak(heap_events(&[vec![(1, 0, 200)], turns.collect()].concat())).0, 257);
    assert_eq!(stored_peak(heap_events(&[(1, 0, 100), (1, 5, u64::MAX), (2, 6, 70)])).0, 100);
}

#[test]
fn blocks_that_come_and_go_take_no_more_room_than_one() {
    let churn: Vec<_> = (0..1000).map(|time_ns| (1, time_ns, 64 * (time_ns % 2))).collect();
    assert_eq!(stored_peak(heap_events(&churn)), (64, stored_peak(heap_events(&churn[..4])).1));
}

#[test]
fn a_fork_copies_the_mappings_an_exec_drops_them_and_a_fallback_replaces_none() {
    let leaf = || sample(Snapshot::new(Origin::File, UserStack::Leaf(Some(JIT_CODE))));
    let (profile, outputs) = replay(vec![
        (0, 1, 1, start(1)),
        (0, 1, 1, EventKind::Name(b"parent".into())),
        (0, 1, 1, map(missing_file("/old"), false)),
        (1, 2, 2, start(1)),
        (2, 1, 1, map(missing_file("/new"), false)),
        (2, 2, 2, map(missing_file("/fallback"), true)),
        (3, 1, 1, leaf()),
        (3, 2, 2, leaf()),
        (4, 2, 2, EventKind::Exec),
        (5, 2, 2, leaf()),
        (6, 2, 2, EventKind::Exit),
    ]);
    let leaves = [0, 1, 2].map(|index| stack_of(&profile, SampleType::Cpu, index).pop().unwrap());
    assert_eq!(leaves, ["/new", "/old", "UnknownCode"]);
    assert_eq!((&*profile.threads[1].process_name, profile.threads[1].end_ns), ("parent", Some(6)));
    assert!(matches!(outputs[..], [Output::ProcessEnded(2)]), "{outputs:?}");
}

#[test]
fn time_after_the_last_sample_goes_to_its_stack_and_not_to_a_wait_since() {
    let unplaced = |cause| EventKind::Unplaced { weight_ns: 3, cause };
    let (profile, _) = replay(vec![
        (0, 1, 1, start(1)),
        (0, 1, 1, map(Backing::Anonymous, false)),
        (1, 1, 1, unplaced(Unplaced::AfterLastSample)),
        (2, 1, 1, sample(snapshot(Origin::Pause, 1))),
        (3, 1, 1, switch(State::Blocked)),
        (4, 1, 1, wait(3, 5)),
        (5, 1, 1, unplaced(Unplaced::AfterLastSample)),
        (6, 1, 1, unplaced(Unplaced::Kernel)),
    ]);
    let stacks = [0, 1, 2].map(|index| stack_of(&profile, SampleType::Cpu, index).join(" "));
    assert_eq!(stacks, ["Unsampled", "outer inner", "Kernel"]);
    assert_eq!(profile.observed[1].weight, 13);
}

#[test]
fn a_cut_stack_asks_for_more_and_an_unreadable_one_says_why() {
    let emptied = |origin, failure| {
        let mut snapshot = snapshot(origin, 1);
        if let UserStack::Copied { stack, .. } = &mut snapshot.user {
            *stack = StackCopy { failure, ..StackCopy::default() };
        }
        sample(snapshot)
    };
    let (profile, outputs) = replay(vec![
        (0, 1, 1, map(Backing::Anonymous, false)),
        (1, 1, 1, emptied(Origin::Clock { cpu: 0 }, None)),
        (2, 1, 1, emptied(Origin::Clock { cpu: 0 }, None)),
        (3, 1, 1, emptied(Origin::Pause, None)),
        (4, 1, 1, emptied(Origin::Pause, Some(ReadError { address: STACK, fault: Fault::Refused(1) }))),
    ]);
    let expected = matches!(
        outputs[..],
        [Output::Command(Command::TakeOver { pid: 1, tid: 1 }), Output::Command(Command::CopyMore { tid: 1, .. })]
    );
    assert!(expected, "{outputs:?}");
    let gaps = [0, 1].map(|index| profile.gap_of(profile.observed[index].stack));
    assert_eq!(gaps, [Some(Gap::StackNotCopied), Some(Gap::StackUnreadable)]);
    assert_eq!(profile.findings[0].code, "unreadable-stacks");
}

#[test]
fn a_map_is_late_whether_it_is_found_at_the_exit_or_just_before() {
    const LATER_NS: u64 = 1_000_000_000;
    for (misses, is_late) in [(0, false), (1, true), (2, true)] {
        let events = vec![
            (0, 1, 1, start(1)),
            (1, 1, 1, map(Backing::Anonymous, false)),
            (2, 1, 1, sample(snapshot(Origin::Pause, 0))),
            (LATER_NS, 1, 1, sample(snapshot(Origin::Pause, 0))),
            (LATER_NS + 1, 1, 1, EventKind::Exit),
        ];
        let (profile, _) = replay_on(&WithLateMap(Cell::new(misses)), events);
        assert_eq!(profile.findings.iter().any(|finding| finding.code == "late-jit-map"), is_late, "{misses} misses");
    }
}
