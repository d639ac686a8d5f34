//! Each instant goes to what the run was waiting for.

use crate::script::{Joined, MS, Script};
use scoville_profile::*;
use std::ops::Range;

const MAIN: ThreadId = 0;

fn script() -> Script {
    let mut script = Script::new(Meta { has_elapsed: true, period_ns: MS, ..Meta::default() });
    script.observe(0, MAIN, "", Fact::Switched(State::Running));
    script
}

fn wait(reason: WaitReason, source: WakeSource) -> Wait {
    Wait { reason: Some(reason), source, ..Wait::default() }
}

impl Script {
    fn born(&mut self, thread: ThreadId, time: u64) -> ThreadId {
        self.builder.update_thread(thread, |thread| thread.start_ns = time * MS);
        self.observe(time, thread, "", Fact::Switched(State::Running));
        thread
    }

    fn new_thread(&mut self, time: u64) -> ThreadId {
        let thread = self.thread(MAIN);
        self.born(thread, time)
    }

    fn new_child(&mut self, time: u64) -> ThreadId {
        let thread = self.child(false);
        self.born(thread, time)
    }

    fn work(&mut self, thread: ThreadId, times: Range<u64>, stack: &str) {
        self.run(thread, times.start + 1..times.end + 1, stack);
    }

    fn sleep(&mut self, thread: ThreadId, times: Range<u64>, stack: &str) {
        let timeout_ns = Some((times.end - times.start) * MS);
        self.wait_as(thread, times, stack, Wait { timeout_ns, ..wait(WaitReason::Sleep, WakeSource::Timer) });
    }

    fn await_thread(&mut self, thread: ThreadId, times: Range<u64>, stack: &str) {
        self.wait_as(thread, times, stack, wait(WaitReason::Lock, WakeSource::Thread));
    }

    fn exit(&mut self, thread: ThreadId, time: u64) {
        let Thread { pid, tid, .. } = self.builder.profile().threads[thread as usize];
        self.observe(time, thread, "", Fact::Exited { ends_process: pid == tid });
    }
}

impl Joined {
    /// Checks the elapsed time of some whole stacks to within 3 ms, and that all elapsed time covers the run once.
    #[track_caller]
    fn assert_elapsed(&self, expected: &[(&str, u64)]) {
        let mut all = self.of(SampleType::Elapsed);
        self.of(SampleType::ElapsedBlocked)
            .into_iter()
            .for_each(|(stack, time)| *all.entry(stack).or_default() += time);
        for &(stack, time) in expected {
            assert!(all.get(stack).unwrap_or(&0).abs_diff(time) <= 3, "{stack} has not {time} in {all:#?}");
        }
        let mut samples: Vec<_> = self.0.samples.iter().filter(|sample| sample.sample_type.is_elapsed()).collect();
        samples.sort_by_key(|sample| sample.time_ns);
        let end_ns = samples.iter().try_fold(0, |now, sample| (sample.time_ns == now).then_some(now + sample.weight));
        assert_eq!(end_ns, Some(self.0.summary.duration_ns), "{all:#?}");
    }

    fn time_as(&self, company: Company) -> u64 {
        let is_so = |sample: &&Sample| self.0.attribute(sample.attributes, PATH) == Some(company.name());
        self.0.samples.iter().filter(is_so).map(|sample| sample.weight).sum::<u64>() / MS
    }
}

#[test]
fn a_census_that_is_stored_early_does_not_move_the_clock() {
    let mut script = script();
    script.lag_ns = 300 * MS;
    script.work(MAIN, 0..99, "main:1");
    script.observe(99, MAIN, "", Fact::Switched(State::Ready));
    script.observe(101, MAIN, "", Fact::Switched(State::Running));
    script.work(MAIN, 101..500, "main:2");
    script.observe(400, MAIN, "", Fact::TasksRead { took_ns: 0, has_missed_some: false });
    script.exit(MAIN, 500);
    script.join().assert_elapsed(&[("main:1", 99), ("main:2", 399)]);
}

