//! The heaps of all processes over time, as samples.
//!
//! At each moment that was stored, the ledger writes how what each site holds has changed. The peak is the highest of
//! those moments.

mod account;
mod findings;
mod fit;

use crate::output::Output;
use account::{Account, Held, Site};
use scoville_profile::{
    BlockClass, Fact, HEAP_STEP_NS, LevelKind, MAX_AMOUNT, Observation, SampleType, ThreadId, held,
};
use std::collections::BTreeMap;

#[derive(Default)]
struct Peak {
    bytes: u128,
    time_ns: u64,
    held: Held,
}

#[derive(Default)]
pub struct Ledger {
    /// By program.
    accounts: BTreeMap<u64, Account>,
    written_ns: u64,
    peak: Peak,
    /// By main thread.
    own_peaks: BTreeMap<ThreadId, Peak>,
    has_estimates: bool,
}

impl Ledger {
    pub fn take(&mut self, observation: &Observation, output: &mut Output) {
        let Observation { time_ns, thread, fact, .. } = *observation;
        let (process, step_ns) = (output.tree.process_of(thread), time_ns - time_ns % HEAP_STEP_NS);
        let new = || Account::new(process);
        match fact {
            Fact::Allocating { program, group, class, is_earlier } => {
                let sample = observation.sample(SampleType::Allocated, 0, (!is_earlier).into());
                let site = Site { thread, stack: output.launchers.place(&sample, &mut output.tree).1, class };
                self.accounts.entry(program).or_insert_with(new).add_group(group, site, step_ns);
                self.has_estimates |= matches!(class, BlockClass::Estimate | BlockClass::Transient);
            }
            Fact::GroupChanged(change) => self.accounts.entry(change.program).or_insert_with(new).change(change),
            Fact::HeapLevel(level) => {
                let account = self.accounts.entry(level.program).or_insert_with(new);
                if level.kind == LevelKind::Last {
                    return account.close(time_ns, level.bytes, level.small_allocated, output);
                }
                account.set_level(level);
                let peak = self.own_peaks.entry(process).or_default();
                if level.kind == LevelKind::OwnPeak && u128::from(level.bytes) > peak.bytes {
                    *peak = Peak { bytes: level.bytes.into(), time_ns, held: account.held(output) };
                }
            }
            Fact::HeapsStored { ends_step: true } => self.end_step(time_ns, output),
            Fact::HeapsStored { ends_step: false } => {
                self.write_held(time_ns, output);
                let bytes = self.accounts.values().map(|account| u128::from(account.level)).sum();
                if bytes > self.peak.bytes {
                    let held = self.accounts.values().flat_map(|account| account.held(output)).collect();
                    self.peak = Peak { bytes, time_ns, held };
                }
            }
            _ => {}
        }
    }

    fn write_held(&mut self, time_ns: u64, output: &mut Output) {
        self.written_ns = time_ns.max(self.written_ns + 1);
        self.accounts.values_mut().for_each(|account| account.write_held(self.written_ns, output));
    }

    fn end_step(&mut self, time_ns: u64, output: &mut Output) {
        self.write_held(time_ns, output);
        for account in self.accounts.values_mut() {
            account.end_step(time_ns - time_ns % HEAP_STEP_NS, output);
            self.has_estimates |= account.has_unsampled;
        }
        self.accounts.retain(|_, account| !account.is_closed);
    }

    pub fn finish(mut self, output: &mut Output) {
        let profile = &mut output.tree.profile;
        let (end_ns, is_whole) = (profile.summary.duration_ns.min(MAX_AMOUNT - 1), profile.whole);
        if !is_whole && self.accounts.values().any(|account| !account.is_closed) {
            profile.findings.push(held::ends_before_the_program());
        }
        for account in self.accounts.values_mut().filter(|account| !account.is_closed) {
            match is_whole {
                // A window's history ends at nothing, so that it can be added to the next one's.
                true => account.empty(),
                false => account.close(end_ns, account.level, 0, output),
            }
        }
        self.end_step(end_ns, output);
        findings::add(&self.peak.held, self.has_estimates, &mut output.tree.profile);
        let own_peaks = self.own_peaks.into_values().map(|peak| (SampleType::AtOwnPeak, peak));
        for (sample_type, peak) in [(SampleType::AtPeak, self.peak)].into_iter().chain(own_peaks) {
            for (site, amount) in peak.held {
                site.add(sample_type, peak.time_ns, amount, output);
            }
        }
    }
}
