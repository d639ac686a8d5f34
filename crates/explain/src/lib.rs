//! Why a line or a run is slow. Each cause needs evidence in the profile and a real share of its time.
//!
//! Internal to scoville: this API may change in any release.

mod arithmetic;
mod by_line;
mod calls;
mod counted;
mod fixes;
mod loops;
mod memory;
mod path;
mod processes;
mod signs;
mod spot;
mod tally;

pub use by_line::LineCauses;
pub use scoville_runtimes::advice::code::NOT_VECTORIZED;

use scoville_profile::Profile;
use scoville_report::{Cause, MeasureName, Query, QueryError, Selection, Stacks, summary};
use scoville_runtimes::advice::code;
use tally::Scope;

/// With fewer, a share of a tenth may be chance.
const LEAST_SAMPLES: u64 = 50;
/// A cause with the time of fewer samples has no known size, and its fix would gain next to nothing.
const LEAST_PERIODS: u64 = 20;

/// The causes of the costliest lines, largest share first. Only elapsed time and CPU time have any.
pub fn causes(profile: &Profile, query: &Query) -> Result<Vec<Cause>, QueryError> {
    within(profile, &summary::leading(profile, query), Scope::Run)
}

/// The same for one line. A line that nothing waited for is judged by its CPU time.
pub fn causes_at(profile: &Profile, query: &Query, file: &str, line: u32) -> Result<Vec<Cause>, QueryError> {
    let is_meant = |cause: &Cause| cause.line == Some(line) && cause.file.as_deref() == Some(file);
    let of =
        |query: &Query| Ok::<Vec<_>, _>(within(profile, query, Scope::Line)?.into_iter().filter(is_meant).collect());
    let found = of(&summary::leading(profile, query))?;
    if found.is_empty() && query.measure.is_none() { of(query) } else { Ok(found) }
}

fn within(profile: &Profile, query: &Query, scope: Scope) -> Result<Vec<Cause>, QueryError> {
    let (stacks, leading) = (Stacks::new(profile, query)?, Selection::new(profile, query)?);
    let is_elapsed = leading.measure.name == MeasureName::Elapsed;
    if !is_elapsed && leading.measure.name != MeasureName::Cpu {
        return Ok(Vec::new());
    }
    let cpu = Selection::new(profile, &summary::of_cpu(query))?;
    let mut causes = if is_elapsed { path::of(&stacks, &leading, &cpu) } else { Vec::new() };
    if cpu.samples().map(|sample| u64::from(sample.count)).sum::<u64>() >= LEAST_SAMPLES {
        let mut of_work = tally::causes(&stacks, &leading, &counted::Counts::of(profile, query), scope);
        let total_ns: f64 = leading.samples().map(|sample| sample.weight as f64).sum();
        let least_ns = profile.meta.period_ns.saturating_mul(LEAST_PERIODS) as f64;
        of_work.retain(|cause| cause.share * total_ns >= least_ns);
        // Spinning is waiting, so the critical path has none. Workers with nothing to do are its cause.
        if causes.iter().all(|cause| cause.code != code::IMBALANCE) {
            causes.extend(calls::spinning(&stacks, &cpu));
        }
        causes.extend(of_work);
        // What a filter leaves says nothing of how processes shared the run.
        if query.filter.is_empty() && causes.iter().all(|cause| cause.code != code::SERIAL) {
            causes.extend(processes::of(profile, &cpu));
        }
    }
    causes.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(causes)
}
