//! The tree of calls that every format starts from: stacks as reports show them, with common beginnings shared.

use rustc_hash::FxHashMap;
use scoville_profile::{Function, Numbered, Place, Profile, Sample, StackId, ThreadId, Unit};
use scoville_report::{Amount, Combined, Query, QueryError, Selection, Site, Stacks};
use std::collections::BTreeMap;
use std::hash::Hash;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    /// Always earlier than its child.
    pub parent: Option<u32>,
    pub place: u32,
}

#[derive(Default)]
pub struct Calls {
    pub places: Numbered<Place>,
    pub nodes: Numbered<Node>,
    of_stack: Vec<Option<u32>>,
}

impl Calls {
    pub fn new(stacks: &Stacks, used: impl Iterator<Item = StackId>) -> Self {
        let mut calls = Self { of_stack: vec![None; stacks.profile.stacks.len()], ..Self::default() };
        let mut entries = Vec::new();
        for stack in used {
            if calls.of_stack[stack as usize].is_none() {
                stacks.expand(stack, &mut entries);
                calls.of_stack[stack as usize] = entries.iter().fold(None, |parent, entry| {
                    Some(calls.nodes.id(Node { parent, place: calls.places.id(entry.place) }))
                });
            }
        }
        calls
    }

    /// The node of one of the used stacks. No sample has the empty stack.
    pub fn node(&self, stack: StackId) -> u32 {
        self.of_stack[stack as usize].unwrap_or_default()
    }

    /// The node so many calls above a stack's own. `None` for a stack that is not used.
    pub fn ancestor(&self, stack: StackId, calls: usize) -> Option<u32> {
        std::iter::successors(self.of_stack[stack as usize], |&node| self.nodes.items[node as usize].parent).nth(calls)
    }

    /// The places from a node up to its root.
    pub fn upward(&self, node: u32) -> impl Iterator<Item = u32> + '_ {
        let at = |id: u32| self.nodes.items[id as usize];
        std::iter::successors(Some(at(node)), move |node| node.parent.map(at)).map(|node| node.place)
    }

    /// The places from the root down to a node.
    pub fn path(&self, node: u32) -> Vec<u32> {
        let mut path: Vec<u32> = self.upward(node).collect();
        path.reverse();
        path
    }
}

/// The samples that a query picks, with their calls.
pub struct Selected<'p> {
    pub combined: &'p Combined,
    pub profile: &'p Profile,
    pub query: &'p Query,
    pub selection: Selection<'p>,
    pub calls: Calls,
}

impl<'p> Selected<'p> {
    pub fn new(combined: &'p Combined, query: &'p Query) -> Result<Self, QueryError> {
        let profile = &combined.profile;
        let selection = Selection::new(profile, query)?;
        let calls = Calls::new(&Stacks::new(profile, query)?, selection.samples().map(|sample| sample.stack));
        Ok(Self { combined, profile, query, selection, calls })
    }

    pub fn place(&self, id: u32) -> Place {
        self.calls.places.items[id as usize]
    }

    pub fn site(&self, place: u32) -> Site<'p> {
        Site::of(self.profile, self.place(place))
    }

    pub fn function(&self, place: u32) -> &'p Function {
        &self.profile.names.functions[self.place(place).function as usize]
    }

    /// Each thread's samples, by time.
    pub fn by_thread(&self) -> BTreeMap<ThreadId, Vec<Sample>> {
        let mut threads = BTreeMap::<_, Vec<Sample>>::new();
        self.selection.samples().for_each(|sample| threads.entry(sample.thread).or_default().push(sample));
        threads.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time_ns));
        threads
    }

    /// The sums by node and by some property of the samples, in order.
    pub fn sums<K: Ord + Hash + Copy>(&self, key: impl Fn(&Sample) -> K) -> Vec<((u32, K), Amount)> {
        let mut sums = FxHashMap::<_, Amount>::default();
        for sample in self.selection.samples() {
            sums.entry((self.calls.node(sample.stack), key(&sample))).or_default().add(Amount::of(&sample));
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable();
        sums
    }

    pub fn unit(&self) -> &'static str {
        match self.selection.measure.unit {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Bytes => "bytes",
            Unit::Count => "count",
        }
    }
}
