//! The frames of one module, which are named together.

use crate::Inputs;
use scoville_profile::{Frame, FrameId, Module, ModuleId, ModuleKind, Profile};

pub struct Job<'a> {
    pub id: ModuleId,
    pub module: &'a Module,
    /// In order of address.
    pub frames: Vec<(u64, FrameId)>,
    pub inputs: &'a Inputs,
}

/// One job per module that has frames, the largest first.
pub fn jobs<'a>(profile: &'a Profile, inputs: &'a Inputs) -> Vec<Job<'a>> {
    let mut jobs: Vec<Job> =
        profile.modules.iter().zip(0..).map(|(module, id)| Job { id, module, frames: Vec::new(), inputs }).collect();
    for (frame, id) in profile.frames.iter().zip(0..) {
        if let Frame::Native { module, address } = *frame {
            jobs[module as usize].frames.push((address, id));
        }
    }
    jobs.retain(|job| !job.frames.is_empty());
    jobs.iter_mut().for_each(|job| job.frames.sort_unstable());
    jobs.sort_by_key(|job| (job.module.kind() != ModuleKind::Kernel, std::cmp::Reverse(job.module.size)));
    jobs
}
