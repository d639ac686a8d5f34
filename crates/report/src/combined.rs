//! Several profiles added up, remembering which thread came from which run.

use rustc_hash::FxHashSet;
use scoville_profile::{Placement, Profile, Run, Sample, Summed, ThreadId};

pub struct Combined {
    pub profile: Profile,
    /// Never empty.
    pub parts: Vec<Run>,
    part_by_thread: Vec<usize>,
    /// By part: what is added to its pids and tids where an earlier part has the same, as happens across machines.
    id_offsets: Vec<u64>,
    /// Empty for a profile that stands alone.
    placements: Vec<Placement>,
}

/// Above any pid that Linux gives out, and round so that the real one stays readable.
const ID_STEP: u64 = 10_000_000;

impl From<Summed> for Combined {
    fn from(Summed { profile, runs, run_by_thread, placements }: Summed) -> Self {
        let mut pids = vec![Vec::new(); runs.len()];
        profile.threads.iter().zip(&run_by_thread).for_each(|(thread, &run)| pids[run].push(thread.pid));
        let (mut earlier, mut id_offsets) = (FxHashSet::default(), Vec::new());
        for (pids, index) in pids.into_iter().zip(0..) {
            id_offsets.push(if pids.iter().any(|pid| earlier.contains(pid)) { ID_STEP * index } else { 0 });
            earlier.extend(pids);
        }
        Self { profile, parts: runs, part_by_thread: run_by_thread, id_offsets, placements }
    }
}

impl Combined {
    pub fn new(profile: Profile) -> Self {
        let run = Run {
            rank: profile.meta.rank,
            host: profile.meta.host.clone(),
            duration_ns: profile.summary.duration_ns,
            has_waits: profile.meta.has_waits,
            counters: 0..profile.counters.len(),
        };
        Summed { runs: vec![run], run_by_thread: vec![0; profile.threads.len()], placements: Vec::new(), profile }
            .into()
    }

    /// Each sample of CPU time with its own time, for profiles that were not read as totals.
    pub fn dense_samples(&self) -> impl Iterator<Item = Sample> {
        let mut packed = self.profile.cpu.iter().chain(self.placements.iter().flat_map(Placement::cpu)).peekable();
        let listed = if packed.peek().is_some() { &[][..] } else { &self.profile.samples };
        packed.chain(listed.iter().copied().filter(|sample| sample.sample_type.is_dense()))
    }

    pub fn part_index(&self, thread: ThreadId) -> usize {
        self.part_by_thread[thread as usize]
    }

    pub fn part_of(&self, thread: ThreadId) -> &Run {
        &self.parts[self.part_index(thread)]
    }

    /// The pid and tid, made distinct between the parts.
    pub fn distinct_ids(&self, id: ThreadId) -> (u64, u64) {
        let (thread, offset) = (&self.profile.threads[id as usize], self.id_offsets[self.part_index(id)]);
        (u64::from(thread.pid) + offset, u64::from(thread.tid) + offset)
    }

    fn ranked(&self, thread: ThreadId, name: String) -> String {
        match self.part_of(thread).rank.filter(|_| self.parts.len() > 1) {
            Some(rank) => format!("rank {rank}: {name}"),
            None => name,
        }
    }

    pub fn thread_name(&self, id: ThreadId) -> String {
        let thread = &self.profile.threads[id as usize];
        self.ranked(id, format!("{} {}", thread.name, thread.tid))
    }

    pub fn process_name(&self, id: ThreadId) -> String {
        self.ranked(id, self.profile.threads[id as usize].process_name.clone())
    }

    /// The command that was recorded.
    pub fn title(&self) -> String {
        self.profile.meta.command.join(" ")
    }
}
