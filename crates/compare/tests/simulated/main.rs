//! The real schedule and statistics, on seeded timings of a simulated machine.

mod edits;
mod machine;

use machine::{Machine, line};
use scoville_compare::{Comparison, Gate, NEW, OLD, Pairs, Plan, Runner, Verdict};
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);
const UNTIL_CLEAR: Plan = Plan { pairs: None, max_time: Some(MINUTE), warmup: None, fail_above_percent: None };

/// A program of 300 ms in five lines. The new side's second line takes `planted` of the whole longer.
fn machine(planted: f64, seed: u64) -> Machine {
    let program = |planted: f64| {
        let lengths = [120.0, 75.0 + 300.0 * planted, 60.0, 30.0, 15.0];
        lengths.into_iter().zip(1..).map(|(ms, number)| line("main", number, &format!("step{number}()"), ms)).collect()
    };
    Machine::new([program(0.0), program(planted)], seed)
}

fn compare(plan: Plan, machine: &mut Machine, seed: u64) -> Comparison {
    Comparison::new(Default::default(), &Pairs::run(&plan, machine, seed), plan.fail_above_percent)
}

fn rate(trials: u64, is_so: impl Fn(u64) -> bool) -> f64 {
    (0..trials).filter(|&seed| is_so(seed)).count() as f64 / trials as f64
}

fn is_alarm(found: &Comparison) -> bool {
    [found.wall, found.cpu].iter().chain(found.rows.iter().map(|row| &row.change)).any(|it| it.verdict().is_change())
}

#[test]
fn a_command_against_itself_seldom_raises_an_alarm_however_the_runs_end() {
    let fixed = |pairs| Plan { pairs: Some(pairs), ..Plan::default() };
    for (plan, trials) in [(UNTIL_CLEAR, 1000), (fixed(2), 2000), (fixed(3), 2000), (fixed(6), 2000), (fixed(15), 2000)]
    {
        let alarms = rate(trials, |seed| is_alarm(&compare(plan, &mut machine(0.0, seed), seed)));
        println!("{:?} pairs: {alarms}", plan.pairs);
        assert!(alarms <= 0.05, "{alarms} with {:?} pairs", plan.pairs);
    }
}

#[test]
fn five_percent_is_found_on_its_line() {
    let found = rate(300, |seed| {
        let found = compare(UNTIL_CLEAR, &mut machine(0.05, seed), seed);
        let changed = found.rows.iter().filter(|row| row.change.verdict().is_change());
        let lines: Vec<_> = changed.map(|row| (row.entry.line, row.change.verdict())).collect();
        found.wall.verdict() == Verdict::More && lines == [(Some(2), Verdict::More)]
    });
    println!("{found}");
    assert!(found >= 0.9, "{found}");
}

#[test]
fn the_interval_holds_the_truth_though_runs_end_early_and_sampling_slows_one_side() {
    for planted in [0.03, 0.1, -0.2] {
        let held = rate(2000, |seed| {
            let mut machine = machine(planted, seed);
            machine.cost_of_sampling = [1.0, 1.3];
            let wall = compare(UNTIL_CLEAR, &mut machine, seed).wall;
            wall.bounds.is_some_and(|[low, high]| (low..=high).contains(&(planted * wall.old)))
        });
        println!("{planted}: {held}");
        assert!(held >= 0.95, "{held} for {planted}");
    }
}

#[test]
fn the_error_is_under_half_that_of_all_old_runs_and_then_all_new_ones() {
    let (mut paired, mut in_turn) = (0.0, 0.0);
    for seed in 0..200 {
        let wall = compare(UNTIL_CLEAR, &mut machine(0.05, seed), seed).wall;
        paired += (wall.new / wall.old - 1.05).powi(2);
        let mut machine = machine(0.05, seed);
        let [old, new] = [OLD, NEW].map(|side| (0..80).map(|_| machine.time(side).unwrap().wall_ns).sum::<f64>());
        in_turn += (new / old - 1.05).powi(2);
    }
    assert!(paired.sqrt() < in_turn.sqrt() / 2.0, "{paired} against {in_turn}");
}

#[test]
fn a_large_change_ends_the_runs_early_and_none_outlasts_the_time() {
    let spent = |planted, seed| {
        let mut machine = machine(planted, seed);
        compare(UNTIL_CLEAR, &mut machine, seed);
        machine.spent()
    };
    let early = rate(200, |seed| spent(1.0, seed) < MINUTE * 3 / 4);
    assert!(early >= 0.9, "{early}");
    assert!((0..50).all(|seed| spent(0.015, seed) < MINUTE + Duration::from_secs(1)));
}

#[test]
fn the_gate_says_when_it_cannot_tell() {
    let gated = Plan { fail_above_percent: Some(5.0), ..UNTIL_CLEAR };
    for (planted, expected) in [(0.0, Gate::Passed), (0.05, Gate::CannotTell), (0.1, Gate::Failed)] {
        let right = rate(200, |seed| compare(gated, &mut machine(planted, seed), seed).gate == Some((expected, 5.0)));
        assert!(right >= 0.9, "{right} for {planted}");
    }
}

#[test]
fn each_side_goes_first_equally_often_in_an_order_that_varies() {
    let firsts = |seed| {
        let mut machine = machine(0.0, seed);
        let found = compare(Plan { pairs: Some(20), warmup: Some(0), ..Plan::default() }, &mut machine, seed);
        assert_eq!((found.pairs, found.recorded_pairs), (20, 20));
        machine.timed.into_iter().step_by(2).collect::<Vec<_>>()
    };
    assert!(firsts(1).iter().sum::<usize>() == 10 && firsts(1) != firsts(2));
}