#[test]
fn of_sixty_four_workers_the_last_counts_and_the_others_do_not() {
    let mut script = script();
    script.work(MAIN, 0..100, "main:1");
    for index in 0..64 {
        let (worker, end) = (script.new_thread(100), if index == 17 { 400 } else { 150 + index });
        script.work(worker, 100..end, if index == 17 { "slow:9" } else { "quick:8" });
        script.exit(worker, end);
    }
    script.await_thread(MAIN, 100..400, "main:2");
    script.sleep(MAIN, 400..500, "main:3");
    script.exit(MAIN, 500);
    let joined = script.join();
    joined.assert_elapsed(&[("main:1", 100), ("slow:9", 300), ("quick:8", 0), ("main:2", 0), ("main:3", 100)]);
    assert!(joined.time_as(Company::Alone).abs_diff(100 + (400 - 213) + 100) <= 3);
}

#[test]
fn a_wait_that_any_of_sixty_four_may_have_ended_is_shared_among_them() {
    let mut script = script();
    for index in 0..64 {
        let worker = script.new_thread(0);
        script.work(worker, 0..410, if index < 16 { "few:8" } else { "many:9" });
    }
    script.await_thread(MAIN, 1..401, "main:1");
    script.exit(MAIN, 402);
    let joined = script.join_until(402, true);
    joined.assert_elapsed(&[("few:8", 100), ("many:9", 300)]);
    assert!(joined.time_as(Company::Shared) >= 395);
}

#[test]
fn the_kernel_names_the_one_of_sixty_four_that_ended_a_wait() {
    let mut script = script();
    for index in 0..64 {
        let worker = script.new_thread(0);
        script.work(worker, 0..410, if index == 17 { "awaited:8" } else { "other:9" });
    }
    script.await_thread(MAIN, 1..401, "main:1");
    script.observe(381, MAIN, "", Fact::WokenBy(18));
    script.exit(MAIN, 402);
    let joined = script.join_until(402, true);
    joined.assert_elapsed(&[("awaited:8", 380), ("[ready to run]", 20), ("other:9", 0)]);
    assert_eq!(joined.time_as(Company::Shared), 0);
}

#[test]
fn of_threads_that_end_with_their_process_only_one_that_is_joined_is_the_waker() {
    for (peer, times) in [(None, [200, 200]), (Some(2), [0, 400])] {
        let mut script = script();
        let threads = [script.new_thread(0), script.new_thread(0)];
        script.work(threads[0], 0..400, "one:8");
        script.work(threads[1], 0..400, "other:9");
        script.wait_as(MAIN, 1..400, "main:1", Wait { peer, ..wait(WaitReason::Lock, WakeSource::Process) });
        threads.into_iter().chain([MAIN]).for_each(|thread| script.exit(thread, 400));
        script.join().assert_elapsed(&[("one:8", times[0]), ("other:9", times[1])]);
    }
}

#[test]
fn a_child_that_others_outlast_for_a_while_is_the_path_from_its_start() {
    let mut script = script();
    let (slow, other) = (script.new_child(1), script.new_child(1));
    script.sleep(slow, 2..900, "sleep!nanosleep");
    script.exit(slow, 900);
    script.work(other, 1..700, "awk!run");
    script.exit(other, 700);
    for times in [2..700, 701..900] {
        script.wait_as(MAIN, times, "make!reap", wait(WaitReason::Child, WakeSource::Process));
    }
    script.exit(MAIN, 901);
    script.join().assert_elapsed(&[("nanosleep", 898), ("run", 0)]);
}

#[test]
fn a_child_without_lines_stands_under_the_line_that_waits_for_it() {
    let mut script = script();
    let child = script.new_child(1);
    script.work(child, 1..300, "awk!run");
    script.exit(child, 300);
    script.wait_as(MAIN, 1..300, "main:1 libc.so!wait", wait(WaitReason::Child, WakeSource::Process));
    script.exit(MAIN, 301);
    script.join().assert_elapsed(&[("main:1 [waiting for a child] run", 299)]);
}

