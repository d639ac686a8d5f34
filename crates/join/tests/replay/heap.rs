//! The peak is the largest total at one moment. Sizes are in millions of bytes.

use crate::script::{MS, Script};
use scoville_profile::{BlockClass, Fact, GroupChange, HeapLevel, LevelKind, Meta, SampleType, ThreadId, held};

/// Each process has one program, which holds one block at a time.
fn change(script: &mut Script, time: u64, thread: ThreadId, stack: &str, size: i64) {
    let (program, group, bytes) = (thread.into(), 1, size * MS as i64);
    if size > 0 {
        script.observe(
            time,
            thread,
            stack,
            Fact::Allocating { program, group, class: BlockClass::Exact, is_earlier: false },
        );
    }
    let change =
        GroupChange { program, group, bytes, blocks: size.signum() as i32, allocated_bytes: 0, allocated_blocks: 0 };
    let kind = if size > 0 { LevelKind::OwnPeak } else { LevelKind::Plain };
    let level = HeapLevel { program, bytes: bytes.max(0) as u64, small_allocated: 0, kind, has_lost_records: false };
    for fact in [Fact::GroupChanged(change), Fact::HeapLevel(level), Fact::HeapsStored { ends_step: size < 0 }] {
        script.observe(time, thread, "", fact);
    }
}

#[test]
fn each_process_has_a_peak_of_its_own_beside_that_of_all() {
    let mut script = Script::new(Meta::default());
    change(&mut script, 0, 0, "main:1", 200);
    for turn in 0..8 {
        let child = script.child(true);
        change(&mut script, 1 + 4 * turn, child, "work:9", 50 + turn as i64);
        change(&mut script, 3 + 4 * turn, child, "", -50 - turn as i64);
    }
    let joined = script.join();
    assert_eq!(Vec::from_iter(joined.of(SampleType::AtPeak)), [("main:1".into(), 200), ("work:9".into(), 57)]);
    assert_eq!(joined.of(SampleType::AtOwnPeak)["work:9"], (50..58).sum::<u64>());
    let in_range = held::peak_within(&joined.0, 0..u64::MAX, |_| true);
    assert_eq!(in_range.iter().map(|sample| sample.weight).sum::<u64>(), 257 * MS);
}

#[test]
fn a_workers_block_stays_under_the_line_that_launched_its_allocation() {
    let mut script = Script::new(Meta::default());
    let worker = script.thread(0);
    script.wait(0, 0..100, "main:1 libfoo.so!load");
    script.wait(0, 100..200, "main:2 libfoo.so!query");
    change(&mut script, 50, worker, "libc.so!start libfoo.so!serve", 30);
    let joined = script.join_until(150, false);
    assert_eq!(joined.of(SampleType::NeverFreed)["main:1 load [libfoo pool, inferred] serve"], 30);
}
