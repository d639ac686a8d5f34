//! A virtual machine's host can take its CPUs away. That bunches samples, and so bends shares.

use std::any::Any;
use std::cell::RefCell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{PoisonError, RwLock};

/// Less than this cannot move a share of a one-second recording out of its room.
const DISTURBING_MS: u64 = 20;
const MOST_RUNS: usize = 3;
/// The start of the only failure that may be repeated.
pub const BENT_SHARE: &str = "a share is a little off: ";

/// The `steal` column, which counts hundredths of a second.
fn stolen_ms() -> u64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    10 * stat.split_whitespace().nth(8).unwrap().parse::<u64>().unwrap()
}

/// Runs a test again if a share was a little off while the host was taking time. Any other failure stands.
pub fn undisturbed(test: impl Fn()) {
    for run in 1.. {
        let before = stolen_ms();
        let Err(failure) = catch_unwind(AssertUnwindSafe(&test)) else { return };
        let stolen = stolen_ms() - before;
        let is_bent = failure.downcast_ref::<String>().is_some_and(|message| message.starts_with(BENT_SHARE));
        if !is_bent || stolen < DISTURBING_MS || run == MOST_RUNS {
            resume_unwind(failure);
        }
        // Written past the harness, which would hide it for a passing test.
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(std::io::stderr(), "REPEATED {name}: the host took {stolen} ms");
    }
}

/// Without perf events, a thread that shares its core can keep missing the ticks. So such a test runs alone.
pub fn in_turn(has_perf: bool, test: impl FnOnce()) {
    static CORES: RwLock<()> = RwLock::new(());
    // Always in this order, or a test that is alone could wait for a turn that nobody can end.
    begin_test();
    let _shared = has_perf.then(|| CORES.read().unwrap_or_else(PoisonError::into_inner));
    let _alone = (!has_perf).then(|| CORES.write().unwrap_or_else(PoisonError::into_inner));
    test();
}

static TESTS: RwLock<()> = RwLock::new(());

thread_local! {
    /// A guard of `TESTS`. Each test has a thread of its own, so this lasts until the test ends.
    static RUNNING: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub(super) fn begin_test() {
    RUNNING.with_borrow_mut(|guard| {
        guard.get_or_insert_with(|| Box::new(TESTS.read().unwrap_or_else(PoisonError::into_inner)));
    });
}

/// Waits for all other tests to end, even those that take no turns, and lets none start until this one ends.
/// That idles a core, so it is for the few tests that need two. Call it outside `in_turn`.
pub fn go_on_alone() {
    RUNNING.set(None);
    RUNNING.set(Some(Box::new(TESTS.write().unwrap_or_else(PoisonError::into_inner))));
}
