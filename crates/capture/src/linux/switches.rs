//! Decides which switches are stored. Two threads that trade a byte make a hundred times more switches than samples.
//!
//! Each thread may store a few in a millisecond. Past that it is [`State::Switching`], until it stays in one state.

use super::sys::MILLISECOND;
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, State, ThreadTable};

/// A switch uses up this much of its thread's time, and a thread can save up for so many.
const COST_NS: u64 = MILLISECOND / 4;
const BURST: u64 = 400;
/// A state that lasts this long is always stored.
const LASTING_NS: u64 = 2 * MILLISECOND;

#[derive(Default)]
struct Thread {
    /// Its switches so far are paid for by this time.
    paid_ns: u64,
    /// Its latest switch, while that has not been stored.
    withheld: Option<(u64, State)>,
    /// It was there before the recording, and has not switched since.
    is_unknown: bool,
}

pub struct Switches {
    keeps_all: bool,
    threads: FxHashMap<u32, Thread>,
}

impl Switches {
    pub fn new(keeps_all: bool) -> Self {
        Self { keeps_all, threads: FxHashMap::default() }
    }

    /// For each switch of a batch, the time of its thread's next one, or else of the batch's end.
    pub fn look_ahead(&self, events: &[Event], end_ns: u64) -> Vec<u64> {
        let mut next_ns = FxHashMap::default();
        let next_of = |event: &Event| match event.kind {
            EventKind::Switch { .. } => next_ns.insert(event.tid, event.time_ns).unwrap_or(end_ns),
            _ => 0,
        };
        let mut times: Vec<u64> = events.iter().rev().map(next_of).collect();
        times.reverse();
        times
    }

    /// `emit` gets any switch that must go before the event, or in its place.
    pub fn keeps(&mut self, event: &Event, next_ns: u64, emit: &mut impl FnMut(Event)) -> bool {
        let Event { time_ns, pid, tid, .. } = *event;
        let mut switch = |state| emit(Event::new(time_ns, pid, tid, EventKind::Switch { cpu: None, state }));
        match event.kind {
            EventKind::Switch { cpu: Some(_), state } => {
                let thread = self.threads.entry(tid).or_default();
                (thread.paid_ns, thread.is_unknown) = (thread.paid_ns.max(time_ns), false);
                // A thread that has used up its savings rests until it has half of them back.
                let most_ns = BURST * COST_NS / if thread.withheld.is_some() { 2 } else { 1 };
                if self.keeps_all || thread.paid_ns - time_ns < most_ns || next_ns.saturating_sub(time_ns) >= LASTING_NS
                {
                    (thread.paid_ns, thread.withheld) = (thread.paid_ns + COST_NS, None);
                    return true;
                }
                if thread.withheld.replace((time_ns, state)).is_none() {
                    switch(State::Switching);
                }
                return false;
            }
            EventKind::Wakes { tid } => return self.threads.get(&tid).is_some_and(|woken| woken.withheld.is_none()),
            EventKind::Start { parent_tid: 0, .. } => self.threads.entry(tid).or_default().is_unknown = true,
            EventKind::Switch { state: State::Running | State::Switching, .. } | EventKind::Exit => {
                self.threads.remove(&tid);
            }
            EventKind::Sample(_) if let Some(thread) = self.threads.get_mut(&tid) => {
                let was_unknown = std::mem::take(&mut thread.is_unknown);
                if was_unknown {
                    switch(State::Running);
                }
            }
            _ => {}
        }
        true
    }

    /// Tells anew of the withheld switches that no other has followed. A wait that begins so must be looked at again.
    pub fn settle(&mut self, time_ns: u64, table: &ThreadTable, emit: &mut impl FnMut(Event)) {
        for (&tid, thread) in &mut self.threads {
            let lasting = thread.withheld.take_if(|(since_ns, _)| *since_ns + LASTING_NS <= time_ns);
            if let Some(((_, state), live)) = lasting.zip(table.threads.get(&tid)) {
                emit(Event::new(time_ns, live.pid, tid, EventKind::Switch { cpu: None, state }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(gap_ns: u64, count: u64) -> Vec<State> {
        let state = |index| if index % 2 == 0 { State::Running } else { State::Blocked };
        let switch = |index| Event::new(index * gap_ns, 1, 1, EventKind::Switch { cpu: Some(0), state: state(index) });
        let events: Vec<_> = [Event::new(0, 1, 1, EventKind::Exec)].into_iter().chain((0..count).map(switch)).collect();
        let (mut switches, mut out) = (Switches::new(false), Vec::new());
        for (next_ns, event) in switches.look_ahead(&events, count * gap_ns + LASTING_NS).into_iter().zip(events) {
            if switches.keeps(&event, next_ns, &mut |event| out.push(event)) {
                out.push(event);
            }
        }
        let state_of = |event: Event| if let EventKind::Switch { state, .. } = event.kind { Some(state) } else { None };
        out.into_iter().filter_map(state_of).collect()
    }

    #[test]
    fn a_storm_of_switches_is_stored_in_part_and_its_last_state_is_kept() {
        assert_eq!(stored(COST_NS, 10_000).len(), 10_000);
        let storm = stored(5_000, 200_000);
        assert!((2_000..5_000).contains(&storm.len()) && storm.contains(&State::Switching), "{}", storm.len());
        assert_eq!(storm.last(), Some(&State::Blocked));
    }
}
