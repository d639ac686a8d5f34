//! Many CPUs, many recordings, many files, and many short threads.

use crate::support::{Report, Scratch, User, assert_near, in_turn, skip, undisturbed, users};

#[test]
fn buffers_follow_the_programs_cpus() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("it needs two CPUs");
    }
    for user in users() {
        let scratch = Scratch::new(user).fixture("moves", "");
        let mut said = String::new();
        in_turn(true, || said = scratch.sh("cp moves moved; taskset -c 0 ./scoville -v ./moves"));
        assert_eq!(said.matches("perf buffers: 1 of").count(), 2, "{said}");
        let stacks = scratch.report(&["--stacks"]);
        let time_ms = |path: &[&str]| stacks.sum("time_ms", |row| row["complete"] == true && Report::passes(row, path));
        assert!(time_ms(&["before"]) > 280.0 && time_ms(&["in_new_thread"]) > 240.0, "{stacks}");
        assert!(time_ms(&["main", "in_new_program"]) > 340.0, "{stacks}");
        assert!(scratch.report(&["--process", "moved"]).total("time_ms") > 340.0);
        stacks.finding("cpus-changed");
    }
}

#[test]
fn a_buffer_is_given_back_when_the_program_keeps_off_its_cpu() {
    let count = "sleep 4.2; grep -c perf_event /proc/$PPID/maps";
    let said = Scratch::with(&[]).sh(&format!("./scoville taskset -c 0 sh -c '{count}'"));
    assert!(said.starts_with("1\n"), "{said}");
}

#[test]
fn sixteen_recordings_at_once_get_their_answers_under_a_small_limit() {
    // A user of its own, so that the other tests' share of locked memory is left alone.
    let (scratch, own_user) = match users()[0] {
        User::Root => (Scratch::native(User::Root, &["split"]), "setpriv --reuid=65533 --regid=65533 --clear-groups"),
        User::Ordinary => (Scratch::native(User::Ordinary, &["split"]), ""),
    };
    scratch.sh("sed -i 's/round < 10/round < 3/' split.c; make -s OUT=bin split");
    let each = format!("PMI_RANK=$rank {own_user} ./scoville -o rank.%r.scov bin/split");
    let mut said = String::new();
    // They take every core, so they run alone.
    in_turn(false, || said = scratch.sh(&format!("ulimit -l 64; for rank in {{1..16}}; do {each} & done; wait")));
    assert!(!said.contains("denied"), "{said}");
    for rank in 1..=16 {
        let stacks = scratch.report(&[&format!("rank.{rank}.scov"), "--stacks"]);
        assert!(stacks.total("samples") > 200.0 && stacks.percent_under(&["main"]) > 85.0, "rank {rank}: {stacks}");
    }
    let all = Report::parse(scratch.sh("./scoville report rank.*.scov --stacks --json -n 0").as_bytes());
    let [heavy, light] = ["hot_three_quarters", "hot_one_quarter"].map(|name| all.percent_under(&[name]));
    assert_near(100.0 * heavy / (heavy + light), 75.0, &all);
}

#[test]
fn a_thousand_ranks_share_their_stacks_in_the_sum() {
    let scratch = Scratch::with(&[]);
    (0..1000).for_each(|rank| scratch.write(format!("rank.{rank}.scov"), crate::support::made::profile(Some(rank))));
    let all = Report::parse(scratch.sh("./scoville report rank.*.scov --json").as_bytes());
    assert_eq!(all.total("time_ms"), 1000.0 * scratch.report(&["rank.0.scov"]).total("time_ms"));
    assert_eq!(all.0["ranks"].as_array().unwrap().len(), 1000);
    scratch.sh("./scoville export rank.*.scov --format scov -o all.scov");
    let [one, sum] = ["rank.0.scov", "all.scov"].map(|name| {
        let profile =
            scoville_profile::read(&std::fs::read(scratch.path(name)).unwrap()[..], scoville_profile::Detail::Totals)
                .unwrap();
        (profile.frames.len(), profile.stacks.len())
    });
    assert!(sum.0 <= one.0 && sum.1 <= one.1, "{sum:?} {one:?}");
}

#[test]
fn threads_and_processes_that_live_for_less_than_a_period_are_placed() {
    for user in users() {
        let scratch = Scratch::native(user, &["threads_short"]);
        undisturbed(|| {
            scratch.sh("./scoville bin/threads_short 500");
            let stacks = scratch.report(&["--stacks"]);
            let time_ms = stacks.sum("time_ms", |row| Report::passes(row, &["hot_short_thread"]));
            assert!((800.0..1200.0).contains(&time_ms), "{time_ms} ms in {stacks}");
            scratch.sh("sed -i 's/BURN_MS(75)/FOR_CPU_NS(500000) SPIN(20000); _Exit(0)/' split.c");
            scratch
                .sh("gcc -O2 -g -static split.c -o brief; ./scoville bash -c 'for run in {1..1000}; do ./brief; done'");
            let stacks = scratch.report(&["--stacks"]);
            let time_ms = stacks.sum("time_ms", |row| Report::passes(row, &["hot_three_quarters"]));
            assert!(
                (400.0..650.0).contains(&time_ms) && stacks.percent_in("[unsampled]") < 20.0,
                "{time_ms} ms in {stacks}"
            );
        });
    }
}

#[test]
fn a_long_thread_keeps_its_samples_beside_short_ones() {
    const PROGRAM: &str = "#include <pthread.h>
#include <stdio.h>
#include <time.h>
static volatile int is_done;
static void *brief(void *unused) { for (volatile int step = 0; step < 200000; step++) {} return unused; }
static void *lasting(void *unused) { while (!is_done) {} return unused; }
int main(void) {
    pthread_t one, other;
    clockid_t clock;
    struct timespec used;
    pthread_create(&one, 0, lasting, 0);
    for (int round = 0; round < 3000; round++) pthread_create(&other, 0, brief, 0), pthread_join(other, 0);
    pthread_getcpuclockid(one, &clock), clock_gettime(clock, &used);
    is_done = 1;
    printf(\"%f\\n\", used.tv_sec * 1e3 + used.tv_nsec / 1e6);
    return pthread_join(one, 0);
}";
    for user in users() {
        let scratch = Scratch::new(user);
        scratch.write("mixed.c", PROGRAM);
        let mut said = String::new();
        in_turn(true, || said = scratch.sh("gcc -O2 -g -pthread mixed.c; ./scoville ./a.out"));
        let true_ms: f64 = said.lines().next().unwrap().parse().unwrap();
        let stacks = scratch.report(&["--stacks"]);
        let found_ms = stacks.sum("time_ms", |row| Report::passes(row, &["lasting"]));
        assert!(found_ms > 0.8 * true_ms, "{found_ms} ms for {true_ms} in {stacks}");
    }
}

#[test]
fn threads_with_a_few_samples_each_get_a_finding() {
    let scratch = Scratch::native(User::Ordinary, &["threads_short"]);
    for (microseconds, is_brief) in [(4000, true), (50_000, false)] {
        scratch.sh(&format!("./scoville bin/threads_short {microseconds}"));
        assert_eq!(scratch.report(&[]).codes().contains(&"brief-threads"), is_brief, "{microseconds}");
    }
}
