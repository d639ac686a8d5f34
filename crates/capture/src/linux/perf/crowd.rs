//! Tells when so many threads wait for one CPU that its ring would fill before scoville has its turn.

use scoville_events::{Event, EventKind, State};
use std::collections::VecDeque;

pub struct Crowd {
    /// So many waiting threads are a crowd.
    least: usize,
    /// The threads that were preempted last, oldest first, as far back as none has run here again.
    waiting: VecDeque<u32>,
    /// When there last was a crowd, or 0.
    pub seen_ns: u64,
}

impl Crowd {
    pub fn new(least: usize) -> Self {
        Self { least, waiting: VecDeque::new(), seen_ns: 0 }
    }

    /// Takes the events of one CPU.
    pub fn observe(&mut self, event: &Event) {
        match event.kind {
            EventKind::Switch { state: State::Ready, .. } => {
                self.waiting.push_back(event.tid);
                if self.waiting.len() > self.least {
                    self.waiting.pop_front();
                    self.seen_ns = event.time_ns;
                }
            }
            EventKind::Switch { state: State::Running, .. } => {
                if let Some(place) = self.waiting.iter().position(|&tid| tid == event.tid) {
                    self.waiting.drain(..=place);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_threads_that_take_turns_are_a_crowd() {
        let is_crowd = |threads: u32, state| {
            let mut crowd = Crowd::new(12);
            for (turn, state) in (1..1000).flat_map(|turn| [(turn, State::Running), (turn, state)]) {
                crowd.observe(&Event::new(turn.into(), 1, turn % threads, EventKind::Switch { cpu: Some(0), state }));
            }
            crowd.seen_ns != 0
        };
        assert!(is_crowd(14, State::Ready) && !is_crowd(12, State::Ready) && !is_crowd(100, State::Blocked));
    }
}
