//! A worker works for the line that is inside its package, and for no bystander.

use crate::script::{MS, Script};
use scoville_profile::{Fact, Meta, SampleType, ThreadId, WaitReason};

const WORK: &str = "libc.so!start libfoo.so!serve libfoo.so!crunch";
const IDLE: &str = "libc.so!start libfoo.so!serve libc.so!wait";

fn with_worker() -> (Script, ThreadId) {
    let mut script = Script::new(Meta::default());
    let worker = script.thread(0);
    (script, worker)
}

#[test]
fn a_launcher_may_be_blocked_or_running() {
    let (mut script, worker) = with_worker();
    script.wait(0, 0..300, "main:1 libfoo.so!query libc.so!wait");
    script.run(0, 300..400, "main:2 libfoo.so!query libfoo.so!crunch");
    script.run(worker, 1..400, WORK);
    let joined = script.join();
    joined.assert_cpu("main:1 query [libfoo pool, inferred] serve crunch", 300);
    joined.assert_cpu("main:2 query [libfoo pool, inferred] serve crunch", 100);
}

#[test]
fn a_workers_time_in_the_kernel_follows_its_samples() {
    let (mut script, worker) = with_worker();
    script.wait(0, 0..76, "main:1 libfoo.so!query");
    script.wait(0, 76..101, "main:2 libfoo.so!query");
    script.run(worker, 1..101, WORK);
    script.observe(120, worker, "[kernel]", Fact::Sampled { sample_type: SampleType::Cpu, weight: 400 * MS, count: 0 });
    let joined = script.join();
    joined.assert_cpu("main:1 query [libfoo pool, inferred] [kernel]", 300);
    joined.assert_cpu("main:2 query [libfoo pool, inferred] [kernel]", 100);
}

#[test]
fn a_background_thread_of_another_library_is_nobodys() {
    let (mut script, worker) = with_worker();
    let background = script.thread(0);
    script.wait(0, 0..300, "main:1 libfoo.so!query");
    script.run(worker, 1..300, WORK);
    script.run(background, 0..300, "libc.so!start libbar.so!tick");
    script.join().assert_cpu("tick", 300);
}

#[test]
fn two_lines_at_once_get_nothing_and_one_line_on_two_threads_gets_all() {
    for (second, expected) in
        [("client:8", "client libfoo"), ("client:7", "client:7 libfoo"), ("other:9", "[libfoo pool, launcher unknown]")]
    {
        let (mut script, worker) = with_worker();
        for line in ["client:7", second] {
            let client = script.thread(0);
            script.wait(client, 0..300, &format!("libc.so!start {line} libfoo.so!libfoo"));
        }
        script.run(worker, 1..300, WORK);
        let handover = if expected.starts_with('[') { "" } else { " [libfoo pool, inferred]" };
        script.join().assert_cpu(&format!("{expected}{handover} serve crunch"), 300);
    }
}

#[test]
fn a_launcher_that_has_ended_disputes_nothing() {
    let (mut script, worker) = with_worker();
    let client = script.thread(0);
    script.wait(client, 0..100, "libc.so!start client:7 libfoo.so!query");
    script.observe(100, client, "", Fact::Exited { ends_process: false });
    script.wait(0, 101..300, "main:1 libfoo.so!query");
    script.run(worker, 102..300, WORK);
    script.join().assert_cpu("main:1 query [libfoo pool, inferred] serve crunch", 198);
}

#[test]
fn a_launcher_that_has_not_begun_disputes_nothing() {
    let (mut script, worker) = with_worker();
    let client = script.thread(0);
    script.builder.update_thread(client, |thread| thread.start_ns = 300 * MS);
    script.wait(0, 0..299, "main:1 libfoo.so!query");
    script.wait(client, 300..400, "libc.so!start client:7 libfoo.so!query");
    script.run(worker, 1..299, WORK);
    script.join().assert_cpu("main:1 query [libfoo pool, inferred] serve crunch", 298);
}