#[test]
fn a_sleep_or_a_time_out_is_not_ended_by_a_thread_that_happens_to_run() {
    let mut script = script();
    let background = script.new_thread(0);
    script.work(background, 0..600, "busy:9");
    script.sleep(MAIN, 0..200, "main:1");
    let timed = Wait { timeout_ns: Some(200 * MS), ..wait(WaitReason::Lock, WakeSource::Thread) };
    script.wait_as(MAIN, 200..400, "main:2", timed);
    script.wait_as(MAIN, 400..600, "main:3", wait(WaitReason::Io, WakeSource::Outside));
    script.exit(MAIN, 600);
    script.join().assert_elapsed(&[("main:1", 200), ("main:2", 200), ("main:3", 200), ("busy:9", 0)]);
}

#[test]
fn a_consumers_waits_go_to_the_process_at_the_other_end_of_its_pipe() {
    let mut script = script();
    let (producer, bystander) = (script.new_child(0), script.new_child(0));
    script.work(bystander, 0..400, "other:9");
    for start in (0..400).step_by(40) {
        script.sleep(producer, start..start + 30, "produce:1");
        script.work(producer, start + 30..start + 40, "produce:2");
        script.work(MAIN, start..start + 5, "main:1");
        let reading = Wait { peer: Some(producer), ..wait(WaitReason::Io, WakeSource::Process) };
        script.wait_as(MAIN, start + 5..start + 40, "main:2", reading);
    }
    script.exit(MAIN, 400);
    script.join().assert_elapsed(&[("produce:1", 300), ("produce:2", 100), ("other:9", 0)]);
}

#[test]
fn a_lock_gives_its_holder_only_the_time_of_the_wait() {
    let mut script = script();
    let holder = script.new_thread(0);
    script.sleep(holder, 0..280, "beat:1");
    script.work(holder, 280..400, "beat:2");
    script.work(MAIN, 0..300, "main:1");
    let lock = Some(Lock { kind: LockKind::Script, holder: Some(holder) });
    script.wait_as(MAIN, 300..400, "main:2", Wait { lock, ..wait(WaitReason::Lock, WakeSource::Thread) });
    script.exit(MAIN, 400);
    let joined = script.join();
    joined.assert_elapsed(&[("main:1", 300), ("beat:2", 100), ("beat:1", 0)]);
    assert!(joined.time_as(Company::Holder).abs_diff(100) <= 2);
}

#[test]
fn a_thread_that_polls_and_is_joined_at_the_end_does_not_take_the_whole_run() {
    let mut script = script();
    let poller = script.new_thread(0);
    (0..5).for_each(|round| script.sleep(poller, 200 * round..200 * round + 200, "poll:1"));
    script.exit(poller, 1000);
    script.work(MAIN, 0..850, "main:1");
    script.await_thread(MAIN, 850..1000, "main:2");
    script.exit(MAIN, 1000);
    script.join().assert_elapsed(&[("main:1", 850), ("poll:1", 150)]);
}

#[test]
fn spinning_is_waiting_and_time_without_a_cpu_is_a_row_of_its_own() {
    let mut script = script();
    let worker = script.new_thread(0);
    script.work(MAIN, 0..100, "light:1");
    script.work(MAIN, 100..400, "main:1 [spinning] libfoo.so!barrier");
    script.work(worker, 0..200, "heavy:1");
    script.observe(200, worker, "", Fact::Switched(State::Ready));
    script.observe(300, worker, "", Fact::Switched(State::Running));
    script.work(worker, 300..400, "heavy:1");
    script.exit(worker, 400);
    script.work(MAIN, 400..410, "main:2");
    script.exit(MAIN, 410);
    script.join().assert_elapsed(&[("heavy:1", 300), ("[ready to run]", 100), ("light:1", 0)]);
}

#[test]
fn a_server_is_idle_between_requests_whatever_its_background_threads_wait_for() {
    let mut script = script();
    let (beat, client) = (script.new_thread(0), wait(WaitReason::Io, WakeSource::Client));
    script.sleep(beat, 0..2000, "beat:1");
    script.wait_as(MAIN, 0..300, "main:1", client);
    script.wait_as(MAIN, 301..2000, "main:1", client);
    let handler = script.new_thread(300);
    script.sleep(handler, 301..400, "handle:1");
    script.work(handler, 400..450, "handle:2");
    script.exit(handler, 450);
    script.join_until(1000, true).assert_elapsed(&[("[idle]", 850), ("handle:1", 99), ("handle:2", 50), ("beat:1", 0)]);
}

