//! A virtual machine's host can take its CPUs away. That bunches samples, and so bends shares.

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
    let _shared = has_perf.then(|| CORES.read().unwrap_or_else(PoisonError::into_inner));
    let _alone = (!has_perf).then(|| CORES.write().unwrap_or_else(PoisonError::into_inner));
    test();
}