#[test]
fn a_line_whose_own_job_only_waits_does_not_get_an_earlier_one() {
    let (mut script, worker) = with_worker();
    let second = script.thread(0);
    script.wait(0, 50..550, "main:3 libfoo.so!query");
    script.run(worker, 0..550, "libc.so!start libfoo.so!serve libfoo.so!slow libfoo.so!crunch");
    script.wait_for(second, 50..550, "libc.so!start libfoo.so!serve libfoo.so!nap", WaitReason::Sleep);
    script.run(0, 0..50, "main:2");
    // The other job is seen a moment after it has begun.
    script.join().assert_cpu("[libfoo pool, launcher unknown] serve slow crunch", 550);
}

#[test]
fn short_launches_that_are_seen_only_now_and_then_leave_no_work_behind() {
    let (mut script, worker) = with_worker();
    let second = script.thread(0);
    for (round, start) in (0..=900).step_by(10).enumerate() {
        if round % 3 == 0 {
            script.wait(0, start..start + 6, "main:1 libfoo.so!query");
        }
        script.run(0, start + 6..start + 10, "main:2");
        script.run(worker, start + 1..start + 6, WORK);
        script.run(second, start + 1..start + 6, WORK);
        script.wait(second, start + 6..start + 10, IDLE);
    }
    script.join().assert_cpu("main:1 query [libfoo pool, inferred] serve crunch", 910);
}

#[test]
fn work_that_outlives_its_launch_goes_only_to_a_line_that_waits_for_it() {
    let (mut script, worker) = with_worker();
    let second = script.thread(0);
    script.run(0, 0..500, "main:2");
    script.wait(0, 500..800, "main:3 libfoo.so!query");
    script.wait(0, 800..1000, "main:4 libfoo.so!result");
    script.run(worker, 0..1000, "libc.so!start libfoo.so!serve libfoo.so!slow libfoo.so!crunch");
    script.run(second, 500..800, "libc.so!start libfoo.so!serve libfoo.so!quick");
    let joined = script.join();
    joined.assert_apart("main:2", "slow");
    joined.assert_apart("main:3", "slow");
    joined.assert_cpu("main:3 query [libfoo pool, inferred] serve quick", 300);
    joined.assert_cpu("main:4 result [libfoo pool, inferred] serve slow crunch", 200);
}

#[test]
fn a_worker_that_polled_meanwhile_serves_the_next_line() {
    let (mut script, worker) = with_worker();
    let second = script.thread(0);
    script.run(0, 0..500, "main:2");
    script.wait(0, 500..800, "main:3 libfoo.so!query");
    script.run(worker, 0..500, "libc.so!start libfoo.so!serve libfoo.so!poll libfoo.so!relax");
    script.run(worker, 500..800, WORK);
    script.run(second, 500..800, WORK);
    script.join().assert_cpu("main:3 query [libfoo pool, inferred] serve crunch", 600);
}

#[test]
fn a_line_that_keeps_coming_back_has_the_work_in_between() {
    let (mut script, worker) = with_worker();
    for start in (0..=500).step_by(50) {
        script.wait(0, start..start + 10, "main:1 concurrent/results");
        script.run(0, start + 10..start + 50, "main:2");
    }
    script.run(worker, 0..510, "concurrent/work libz.so!deflate");
    script.join().assert_cpu("main:1 concurrent/results [concurrent pool, inferred] concurrent/work deflate", 510);
}

#[test]
fn a_package_that_a_task_only_uses_counts_for_a_line_that_waits_there() {
    let (mut script, worker) = with_worker();
    script.wait(0, 0..300, "main:1 dask/compute libc.so!wait");
    script.run(0, 300..600, "main:2 numpy/sort");
    script.wait_for(0, 600..900, "main:3 numpy/sort", WaitReason::Interpreter);
    script.wait_for(0, 900..1200, "main:4 numpy/load", WaitReason::Io);
    script.run(worker, 1..1200, "concurrent/work dask/execute numpy/sort");
    let joined = script.join();
    joined.assert_cpu("main:1 dask/compute [dask pool, inferred] concurrent/work dask/execute numpy/sort", 300);
    ["main:2", "main:3", "main:4"].iter().for_each(|line| joined.assert_apart(line, "execute"));
}

