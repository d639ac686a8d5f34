//! Processes that could run side by side, and do not.

use crate::spot::{Shares, Spot, percent, ratio};
use scoville_profile::{Profile, held};
use scoville_report::{Cause, Selection};
use scoville_runtimes::advice::code;

/// A process with less of the work only helps.
const PART: f64 = 0.02;
/// Below this many cores, little can have run side by side.
const ONE_CORE: f64 = 1.2;

pub fn of(profile: &Profile, cpu: &Selection) -> Option<Cause> {
    let (main_threads, wall_ns) = (held::processes(profile), profile.summary.duration_ns);
    let work: Shares<_> = cpu.samples().map(|sample| (main_threads[sample.thread as usize], sample.weight)).collect();
    let (cpu_ns, (_, most_ns)) = (work.total(), work.heaviest()?);
    let count = work.iter().filter(|&(_, part)| ratio(part, cpu_ns) >= PART).count();
    // A program that lacked CPUs, or that mostly slept, has a finding of its own.
    let is_serial = profile.summary.ready_ns.is_some_and(|ready_ns| ready_ns < wall_ns / 4)
        && (0.7..ONE_CORE).contains(&ratio(cpu_ns, wall_ns));
    let evidence = format!("{count} processes keep one core {} busy between them", percent(ratio(cpu_ns, wall_ns)));
    let fix = "if they are independent, run several at once".to_owned();
    (count >= 4 && is_serial && most_ns < cpu_ns / 2)
        .then(|| Spot::default().cause(profile, code::SERIAL, 1.0 - ratio(most_ns, cpu_ns), evidence, fix))
}
