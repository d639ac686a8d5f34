//! Gives out the time in which no thread works and the path is not known.

use super::entries::Entry;
use super::{Elapsed, owed};
use crate::output::Output;
use crate::path::Part;
use scoville_profile::{Company, Label, ThreadId};
use std::ops::Range;

/// Threads that sleep side by side take turns of this length.
const TURN_NS: u64 = 1_000_000;
const MOST_TURNS: u64 = 64;

impl Elapsed {
    /// No thread works. `thread` is the one that waits for the others, or for clients.
    pub(super) fn give_to_sleepers(&mut self, thread: ThreadId, part: Part, stretch: Range<u64>, output: &mut Output) {
        let is_a_server = part == Part::Serving || self.serves_since_ns.is_some();
        let sleepers = || self.sleeping.range((is_a_server, 0)..).map(|&(_, sleeper)| sleeper);
        let count = sleepers().take(MOST_TURNS as usize).count() as u64;
        if count == 0 {
            let own = &self.threads[thread as usize];
            // The tasks of an event loop are known only once its wait has ended.
            let is_a_loop = own.seen.or(own.brief).is_some_and(|(_, wait)| wait.is_poll);
            return match part {
                Part::Serving | Part::Open if !is_a_loop => {
                    self.entries.add(Entry::labelled(thread, Label::Idle, output), [stretch], output)
                }
                _ if part == Part::Shared && own.seen.is_some() && self.is_a_server_waiting() => {
                    self.entries.add(Entry::labelled(thread, Label::Idle, output), [stretch], output)
                }
                _ => self.give_to(thread, None, stretch, output),
            };
        }
        let turns = (stretch.end - stretch.start).div_ceil(TURN_NS).min(count) as usize;
        let later = sleepers().filter(|&sleeper| sleeper > self.turn);
        let chosen: Vec<ThreadId> = later.chain(sleepers()).take(turns).collect();
        for (sleeper, part) in chosen.into_iter().zip(owed::divide(vec![stretch], &vec![1; turns])) {
            self.turn = sleeper;
            let company = (count > 1).then_some(Company::Shared);
            part.into_iter().for_each(|stretch| self.give_to(sleeper, company, stretch, output));
        }
    }

    fn is_a_server_waiting(&self) -> bool {
        self.serves_since_ns.is_some() && !self.is_anchored
    }
}