#[test]
fn a_framework_around_the_users_code_is_no_launcher() {
    let (mut script, worker) = with_worker();
    script.run(0, 0..300, "pytest/main test:1");
    script.run(worker, 0..300, "pytest/watch");
    script.join().assert_cpu("pytest/watch", 300);
}

#[test]
fn a_forked_worker_loses_the_line_that_made_it_and_its_threads_follow_it() {
    let mut script = Script::new(Meta::default());
    let child = script.child(true);
    let helper = script.thread(child);
    script.wait(0, 100..400, "main:2 multiprocessing/map");
    script.run(0, 400..900, "main:3");
    script.run(child, 50..55, "main:1 multiprocessing/Pool multiprocessing/worker");
    script.run(child, 101..700, "libc.so!start main:1 multiprocessing/Pool multiprocessing/worker work:9");
    script.run(helper, 101..400, "libc.so!start libbar.so!tick");
    let joined = script.join();
    joined.assert_cpu("main:2 multiprocessing/map [multiprocessing pool, inferred] multiprocessing/Pool multiprocessing/worker work:9", 300);
    joined.assert_cpu("main:2 multiprocessing/map [multiprocessing pool, inferred] tick", 300);
    joined.assert_apart("main:1", "work");
    joined.assert_apart("main:3", "work");
}

#[test]
fn a_fork_that_calls_a_package_as_its_parent_does_is_no_worker() {
    let mut script = Script::new(Meta::default());
    let child = script.child(true);
    script.wait(0, 0..300, "main:5 server/serve");
    script.run(child, 0..300, "main:3 server/serve handle:9");
    script.join().assert_cpu("main:3 server/serve handle:9", 300);
}

#[test]
fn a_spawned_worker_serves_an_ancestor_that_waits_and_launches_work_itself() {
    let mut script = Script::new(Meta::default());
    let child = script.child(false);
    let inner = script.thread(child);
    script.wait_for(0, 0..300, "main:1 joblib/Parallel", WaitReason::Sleep);
    script.run(0, 300..900, "main:2 joblib/hash");
    script.run(child, 1..600, "joblib/worker sklearn/fit libfoo.so!query");
    script.run(inner, 1..300, WORK);
    let joined = script.join();
    let launch = "main:1 joblib/Parallel [joblib pool, inferred] joblib/worker sklearn/fit query";
    joined.assert_cpu(&format!("{launch} [libfoo pool, inferred] serve crunch"), 300);
    joined.assert_apart("main:2", "fit");
}

#[test]
fn a_process_that_one_package_starts_for_another_serves_that_one_from_its_start() {
    let mut script = Script::new(Meta::default());
    let child = script.child(false);
    script.wait(0, 0..400, "main:1 concurrent/map");
    script.run(child, 1..100, "multiprocessing/spawn multiprocessing/prepare");
    script.run(child, 100..400, "multiprocessing/spawn concurrent/worker");
    let joined = script.join();
    joined.assert_cpu(
        "main:1 concurrent/map [concurrent pool, inferred] multiprocessing/spawn multiprocessing/prepare",
        99,
    );
}

#[test]
fn gnu_openmp_serves_its_maker_even_between_two_calls() {
    let (mut script, worker) = with_worker();
    let other = script.thread(0);
    script.run(0, 0..100, "app!main step:1 libgomp.so!parallel");
    script.run(0, 100..900, "app!main rest:2");
    script.run(other, 0..900, "libc.so!start other:3 libgomp.so!parallel");
    script.run(worker, 0..100, "libc.so!start libgomp.so!serve body:9");
    script.run(worker, 101..900, "libc.so!start libgomp.so!serve [spinning] libgomp.so!barrier");
    let joined = script.join();
    joined.assert_cpu("main step:1 parallel [OpenMP pool] serve body:9", 100);
    joined.assert_cpu("main [OpenMP pool, inferred] serve [spinning] barrier", 800);
}

