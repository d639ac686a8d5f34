//! The sources of one recording.

use super::agent::AgentSource;
use super::live::LiveSource;
use super::perf::Perf;
use super::{bpf, outside, pause, scripts, thread_names, waits};
use crate::{Options, Sampler};

/// In the order in which they observe each event.
pub fn in_order(
    options: Options,
    perf: Option<Perf>,
    bpf: Option<bpf::Bpf>,
    agent: Option<AgentSource>,
    scripts: scripts::Shared,
) -> Vec<Box<dyn LiveSource>> {
    let has_perf = perf.is_some();
    let pauses = options.sampler == Sampler::Pause;
    let reads_from_outside = matches!(options.sampler, Sampler::Auto | Sampler::Agent) && bpf.is_none();
    let mut sources: Vec<Box<dyn LiveSource>> = Vec::new();
    if let Some(perf) = perf {
        sources.push(Box::new(perf));
    }
    if let Some(bpf) = bpf {
        sources.push(Box::new(bpf));
    }
    if pauses && has_perf {
        sources.push(Box::new(pause::Takeover::new(options, scripts.clone())));
    } else if pauses {
        sources.push(Box::new(pause::TraceAll::new(options, scripts.clone())));
    }
    if let Some(agent) = agent {
        sources.push(Box::new(agent));
    }
    if reads_from_outside {
        sources.push(Box::new(outside::Outside::new(scripts.clone(), options.period_ns())));
    }
    sources.push(Box::new(waits::TaskReader::new(scripts.clone(), options.waits)));
    sources.push(Box::new(waits::Waits::new(scripts.clone(), options.waits, has_perf)));
    sources.push(Box::new(thread_names::ThreadNames::new(scripts)));
    sources
}
