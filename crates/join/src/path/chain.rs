//! A thread's critical path so far. Threads share the parts that they have in common.

use scoville_profile::ThreadId;
use std::rc::Rc;

/// No search goes back further.
const MOST_STEPS: usize = 4096;

/// It lasts until the next one begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    pub from_ns: u64,
    pub thread: ThreadId,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The run waited for whatever this thread did.
    Own,
    /// The same, since it held a lock.
    Holder,
    /// It had been woken, and had no CPU.
    Woken,
    /// It waited for other threads, and nothing tells which.
    Shared,
    /// It waited for a client.
    Serving,
    /// It was still waiting at the end.
    Open,
}

struct Node {
    segment: Segment,
    earlier: Chain,
    length: u32,
}

#[derive(Clone, Default)]
pub struct Chain(Option<Rc<Node>>);

impl Drop for Chain {
    /// A long chain would overflow the stack if each node dropped the next.
    fn drop(&mut self) {
        while let Some(mut node) = self.0.take().and_then(Rc::into_inner) {
            self.0 = node.earlier.0.take();
        }
    }
}

impl Chain {
    fn nodes(&self) -> impl Iterator<Item = &Rc<Node>> {
        std::iter::successors(self.0.as_ref(), |node| node.earlier.0.as_ref())
    }

    pub fn length(&self) -> u32 {
        self.0.as_ref().map_or(0, |node| node.length)
    }

    /// It replaces whatever began at that time or later.
    pub fn push(&mut self, from_ns: u64, thread: ThreadId, part: Part) {
        let earlier = Self(self.nodes().find(|node| node.segment.from_ns < from_ns).cloned());
        let is_same = earlier.0.as_ref().is_some_and(|node| (node.segment.thread, node.segment.part) == (thread, part));
        let (segment, length) = (Segment { from_ns, thread, part }, earlier.length().saturating_add(1));
        *self = if is_same { earlier } else { Self(Some(Rc::new(Node { segment, earlier, length }))) };
    }

    /// When the two parted. `None` if that was before `horizon_ns`, or too many steps ago.
    pub fn parted_ns(&self, other: &Self, horizon_ns: u64) -> Option<u64> {
        let (mut ours, mut theirs, mut parted_ns) = (self.0.as_ref(), other.0.as_ref(), u64::MAX);
        for _ in 0..MOST_STEPS {
            if ours.map(Rc::as_ptr) == theirs.map(Rc::as_ptr) {
                return Some(parted_ns);
            }
            let from_ns = |node: Option<&Rc<Node>>| node.map(|node| node.segment.from_ns);
            let later = if from_ns(ours) >= from_ns(theirs) { &mut ours } else { &mut theirs };
            parted_ns = from_ns(*later).filter(|&from_ns| from_ns >= horizon_ns)?;
            *later = later.and_then(|node| node.earlier.0.as_ref());
        }
        None
    }

    /// Its segments from this time on, in order. `None` if they are too many.
    pub fn since(&self, time_ns: u64) -> Option<Vec<Segment>> {
        let mut segments = Vec::new();
        for node in self.nodes().take(MOST_STEPS) {
            segments.push(Segment { from_ns: node.segment.from_ns.max(time_ns), ..node.segment });
            if node.segment.from_ns <= time_ns {
                break;
            }
        }
        segments.reverse();
        (segments.len() < MOST_STEPS).then_some(segments)
    }

    /// Latest first.
    pub fn segments(&self) -> Vec<Segment> {
        self.nodes().map(|node| node.segment).collect()
    }
}
