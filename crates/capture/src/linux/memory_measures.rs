//! Decides how memory is measured: by the agent's count of the heap, by page faults, or by both.

use super::agent::Launched;
use super::perf::Perf;
use crate::Options;
use crate::feed::Feed;
use scoville_events::{Event, heap_unavailable};
use scoville_launch::StartError;
use scoville_profile::{Finding, HEAP_UNAVAILABLE};

/// Returns whether the heap is counted, and whether page faults are sampled. There is no `agent` when attaching.
pub fn choose(
    options: Options,
    agent: Option<&Launched>,
    perf: Option<&mut Perf>,
    feed: &mut Feed,
) -> Result<(bool, bool), StartError> {
    let obstacle = match agent {
        _ if !options.heap => None,
        Some(agent) => agent.absence().map(|cause| {
            (cause, "To count it, link it dynamically with glibc, without a sanitizer, and set no low `ulimit -v`.")
        }),
        None => Some(("the process is already running".to_owned(), "Start the program with `scoville run --heap`.")),
    };
    if let Some((cause, fix)) = obstacle.as_ref().filter(|_| options.needs_frees) {
        return Err(StartError::Failed(format!(
            "peak and leak need a count of the heap, and {cause}. {fix} Or give `--measure touched`, which sees no frees"
        )));
    }
    if !options.touched && obstacle.is_none() {
        return Ok((options.heap, false));
    }
    let sampled = match perf {
        Some(perf) => perf.add_faults(agent.is_some()).map_err(|error| format!("their perf event failed ({error})")),
        None => Err("perf events are denied".to_owned()),
    };
    if let (true, Err(cause)) = (options.touched, &sampled) {
        let message =
            format!("page faults cannot be sampled: {cause}. `scoville doctor` says how to allow them; or use --heap");
        return Err(StartError::Failed(message));
    }
    let Some((cause, fix)) = obstacle else { return Ok((options.heap, true)) };
    let finding = match &sampled {
        Ok(()) => {
            let message = format!(
                "--heap cannot count, since {cause}. So alloc shows `touched`: memory by the line that first touched \
                 it, freed or not. There is no peak and no leak."
            );
            Finding::new(HEAP_UNAVAILABLE, message)
        }
        Err(error) => {
            heap_unavailable(&format!("--heap cannot count, since {cause}, and page faults cannot be sampled: {error}"))
        }
    };
    feed.push(Event::finding(finding.with_fix(fix)));
    Ok((false, sampled.is_ok()))
}
