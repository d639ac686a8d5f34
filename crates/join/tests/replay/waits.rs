//! Waits, the holders of locks, and awaits.

use crate::script::{MS, Script};
use scoville_profile::{Coroutine, Fact, Lock, LockKind, Meta, SampleType, State, Wait, WaitReason};

fn script() -> Script {
    Script::new(Meta { has_waits: true, ..Meta::default() })
}

fn wait() -> Wait {
    Wait { waited_ns: MS, reason: Some(WaitReason::Io), ..Wait::default() }
}

#[test]
fn a_look_counts_only_if_the_thread_has_not_run_since() {
    let mut script = script();
    for (time, state) in
        [(10, State::Blocked), (30, State::Running), (40, State::Blocked), (50, State::Ready), (60, State::Running)]
    {
        script.observe(time, 0, "", Fact::Switched(state));
    }
    script.observe(41, 0, "main:1", Fact::Waiting(Wait { waited_ns: 31 * MS, ..wait() }));
    let joined = script.join();
    assert_eq!(Vec::from_iter(joined.of(SampleType::Blocked)), [("[unsampled]".into(), 30)]);
    assert_eq!(joined.of(SampleType::Ready)["[ready to run]"], 10);
}

#[test]
fn a_file_that_is_cut_short_keeps_the_waits_that_were_going_on() {
    let mut script = script();
    script.wait(0, 100..9000, "main:1");
    assert_eq!(script.join_until(1000, false).of(SampleType::Blocked)["main:1"], 900);
}

#[test]
fn a_holders_sleep_keeps_its_time_when_a_sample_comes_before_the_news_that_it_woke() {
    let mut script = script();
    let (waiter, lock) = (script.thread(0), Some(Lock { kind: LockKind::Script, holder: Some(0) }));
    script.wait_for(0, 10..505, "main:1", WaitReason::Sleep);
    script.run(0, 500..501, "main:2");
    script.observe(10, waiter, "", Fact::Switched(State::Blocked));
    script.observe(11, waiter, "take:5", Fact::Waiting(Wait { lock, ..wait() }));
    script.observe(505, waiter, "", Fact::Switched(State::Running));
    assert_eq!(Vec::from_iter(script.join().of(SampleType::Blocking)), [("main:1".into(), 495)]);
}

#[test]
fn a_loops_wait_is_shared_among_the_tasks_that_wait_for_no_other() {
    let mut script = script();
    script.observe(0, 0, "", Fact::Switched(State::Blocked));
    script.observe(1, 0, "asyncio/select", Fact::Waiting(Wait { is_poll: true, ..wait() }));
    for (id, parent, stack) in [(1, None, "main:1"), (2, Some(1), "fetch:5"), (3, Some(1), "store:9")] {
        script.observe(
            2,
            0,
            stack,
            Fact::Coroutine(Coroutine { id, parent, is_running: false, has_thread: true, is_main: false }),
        );
    }
    script.observe(2, 0, "", Fact::CoroutinesRead);
    let joined = script.join_until(402, true);
    let (awaits, waits) = (joined.of(SampleType::Awaiting), joined.of(SampleType::Blocked));
    assert_eq!(
        Vec::from_iter(awaits),
        ["main:1 [task] fetch:5", "main:1 [task] store:9"].map(|stack| (stack.into(), 400))
    );
    assert_eq!(waits["main:1 [task] fetch:5 [event loop] asyncio/select"], 201);
}
