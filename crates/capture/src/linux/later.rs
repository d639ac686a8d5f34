//! Joins perf's samples of a thread to script frames that were read later. The pipeline decides what still stood then.

use scoville_events::{EventKind, Later, Origin, Overflow, Reading, ScriptWalk, Snapshot, UserStack};

/// So many overflows wait for the thread's next reading.
const MOST_WAITING: usize = 64;

/// Of one thread.
#[derive(Default)]
pub struct Readings {
    /// The frames of its last reading, and how many readings in a row have had them.
    walks: Vec<ScriptWalk>,
    pub run: u32,
    /// Each has the `run` that came before it.
    waiting: Vec<(Overflow, u32)>,
}

/// The perf sample's own stack, with the script frames that were read after it.
pub fn join(native: Option<(Snapshot, u32)>, reading: &Reading) -> Snapshot {
    let (native, steady) = native.unwrap_or_else(|| (Snapshot::new(Origin::Outside, UserStack::Absent), 0));
    let later = Some(Box::new(Later { stack: reading.stack.clone(), steady, weight_ns: reading.weight_ns }));
    Snapshot { origin: Origin::Outside, scripts: reading.walks.clone(), later, ..native }
}

impl Readings {
    /// Takes the contents of an overflow that has no script frames.
    pub fn hold(&mut self, overflow: &mut Overflow) {
        let is_bare = |it: &mut Snapshot| it.origin == Origin::OVERFLOW && it.later.is_none() && it.scripts.is_empty();
        if self.waiting.len() < MOST_WAITING
            && let Some(snapshot) = overflow.snapshot.take_if(is_bare)
        {
            let weight = std::mem::take(&mut overflow.weight);
            self.waiting.push((Overflow { weight, snapshot: Some(snapshot), ..*overflow }, self.run));
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Answers with the overflows that waited for it. Returns whether the frames are those of the last reading.
    pub fn take(&mut self, reading: &Reading, is_agents: bool, answer: &mut dyn FnMut(EventKind)) -> bool {
        let is_steady = !reading.walks.is_empty() && reading.walks == self.walks;
        if !is_steady {
            (self.walks, self.run) = (reading.walks.clone(), 0);
        }
        self.run = self.run.saturating_add(1);
        for (Overflow { sample_type, weight, snapshot, .. }, run) in self.waiting.drain(..) {
            let joined = join(snapshot.map(|snapshot| (snapshot, if is_steady { run } else { 0 })), reading);
            let origin = Origin::Overflow { has_agents_scripts: is_agents };
            answer(EventKind::overflow(sample_type, weight, Some(Snapshot { origin, ..joined })));
        }
        is_steady
    }

    pub fn end(self, answer: &mut dyn FnMut(EventKind)) {
        self.waiting.into_iter().for_each(|(overflow, _)| answer(EventKind::Overflow(overflow.into())));
    }
}
