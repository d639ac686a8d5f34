//! Gives the time that working threads owe to their samples.

use super::entries::Entry;
use super::{Elapsed, SLICE_NS, owed};
use crate::awaits::Awaits;
use crate::output::Output;
use crate::path::Activity;
use scoville_profile::{Company, Sample, SampleType};

impl Elapsed {
    /// Takes a sample of CPU time, or of time without a CPU, with its whole stack.
    pub fn claim(&mut self, sample: Sample, awaits: &Awaits, output: &mut Output) {
        /// A task that runs for longer keeps the others of its loop waiting.
        const LONG_STEP_NS: u64 = 20_000_000;
        let Sample { thread, stack, weight, count, .. } = sample;
        let own = &mut self.threads[thread as usize];
        // Polling knows only roughly when a thread was on the path.
        let is_accounted = (count == 0 || output.tree.profile.meta.has_polled_states)
            && own.working.until_ns().is_some_and(|it| it + 2 * SLICE_NS >= self.now_ns);
        if own.critical_ns.saturating_add(weight.saturating_sub(self.period_ns)) >= self.now_ns || is_accounted {
            let stretches = own.working.pay(weight, self.period_ns);
            let is_in_loop = awaits.holds_up_loop(thread, self.now_ns, LONG_STEP_NS, output);
            let company = match own.company {
                _ if is_in_loop => Some(Company::InLoop),
                Some(Company::Alone) if self.helpers.could_help(thread, stack, output) => Some(Company::Unhelped),
                company => company,
            };
            let entry = Entry { thread, stack, count, company, wait: None };
            return match sample.sample_type {
                SampleType::Cpu => self.entries.add_awaited(entry, stretches, output),
                _ => self.entries.add(Entry { company: None, ..entry }, stretches, output),
            };
        }
        if self
            .shared
            .until_ns()
            .is_some_and(|until_ns| until_ns >= self.now_ns.saturating_sub(if count == 0 { SLICE_NS } else { 0 }))
        {
            self.claims.push(sample);
        }
        if self.claims.first().is_some_and(|first| first.time_ns + SLICE_NS <= self.now_ns) {
            self.divide_shared(output);
        }
    }

    /// Spinning, and waiting for a CPU, get only what work leaves.
    pub(super) fn divide_shared(&mut self, output: &mut Output) {
        let is_work =
            |claim: &Sample| claim.sample_type == SampleType::Cpu && !output.tree.profile.is_spinning(claim.stack);
        let (work, rest): (Vec<_>, Vec<_>) = std::mem::take(&mut self.claims).into_iter().partition(is_work);
        for claims in [work, rest].into_iter().filter(|claims| !claims.is_empty()) {
            let weights: Vec<u64> = claims.iter().map(|claim| claim.weight.max(1)).collect();
            let stretches =
                self.shared.pay(weights.iter().fold(0, |sum, weight| weight.saturating_add(sum)), self.period_ns);
            let is_shared = claims.iter().any(|claim| claim.thread != claims[0].thread);
            let is_locking = |claim: &Sample| {
                let own = &self.threads[claim.thread as usize];
                own.activity == Some(Activity::Switching) && own.brief.is_some_and(|(_, wait)| wait.is_for_a_lock())
            };
            let company = match is_shared {
                true if claims.iter().any(is_locking) => Company::Holder,
                true => Company::Shared,
                false => Company::Alone,
            };
            for (Sample { thread, stack, count, .. }, part) in claims.into_iter().zip(owed::divide(stretches, &weights))
            {
                self.entries.add(Entry { thread, stack, count, company: Some(company), wait: None }, part, output);
            }
        }
    }
}