#[test]
fn a_look_at_one_brief_wait_stands_for_those_that_had_none() {
    let mut script = script();
    for start in (0..400).step_by(2) {
        if start % 20 == 18 {
            script.sleep(MAIN, start..start + 2, "main:1");
        } else {
            script.observe(start, MAIN, "", Fact::Switched(State::Blocked));
            script.observe(start + 2, MAIN, "", Fact::Switched(State::Running));
        }
    }
    script.sleep(MAIN, 400..600, "main:2");
    script.exit(MAIN, 600);
    script.join().assert_elapsed(&[("main:1", 400), ("main:2", 200)]);
}

#[test]
fn a_loop_waits_for_its_main_task_and_not_for_a_heartbeat() {
    let mut script = script();
    script.wait_as(MAIN, 0..300, "asyncio/select", Wait { is_poll: true, ..wait(WaitReason::Io, WakeSource::Unknown) });
    for (id, stack) in [(1, "main:1"), (2, "beat:1")] {
        let task = Coroutine { id, parent: None, is_running: false, has_thread: true, is_main: id == 1 };
        script.observe(2, MAIN, stack, Fact::Coroutine(task));
    }
    script.observe(2, MAIN, "", Fact::CoroutinesRead);
    script.exit(MAIN, 300);
    script.join().assert_elapsed(&[("main:1 [event loop] asyncio/select", 300)]);
}

#[test]
fn a_line_that_waits_in_another_package_has_the_work_that_ends_its_wait() {
    let mut script = script();
    let worker = script.new_thread(1);
    script.work(MAIN, 0..1, "main:1 pebble/schedule");
    script.work(worker, 1..300, "pebble/serve libz.so!deflate");
    script.await_thread(worker, 300..400, "pebble/serve");
    script.await_thread(MAIN, 1..300, "main:2 concurrent/result");
    script.exit(MAIN, 301);
    script.join().assert_cpu("main:2 concurrent/result [pebble pool, inferred] pebble/serve deflate", 299);
}

#[test]
fn a_suspended_task_launches_the_work_of_the_package_that_it_awaits() {
    let mut script = script();
    let worker = script.new_thread(0);
    for (id, stack) in [(1, "handle:1 anyio/run_sync"), (2, "beat:1 asyncio/sleep")] {
        let task = Coroutine { id, parent: None, is_running: false, has_thread: true, is_main: false };
        script.observe(5, MAIN, stack, Fact::Coroutine(task));
    }
    [5, 300].into_iter().for_each(|time| script.observe(time, MAIN, "", Fact::CoroutinesRead));
    script.work(worker, 0..300, "anyio/serve libz.so!deflate");
    script.join().assert_cpu("handle:1 anyio/run_sync [anyio pool, inferred] anyio/serve deflate", 300);
}

#[test]
fn one_worker_that_waits_inside_a_pipeline_could_have_helped() {
    for (idle, expected) in [("libvips.so!load_gen libvips.so!lock", 400), ("libvips.so!await_tile", 0)] {
        let mut script = script();
        let helper = script.new_thread(0);
        script.await_thread(helper, 0..402, idle);
        script.work(MAIN, 1..401, "libvips.so!load_gen libpng.so!read_row");
        script.exit(MAIN, 401);
        assert!(script.join_until(401, true).time_as(Company::Unhelped).abs_diff(expected) <= 3, "{idle}");
    }
}

#[test]
fn only_threads_that_wait_in_the_same_function_could_have_helped() {
    for (idle, expected) in [("work:9", 400), ("listen:9", 0), ("libmpi.so!progress", 0)] {
        let mut script = script();
        for _ in 0..3 {
            let helper = script.new_thread(0);
            script.await_thread(helper, 0..402, idle);
        }
        script.work(MAIN, 1..401, "main:1 work:8");
        script.exit(MAIN, 401);
        assert!(script.join_until(401, true).time_as(Company::Unhelped).abs_diff(expected) <= 3, "{idle}");
    }
}

