//! Finds the critical path: at each instant, the thread that the run was waiting for.
//!
//! Each thread has the path that leads to its present. A new thread takes that of its maker. When a thread is woken by
//! another, it takes the waker's whole path, since its own work until then had time to spare. The path of the thread that
//! ends the run is the answer.
//!
//! One wrong waker could so replace a whole run. A thread therefore keeps its own past, and takes the waker's path only
//! for the time of its wait, where that past may have mattered:
//!
//! - it waited for a lock, and only the time that the lock was held was in its way;
//! - it hardly waited in all, against the time since the two paths parted;
//! - the waker had itself been waiting for something unknown, or was only polling.

mod chain;
mod changes;
mod search;
mod wakers;

pub use chain::{Part, Segment};
pub use changes::{Activity, Change, Changes, News};

use rustc_hash::FxHashMap;
use scoville_profile::{Observation, Profile, StackId, ThreadId};
use search::Search;

/// A wait that is shorter may not have been looked at.
pub const BRIEF_NS: u64 = 25_000_000;

/// A wait of a script or a library that another thread of its process has ended.
pub struct Handoff {
    pub stack: StackId,
    /// It was one of these.
    pub wakers: Vec<ThreadId>,
}

/// By waiter, and the wait's start.
pub type Handoffs = FxHashMap<(ThreadId, u64), Handoff>;

#[derive(Default)]
pub struct CriticalPath {
    /// Latest first.
    pub(crate) segments: Vec<Segment>,
    /// Whether the run ended by itself. Otherwise nothing shows that its first thread's waits were in the way.
    pub(crate) is_anchored: bool,
    pub(crate) handoffs: Handoffs,
}

/// The profile must be named. `observations` are those that it has counted.
pub fn critical_path(profile: &Profile, observations: impl Iterator<Item = Observation>) -> CriticalPath {
    if !profile.meta.has_elapsed || profile.threads.is_empty() {
        return CriticalPath::default();
    }
    let (mut search, mut changes) = (Search::new(profile), Changes::new(profile));
    let observations = observations.take(profile.observation_count).take_while(|it| it.fits(profile));
    observations.filter_map(|observation| changes.of(&observation, profile)).for_each(|change| search.push(change));
    search.finish()
}
