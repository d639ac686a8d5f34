//! What the peak itself shows of how exact the heap's lines are.

use super::account::Held;
use scoville_profile::text::bytes;
use scoville_profile::{BlockClass, Finding, Frame, HEAP_INCOMPLETE, HEAP_UNAVAILABLE, Profile, TRY_TOUCHED};
use std::collections::BTreeMap;

const NOTABLE_MAPPED_BYTES: u64 = 8 << 20;

pub fn add(at_peak: &Held, has_estimates: bool, profile: &mut Profile) {
    profile.findings.extend(private_allocator(at_peak, profile));
    let is_miss = |finding: &Finding| [HEAP_INCOMPLETE, HEAP_UNAVAILABLE, "lost-samples"].contains(&&*finding.code);
    let message = format!(
        "{}The bytes of lines that allocate small blocks are estimated, from stacks sampled by bytes; \
         [unsampled] has what no stack stands for.",
        if profile.whole && !profile.findings.iter().any(is_miss) { "Heap totals are exact. " } else { "" }
    );
    profile.findings.extend(has_estimates.then(|| Finding::new("heap-sampled", message)));
}

/// It shows only as the mappings that it hands its blocks out from.
fn private_allocator(at_peak: &Held, profile: &Profile) -> Option<Finding> {
    let (mut by_module, mut peak) = (BTreeMap::<u32, u64>::new(), 0u64);
    for (site, amount) in at_peak {
        peak = peak.saturating_add(amount.bytes);
        if let (BlockClass::Mapping, (_, Frame::Native { module, .. })) = (site.class, profile.leaf_of(site.stack)) {
            let sum = by_module.entry(module).or_default();
            *sum = sum.saturating_add(amount.bytes);
        }
    }
    let (module, size) = by_module.into_iter().max_by_key(|&(_, size)| size)?;
    let message = format!(
        "{} of the peak is memory that {} mapped for itself. It is charged to the lines that mapped it. If an \
         allocator hands it out, the lines that use it may be others.",
        bytes(size),
        profile.modules[module as usize].name()
    );
    (size >= NOTABLE_MAPPED_BYTES.max(peak / 10)).then(|| Finding::new(HEAP_INCOMPLETE, message).with_fix(TRY_TOUCHED))
}
