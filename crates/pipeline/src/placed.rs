//! Where a sample goes once its launcher is known.

use rustc_hash::FxHashMap;
use scoville_profile::{Builder, Carry, MAX_STACK_DEPTH, Sample, SampleType, StackId};

#[derive(Default)]
pub struct Placed {
    joined: FxHashMap<(StackId, StackId), StackId>,
    /// These are not samples of the profile yet. The heap takes them from here.
    pub allocations: Vec<Sample>,
}

impl Placed {
    pub fn join(&mut self, head: StackId, physical: StackId, builder: &mut Builder) -> StackId {
        *self.joined.entry((head, physical)).or_insert_with(|| {
            let depth = |stack| builder.profile().frames_of(stack).count();
            if depth(head) + depth(physical) > MAX_STACK_DEPTH { physical } else { builder.join(head, physical) }
        })
    }

    pub fn add(&mut self, sample: Sample, builder: &mut Builder) {
        if sample.sample_type == SampleType::Allocated {
            self.allocations.push(sample);
        } else {
            builder.add_sample(sample);
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        self.joined.clear();
        self.allocations.iter_mut().for_each(|sample| *sample = carry.sample(*sample));
    }

    pub fn add_under(&mut self, head: StackId, sample: Sample, builder: &mut Builder) {
        let stack = self.join(head, sample.stack, builder);
        self.add(Sample { stack, ..sample }, builder);
    }
}
