//! Where the time went, by frame and by module. It decides what is worth storing or mentioning.

use rustc_hash::FxHashSet;
use scoville_profile::{Frame, FrameId, ModuleId, ModuleKind, Profile, SampleType};
use scoville_runtimes::is_system_library;

pub struct Shares {
    total: f64,
    samples: f64,
    executing: Vec<f64>,
    /// The time in which each module held the innermost user-space frame.
    in_module: Vec<f64>,
    /// The time in which each module was anywhere on the stack.
    under_module: Vec<f64>,
    /// The time in code that has no file and no name.
    in_anonymous: f64,
    /// The frames that a blocked thread had last before the system's library.
    waiting: FxHashSet<FrameId>,
}

fn waiting_frames(profile: &Profile) -> FxHashSet<FrameId> {
    let is_system: Vec<bool> = profile.modules.iter().map(|module| is_system_library(&module.name())).collect();
    let is_caller = |&id: &FrameId| !matches!(profile.frames[id as usize], Frame::Native { module, .. } if is_system[module as usize]);
    let waits = profile.observed.iter().filter(|total| total.sample_type == SampleType::Blocked);
    waits.filter_map(|total| profile.frames_of(total.stack).skip(1).find(is_caller)).collect()
}

impl Shares {
    pub fn waits_in_the_system(&self, frame: FrameId) -> bool {
        self.waiting.contains(&frame)
    }

    pub fn of(profile: &Profile) -> Self {
        let mut by_stack = vec![0.0; profile.stacks.len()];
        // Without CPU time, the first event decides. Its weights are scaled as if each sample were a millisecond.
        let wanted = if profile.meta.lacks_cpu { SampleType::Event(0) } else { SampleType::Cpu };
        let samples = || profile.samples.iter().chain(&profile.observed).filter(|sample| sample.sample_type == wanted);
        let count: f64 = samples().map(|sample| f64::from(sample.count)).sum();
        let mut scale = 1.0;
        if profile.meta.lacks_cpu {
            scale = count.max(1.0) * 1e6 / samples().map(|sample| sample.weight as f64).sum::<f64>().max(1.0);
        }
        for sample in samples() {
            by_stack[sample.stack as usize] += sample.weight as f64 * scale;
        }
        let per_module = vec![0.0; profile.modules.len()];
        let mut shares = Self {
            total: by_stack.iter().sum(),
            samples: count,
            executing: vec![0.0; profile.frames.len()],
            in_module: per_module.clone(),
            under_module: per_module,
            in_anonymous: 0.0,
            waiting: waiting_frames(profile),
        };
        let mut last_counted = vec![0; profile.modules.len()];
        for (stack, &weight) in (0..).zip(&by_stack).filter(|&(_, &weight)| weight > 0.0) {
            shares.executing[profile.leaf_of(stack).0 as usize] += weight;
            let modules = profile.frames_of(stack).filter_map(|frame| match profile.frames[frame as usize] {
                Frame::Native { module, .. } if profile.modules[module as usize].kind() != ModuleKind::Kernel => {
                    Some(module as usize)
                }
                _ => None,
            });
            for (depth, module) in modules.enumerate() {
                if depth == 0 {
                    shares.in_module[module] += weight;
                }
                if std::mem::replace(&mut last_counted[module], stack) != stack {
                    shares.under_module[module] += weight;
                }
            }
        }
        let anonymous =
            profile.modules.iter().zip(&shares.in_module).filter(|(it, _)| it.kind() == ModuleKind::Anonymous);
        shares.in_anonymous = anonymous.map(|(_, weight)| weight).sum();
        shares
    }

    fn share(&self, weight: f64) -> f64 {
        weight / self.total.max(1.0)
    }

    /// The share of all time in which this very frame was executing.
    pub fn executing(&self, frame: FrameId) -> f64 {
        self.share(self.executing[frame as usize])
    }

    /// In a brief window, one stray sample has a large share.
    pub fn is_hot(&self, share: f64) -> bool {
        const HOT_SHARE: f64 = 0.005;
        const FEWEST_SAMPLES: f64 = 3.0;
        share >= HOT_SHARE && (share * self.samples).round() >= FEWEST_SAMPLES
    }

    /// Whether a module's faults would mislead. The user's own counts for what it calls, too.
    pub fn matters(&self, module: ModuleId, is_own: bool) -> bool {
        self.is_real(if is_own { &self.under_module } else { &self.in_module }[module as usize])
    }

    /// The same for an interpreter, whose JIT's code may not lead back to it.
    pub fn may_run_the_program(&self, module: ModuleId) -> bool {
        self.is_real(self.under_module[module as usize] + self.in_anonymous)
    }

    fn is_real(&self, weight: f64) -> bool {
        const REAL_SHARE: f64 = 0.05;
        /// Less than this is too few samples to judge by.
        const LEAST_NS: f64 = 10e6;
        self.share(weight) >= REAL_SHARE && weight >= LEAST_NS
    }

    pub fn is_worth_a_download(&self, module: ModuleId) -> bool {
        self.under_module[module as usize] == 0.0 || self.share(self.under_module[module as usize]) >= 0.01
    }
}
