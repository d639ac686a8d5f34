//! What a row's time was spent waiting for.

use crate::processes;
use rustc_hash::FxHashMap;
use scoville_profile::{Frame, Link, Profile, Sample, StackId, ThreadId, WAIT, WAIT_FOR, WaitReason};
use std::collections::BTreeMap;

const LONGEST_COMMAND: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target<'p> {
    /// A file or a port.
    Named(&'p str),
    /// By its main thread.
    Process(ThreadId),
}

impl Target<'_> {
    pub fn name(self, profile: &Profile) -> String {
        match self {
            Self::Named(name) => name.to_owned(),
            Self::Process(main) => processes::gist(&profile.threads[main as usize], LONGEST_COMMAND),
        }
    }
}

/// Weight by the kind of wait and what it was for. A kind of `None` is one that is not known.
#[derive(Clone, Default)]
pub struct Waits<'p>(BTreeMap<(Option<&'p str>, Option<Target<'p>>), u64>);

impl<'p> Waits<'p> {
    pub fn add(&mut self, kind: Option<&'p str>, target: Option<Target<'p>>, weight: u64) {
        let sum = self.0.entry((kind, target)).or_default();
        *sum = sum.saturating_add(weight);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(&(kind, target), &weight)| self.add(kind, target, weight));
    }

    pub fn kinds(&self) -> Vec<&'p str> {
        self.0.keys().filter_map(|&(kind, _)| kind).collect()
    }

    pub fn weight(&self) -> u64 {
        self.0.values().fold(0, |sum, weight| weight.saturating_add(sum))
    }

    /// The kind that took more of a row's weight than any other did, and than its work. With it comes the target that
    /// has most of that kind.
    pub fn main(&self, row_weight: u64) -> (Option<&'p str>, Option<Target<'p>>) {
        let mut kinds = BTreeMap::<Option<&str>, u64>::new();
        for (&(kind, _), &weight) in &self.0 {
            kinds.entry(kind).and_modify(|sum| *sum = weight.saturating_add(*sum)).or_insert(weight);
        }
        let work = row_weight.saturating_sub(self.weight());
        let heaviest = kinds.into_iter().max_by_key(|&(_, weight)| weight).filter(|&(_, weight)| weight >= work);
        let Some((kind, of_kind)) = heaviest else { return (None, None) };
        let most = self.0.iter().find(|&(&(its_kind, _), &weight)| its_kind == kind && weight > of_kind / 2);
        (kind, most.and_then(|(&(_, target), _)| target))
    }
}

/// Reads what samples waited for.
pub struct Reader<'p> {
    profile: &'p Profile,
    /// By thread. It is empty unless a child's time is to count as its parent's wait for it.
    processes: Vec<ThreadId>,
    is_under_parent: FxHashMap<StackId, bool>,
}

impl<'p> Reader<'p> {
    pub fn new(profile: &'p Profile, folds_children: bool) -> Self {
        let processes = if folds_children { scoville_profile::held::processes(profile) } else { Vec::new() };
        Self { profile, processes, is_under_parent: FxHashMap::default() }
    }

    /// `None` for work.
    pub fn of(&mut self, sample: &Sample) -> Option<(Option<&'p str>, Option<Target<'p>>)> {
        let profile = self.profile;
        let is_child = |id| matches!(profile.frames[id as usize], Frame::Handover { to, link: Link::Awaited } if profile.pools[to as usize] == Link::CHILD);
        if let Some(&process) = self.processes.get(sample.thread as usize)
            && *self
                .is_under_parent
                .entry(sample.stack)
                .or_insert_with(|| profile.frames_of(sample.stack).any(is_child))
        {
            return Some((Some(WaitReason::Child.name()), Some(Target::Process(process))));
        }
        let attribute = |key| profile.attribute(sample.attributes, key);
        (!sample.sample_type.is_dense()).then(|| (attribute(WAIT), attribute(WAIT_FOR).map(Target::Named)))
    }
}