#[test]
fn a_pool_that_spins_as_it_starts_belongs_to_the_line_that_started_it() {
    let (mut script, worker) = with_worker();
    script.run(0, 0..50, "main:1");
    script.run(0, 50..900, "main:2");
    script.run(worker, 0..100, "libc.so!start [spinning] libopenblas.so!serve");
    script.join().assert_cpu("main:1 [OpenBLAS pool, inferred] [spinning] serve", 100);
}

#[test]
fn a_call_that_left_no_frame_is_told_by_its_instruction_or_by_the_work_that_it_starts() {
    for (is_direct, has_background, expected) in [(true, true, 300), (false, false, 300), (false, true, 0)] {
        let (mut script, worker) = with_worker();
        let (background, call) = (script.thread(0), script.stack("main:1 app!call"));
        script.wait(0, 0..300, "main:1 app!call libc.so!wait");
        script.run(worker, 1..300, WORK);
        script.run(background, 0..if has_background { 300 } else { 0 }, "libc.so!start libbar.so!tick");
        let profile = script.builder.profile();
        let library = profile.modules.iter().position(|module| module.path == b"libfoo.so").unwrap() as u32;
        let frame = &mut script.names.frames[profile.leaf_of(call).0 as usize];
        (frame.tail_called, frame.calls_a_pointer) = (is_direct.then_some(library), !is_direct);
        let joined = script.join();
        joined.assert_cpu("main:1 call [libfoo pool, inferred] serve crunch", expected);
        joined.assert_apart("main:1", "tick");
    }
}

#[test]
fn a_launcher_that_has_lost_its_native_callers_is_in_what_its_line_calls() {
    let (mut script, worker) = with_worker();
    script.run(0, 0..10, "libc.so!start main:1 libfoo.so!query");
    script.run(0, 10..600, "[gap] main:1 libjit.so!kernel");
    script.run(0, 600..1200, "[gap] main:2 libjit.so!kernel");
    script.run(worker, 0..1200, WORK);
    let joined = script.join();
    joined.assert_cpu("[gap] main:1 [libfoo pool, inferred] serve crunch", 590);
    joined.assert_apart("main:2", "crunch");
}

#[test]
fn a_worker_with_nothing_to_do_is_idle() {
    let mut script = Script::new(Meta { has_waits: true, ..Meta::default() });
    let worker = script.thread(0);
    script.wait(0, 0..100, "main:1 libfoo.so!query");
    script.wait(worker, 0..90, "libc.so!start libfoo.so!serve callback:5 libc.so!wait");
    script.wait(worker, 100..500, IDLE);
    let waits = script.join().of(SampleType::Blocked);
    assert_eq!(
        (waits["[libfoo pool, idle] serve"], waits["main:1 query [libfoo pool, inferred] serve callback:5"]),
        (400, 90)
    );
}

#[test]
fn sixty_four_workers_follow_their_launcher_through_many_lines() {
    let mut script = Script::new(Meta::default());
    for step in 0..100 {
        script.wait(0, 50 * step..50 * step + 49, &format!("main:{} libfoo.so!query", 1 + step % 2));
    }
    for _ in 0..64 {
        let worker = script.thread(0);
        (0..100).for_each(|step| script.run(worker, 50 * step + 1..50 * step + 41, WORK));
    }
    let joined = script.join();
    ["main:1", "main:2"]
        .iter()
        .for_each(|line| joined.assert_cpu(&format!("{line} query [libfoo pool, inferred] serve crunch"), 64 * 2000));
}