#[test]
fn a_child_that_starts_after_a_wait_has_not_ended_it() {
    let mut script = Script::new(Meta { has_elapsed: true, has_polled_states: true, period_ns: MS, ..Meta::default() });
    script.observe(0, MAIN, "", Fact::Switched(State::Running));
    let slow = script.new_child(1);
    script.work(slow, 1..400, "cc1!slow");
    script.wait_as(MAIN, 2..421, "make!wait", wait(WaitReason::Child, WakeSource::Process));
    let quick = script.new_child(401);
    script.work(quick, 401..419, "cc1!quick");
    // Polling finds both gone at once.
    [quick, slow].into_iter().for_each(|child| script.exit(child, 420));
    script.exit(MAIN, 422);
    let all = script.join_until(422, true).of(SampleType::Elapsed);
    let slow_ms: u64 = all.iter().filter(|(stack, _)| stack.ends_with("slow")).map(|(_, time)| time).sum();
    assert!(slow_ms >= 395, "{all:?}");
}

#[test]
fn a_sleeper_that_polling_meets_awake_has_not_worked_for_the_whole_round() {
    let mut script = Script::new(Meta { has_elapsed: true, has_polled_states: true, period_ns: MS, ..Meta::default() });
    script.observe(0, MAIN, "", Fact::Switched(State::Running));
    for start in (10..400).step_by(20) {
        script.wait_as(MAIN, start..start + 10, "main:1", wait(WaitReason::Sleep, WakeSource::Timer));
    }
    script.work(MAIN, 400..500, "main:2");
    script.exit(MAIN, 500);
    let joined = script.join_until(500, true);
    assert_eq!(joined.of(SampleType::ElapsedBlocked).values().sum::<u64>(), 400);
    assert_eq!(joined.of(SampleType::Elapsed).values().sum::<u64>(), 100);
}

#[test]
fn many_brief_waits_for_one_consumer_add_up() {
    let mut script = script();
    let (producer, consumer) = (script.new_child(1), script.new_child(1));
    script.wait_as(consumer, 2..4, "gzip!open", wait(WaitReason::Io, WakeSource::Unknown));
    script.work(consumer, 4..1000, "gzip!deflate");
    for start in (4..996).step_by(4) {
        script.work(producer, start..start + 1, "xz!decode");
        script.wait_as(producer, start + 1..start + 4, "xz!write", wait(WaitReason::Io, WakeSource::Process));
    }
    script.exit(producer, 997);
    script.exit(consumer, 1000);
    for times in [2..997, 997..1000] {
        script.wait_as(MAIN, times, "sh!wait", wait(WaitReason::Child, WakeSource::Process));
    }
    script.exit(MAIN, 1001);
    let all = script.join_until(1001, true).of(SampleType::Elapsed);
    let consuming: u64 = all.iter().filter(|(stack, _)| stack.ends_with("deflate")).map(|(_, time)| time).sum();
    assert!(consuming >= 980, "{all:?}");
}

#[test]
fn polling_may_see_a_child_exit_only_after_the_next_has_started() {
    let mut script = Script::new(Meta { has_elapsed: true, has_polled_states: true, period_ns: MS, ..Meta::default() });
    script.observe(0, MAIN, "", Fact::Switched(State::Running));
    let first = script.new_child(1);
    script.work(first, 1..200, "first:1");
    script.wait_as(MAIN, 2..210, "main:1", wait(WaitReason::Child, WakeSource::Process));
    let second = script.child(false);
    script.builder.update_thread(second, |thread| thread.start_ns = 201 * MS);
    script.exit(first, 204);
    script.work(second, 205..230, "second:1");
    script.exit(second, 230);
    script.exit(MAIN, 231);
    let working = script.join().of(SampleType::Elapsed);
    assert!(working.iter().any(|(stack, &time)| stack.ends_with("first:1") && time > 190), "{working:#?}");
}
