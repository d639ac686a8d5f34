//! A scheduler's task stands under whoever was inside its launching function when it started.

use crate::script::{MS, Script};
use scoville_profile::{Fact, Meta, Task, TaskStack, ThreadId};
use std::ops::Range;

const ROOT: TaskStack = TaskStack { base: 0x1800, entry: 0 };
const SPAWNED: TaskStack = TaskStack { base: 0x2800, entry: 7 };
const BODY: &str = "libjulia-internal.so!start_task jit!spawn:21^20";

fn with_worker(offset_ns: u64) -> (Script, ThreadId) {
    let mut script = Script::new(Meta { recording_id: 1, offset_ns, ..Meta::default() });
    let worker = script.thread(0);
    script.observe(0, worker, "", Fact::OnTask(SPAWNED));
    (script, worker)
}

/// Every 10 ms, a census finds the first task with this stack, and perhaps a spawned one.
fn count(script: &mut Script, times: Range<u64>, parked: &str, spawned: Option<u64>) {
    let task =
        |id, on: TaskStack| Fact::Task(Task { id, waiter: None, stack_start: on.base - 0x800, stack_size: 0x1000, on });
    for time in times.step_by(10) {
        script.observe(time, 0, parked, task(1, ROOT));
        spawned.into_iter().for_each(|id| script.observe(time, 0, BODY, task(id, SPAWNED)));
        script.observe(time, 0, "", Fact::TasksRead { took_ns: MS / 10, has_missed_some: spawned.is_none() });
    }
}

#[test]
fn a_later_call_of_the_function_does_not_adopt_a_task() {
    let (mut script, worker) = with_worker(0);
    count(&mut script, 0..100, "jit!main:1 jit!left:5 jit!spawn:23", Some(2));
    count(&mut script, 100..4010, "jit!main:2 jit!right:9 jit!spawn:23", Some(2));
    script.run(worker, 3500..4000, BODY);
    script.join().assert_cpu("main:1 left:5 spawn:20 [Julia pool, inferred] start_task spawn:21", 500);
}

#[test]
fn brief_tasks_stand_under_what_their_callers_share() {
    let (mut script, worker) = with_worker(0);
    for start in (0..600).step_by(20) {
        count(&mut script, start..start + 10, "jit!main:1 jit!left:5 jit!spawn:23", None);
        count(&mut script, start + 10..start + 20, "jit!main:2 jit!right:9 jit!spawn:23", None);
    }
    script.run(worker, 100..500, BODY);
    script.join().assert_cpu("main [Julia pool, inferred] start_task spawn:21", 400);
}

#[test]
fn a_task_whose_launcher_has_returned_has_none() {
    let (mut script, worker) = with_worker(0);
    count(&mut script, 0..310, "jit!main:3 jit!bystander:40", Some(2));
    script.run(worker, 0..300, BODY);
    script.join().assert_cpu("[Julia pool, launcher unknown] start_task spawn:21", 300);
}

#[test]
fn a_task_from_an_earlier_window_is_not_adopted() {
    let (mut script, worker) = with_worker(1);
    count(&mut script, 0..310, "jit!main:2 jit!spawn:23", Some(2));
    script.run(worker, 0..300, BODY);
    script.join().assert_apart("main", "start_task");
}
