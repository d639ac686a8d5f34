//! The program that `scoville demo` profiles: half of it is its own loop, and half library code.

use std::hint::black_box;
use std::time::{Duration, Instant};

pub fn run() {
    let mut numbers: Vec<u64> = (1..20_000).collect();
    for _ in 0..10 {
        repeat_for(50, || scramble(&mut numbers));
        repeat_for(30, || drop(black_box(sorted(&numbers))));
        repeat_for(20, || drop(black_box(spelled(&numbers))));
    }
}

fn repeat_for(milliseconds: u64, mut work: impl FnMut()) {
    let end = Instant::now() + Duration::from_millis(milliseconds);
    while Instant::now() < end {
        work();
    }
}

#[inline(never)]
fn scramble(numbers: &mut [u64]) {
    let mut state = 1;
    for number in numbers {
        state = (state * 48_271 + *number) % 2_147_483_647;
        *number = state;
    }
}

#[inline(never)]
fn sorted(numbers: &[u64]) -> Vec<u64> {
    let mut copy = numbers.to_vec();
    copy.sort();
    copy
}

#[inline(never)]
fn spelled(numbers: &[u64]) -> Vec<String> {
    numbers.iter().map(u64::to_string).collect()
}
