//! Follows anonymous memory that is mapped writable.
//!
//! A mapping counts only as far as it has been touched. scoville looks at that from outside now and then. The agent
//! looks where scoville would come too late: before memory is given back, and at the exit.

use super::changes::Change;
use super::ranges::{Range, Ranges, touched_in};
use crate::account::Account;
use crate::shared::layout::kind;
use crate::sys::{self, PerProcess};
use crate::thread::{Thread, with_thread};
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
/// Surveys take at most one part in this many of the time, after a first allowance.
const TIME_SHARE: u64 = 100;
const ALLOWANCE_NS: u64 = TIME_SHARE * 20_000_000;
/// A larger stretch is measured only as often as there are surveys.
const ALWAYS_MEASURED_BYTES: usize = 1 << 30;
const NAP_NS: u64 = 20_000;
const LONGEST_WAIT_NS: u64 = 500_000_000;
const TIMEOUTS_WHILE_ALIVE: u32 = 6;

struct Table {
    is_locked: AtomicBool,
    /// How often a thread has given up on the lock.
    timeouts: AtomicU32,
    next_survey_ns: AtomicU64,
    ranges: UnsafeCell<Ranges>,
}

// SAFETY: Zeroes are an open lock and no ranges.
static TABLE: PerProcess<Table> = unsafe { PerProcess::new() };

impl Table {
    /// A signal handler may have suspended the holder, or jumped away from it. Each wait in vain halves the next.
    fn wait_for_the_lock(&self) -> bool {
        let longest_ns = LONGEST_WAIT_NS.checked_shr(self.timeouts.load(Relaxed)).unwrap_or(0);
        let deadline_ns = sys::clock_ns(sys::CLOCK_MONOTONIC) + longest_ns;
        while sys::clock_ns(sys::CLOCK_MONOTONIC) < deadline_ns {
            sys::nap(NAP_NS);
            if !self.is_locked.swap(true, Acquire) {
                return true;
            }
        }
        self.timeouts.fetch_add((longest_ns > 0).into(), Relaxed);
        false
    }
}

pub struct Tracker<'a> {
    table: &'a Table,
    ranges: &'a mut Ranges,
    account: Account,
    thread: &'a mut Thread,
}

fn end_of(start: usize, length: usize) -> usize {
    start.saturating_add(length).checked_next_multiple_of(sys::getpagesize() as usize).unwrap_or(start)
}

impl Tracker<'_> {
    pub fn add(&mut self, start: usize, length: usize, is_moved: bool) {
        let end = end_of(start, length);
        let touched = if is_moved { touched_in(start, end) } else { 0 };
        if self.account.send_stack(self.thread, Change::of_mapping(start, end, touched)) {
            self.ranges.insert(Range { start, end, touched });
        }
    }

    /// Call it before that stretch goes. Whatever was touched counts for the peak.
    pub fn measure(&mut self, start: usize, length: usize) {
        let (mut end, mut is_surveyed) = (end_of(start, length), false);
        while let Some(index) = self.ranges.first_in(start, end) {
            let range = self.ranges.all()[index];
            if !core::mem::replace(&mut is_surveyed, true) {
                self.survey_if_due();
            }
            let (first, last) = (range.start.max(start), range.end.min(end));
            let tell = |this: &mut Self| {
                this.account.send(this.thread, kind::TOUCHED, Change::of_mapping(first, last, touched_in(first, last)));
            };
            if last - first <= ALWAYS_MEASURED_BYTES {
                tell(self)
            } else {
                self.if_due(tell)
            }
            end = first;
        }
    }

    /// Whether any of it was counted.
    pub fn remove(&mut self, start: usize, length: usize) -> bool {
        let (end, mut is_counted) = (end_of(start, length), false);
        while let Some(index) = self.ranges.first_in(start, end) {
            let range = self.ranges.remove(index);
            for (start, end) in [(range.start, start), (end, range.end)].into_iter().filter(|rest| rest.0 < rest.1) {
                // The next survey tells of it, whatever it finds.
                self.ranges.insert(Range { start, end, touched: u64::MAX });
            }
            is_counted = true;
        }
        if is_counted {
            self.account.send(self.thread, kind::RELEASED, Change::of_mapping(start, end, 0));
        }
        is_counted
    }

    /// Call it before pages of that stretch are given back, while it stays mapped.
    pub fn discard(&mut self, start: usize, length: usize) {
        let mut end = end_of(start, length);
        if self.ranges.first_in(start, end).is_some() {
            self.survey_if_due();
        }
        while let Some(index) = self.ranges.first_in(start, end) {
            let range = &mut self.ranges.all()[index];
            (range.touched, end) = (u64::MAX, range.start);
        }
    }

    fn survey_if_due(&mut self) {
        self.if_due(Self::survey);
    }

    fn if_due(&mut self, work: impl FnOnce(&mut Self)) {
        let (began_ns, due_ns) = (sys::now_ns(), self.table.next_survey_ns.load(Relaxed));
        if began_ns >= due_ns {
            let spent_ns = sys::clock_ns(CLOCK_THREAD_CPUTIME_ID);
            work(self);
            let rest_ns = sys::clock_ns(CLOCK_THREAD_CPUTIME_ID).saturating_sub(spent_ns) * TIME_SHARE;
            self.table.next_survey_ns.store(due_ns.max(began_ns.saturating_sub(ALLOWANCE_NS)) + rest_ns, Relaxed);
        }
    }

    fn survey(&mut self) {
        for range in self.ranges.all().iter_mut().filter(|range| range.touched != (range.end - range.start) as u64) {
            let touched = touched_in(range.start, range.end);
            if core::mem::replace(&mut range.touched, touched) != touched {
                self.account.send(self.thread, kind::TOUCHED, Change::of_mapping(range.start, range.end, touched));
            }
        }
    }
}

/// A call and its note are under one lock, so that no thread gets the addresses in between.
fn track<T>(account: Account, thread: &mut Thread, work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
    if !Account::may_call_the_system() {
        return None;
    }
    let table = TABLE.get()?;
    if table.is_locked.swap(true, Acquire) && !table.wait_for_the_lock() {
        account.note_interruption();
        return None;
    }
    // The lock has not been left for good, so it is worth a short wait again.
    table.timeouts.fetch_min(TIMEOUTS_WHILE_ALIVE, Relaxed);
    // SAFETY: The lock is held.
    let result = work(&mut Tracker { table, ranges: unsafe { &mut *table.ranges.get() }, account, thread });
    table.is_locked.store(false, Release);
    Some(result)
}

pub fn tracking<T>(work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
    with_thread(|thread| track(Account::get()?, thread, work)).flatten()
}

pub fn is_in_use() -> bool {
    TABLE.if_used().is_some()
}

pub fn clear() {
    tracking(|tracker| tracker.ranges.clear());
}

pub fn survey() {
    if is_in_use() {
        tracking(|tracker| tracker.survey());
    }
}

pub fn survey_if_due(account: Account, thread: &mut Thread) {
    if TABLE.if_used().is_some_and(|table| sys::now_ns() >= table.next_survey_ns.load(Relaxed)) {
        track(account, thread, |tracker| tracker.survey_if_due());
    }
}

/// Stops counting the mapping that holds an address, if it is no longer than `longest`.
pub fn forget(account: Account, thread: &mut Thread, address: usize, longest: usize) {
    track(account, thread, |tracker| {
        let index = tracker.ranges.first_in(address, address + 1)?;
        let Range { start, end, .. } = tracker.ranges.all()[index];
        Some(end - start <= longest && tracker.remove(start, end - start))
    });
}
