//! Ends one window of a long recording and begins the next, which holds only what is still in use.

use super::Pipeline;
use crate::stacks::Moment;
use scoville_events::Host;
use scoville_profile::{Builder, Carry};
use scoville_symbolize::Inputs;

/// A finding is made once, and holds for later windows too. Those about single processes must not pile up.
const MOST_LASTING_FINDINGS: usize = 64;

impl Pipeline {
    /// Returns the window that ends now.
    pub fn next_window(&mut self, host: &dyn Host) -> (Builder, Inputs) {
        let lasting = self.builder.profile().findings.len();
        self.end_window(host);
        let next = self.builder.next_window();
        let ended = (std::mem::replace(&mut self.builder, next), self.inputs().clone());
        for finding in &ended.0.profile().findings[lasting.saturating_sub(MOST_LASTING_FINDINGS)..lasting] {
            self.builder.add_finding(finding.clone());
        }

        let carry = &mut Carry::new(ended.0.profile(), &mut self.builder);
        self.threads.carry(carry);
        self.off_cpu.carry(carry);
        self.holders.carry(carry);
        self.tasks.carry(carry);
        self.pools.carry(carry);
        self.scheduled.carry(carry);
        self.spans.carry(carry);
        if let Some(heap) = &mut self.heap {
            heap.carry(carry);
        }
        // Only now is it known which modules are needed.
        self.stacks.carry(carry);
        ended
    }

    /// Gives the window its part of everything that lasts, and its findings.
    fn end_window(&mut self, host: &dyn Host) {
        let end_ns = self.builder.reached_ns();
        for (pid, tid) in self.off_cpu.threads() {
            let holder = self.holders.holder_for(tid).and_then(|holder| self.sighting(holder, end_ns));
            self.holders.charge(tid, end_ns, holder, &mut self.builder);
            let at = Moment { clock_ns: self.start_ns + end_ns, time_ns: end_ns, pid, tid };
            if let Some(part) = self.off_cpu.split(at, &mut self.builder) {
                self.add_wait(at, part);
            }
        }
        self.tasks.split(end_ns, &mut self.builder);
        self.pools.release_waits(self.stacks.libraries(), &mut self.builder);
        self.stacks.end_window(host, &mut self.builder);
        std::mem::take(&mut self.spinning).finish(self.stacks.libraries(), &mut self.builder);
        self.spans.split(end_ns, &mut self.builder);
        if let Some(coverage) = &mut self.coverage {
            if let Some(heap) = &mut self.heap {
                heap.end_window(end_ns, coverage, &mut self.builder);
            }
            coverage.end_window(end_ns, &mut self.builder);
        }
    }
}
