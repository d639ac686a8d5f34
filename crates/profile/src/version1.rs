//! Format version 1 had no attributes: each reason for a wait was a sample type of its own.

use crate::wire::Batch;
use crate::{Attributes, NO_ATTRIBUTES, SampleType, WaitReason};

const FIRST_WAIT_TYPE: u32 = 3;

/// The table of attributes that [`upgrade`] refers to.
pub fn attributes() -> Vec<Attributes> {
    [Attributes::default()].into_iter().chain(WaitReason::ALL.map(WaitReason::attributes)).collect()
}

pub fn upgrade(batch: &mut Batch) {
    batch.sample_attributes = vec![NO_ATTRIBUTES; batch.sample_types.len()];
    for (number, attributes) in batch.sample_types.iter_mut().zip(&mut batch.sample_attributes) {
        let reason = number.wrapping_sub(FIRST_WAIT_TYPE);
        if (reason as usize) < WaitReason::ALL.len() {
            *number = SampleType::Blocked.number();
            *attributes = reason + 1;
        }
    }
}
