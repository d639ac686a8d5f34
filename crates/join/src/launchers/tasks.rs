//! The search for the launcher of a scheduler's task.

use super::census::{FIRST_ROUNDS, Life, Whose};
use super::search::{Answer, Knowledge, Search, Step, Wanted, Witness};
use super::sightings::{Actor, NEAR_NS, Sighting, Timeline};
use super::sites::SiteId;
use crate::tree::Tree;
use scoville_profile::{Link, StackId, ThreadId};

impl Knowledge {
    /// Hears of a task's stack, from a sample or a census.
    pub fn see_task(&mut self, process: ThreadId, seen: Sighting, tree: &Tree) {
        self.sightings.timeline(process, Actor::Task(seen.on.base)).add(seen);
        if self.sites.of(&seen, &self.code, tree).is_some()
            && let Some(census) = self.censuses.get_mut(&process)
            && let Whose::Task(id) = census.whose(seen.on.base, seen.from_ns)
            && let Some(life) = census.tasks.get_mut(&id)
        {
            life.entry = seen.on.entry;
        }
    }

    fn life(&self, process: ThreadId, id: u64) -> Option<Life> {
        self.censuses.get(&process)?.tasks.get(&id).copied()
    }

    fn site_of(&self, process: ThreadId, id: u64) -> Option<SiteId> {
        self.sites.by_entry.get(&self.life(process, id)?.entry).copied()
    }
}

impl Search<'_> {
    pub fn at_site(&mut self, actor: Actor, seen: Sighting, site: SiteId) -> Option<Witness> {
        let inside = self.known.sites.inside(&seen, Some(site), &self.known.code, self.tree)?;
        Some(Witness { actor, seen, launch: inside.launch, package: None, is_nested: inside.is_nested })
    }

    fn inferred(&mut self, answer: Answer) -> Option<StackId> {
        let Answer::Launch(launch, _) = answer else { return None };
        Some(self.tree.hand_over(launch, self.known.sites.pool, Link::Inferred))
    }

    pub fn of_task(&mut self, task: &Sighting, time_ns: u64) -> Option<StackId> {
        let process = self.tree.process_of(task.thread);
        let whose = self.known.censuses.get(&process)?.whose(task.on.base, time_ns);
        let site = self.known.sites.of(task, &self.known.code, self.tree);
        let alike = |known: &Knowledge, tasks: [Option<u64>; 2]| -> Vec<u64> {
            tasks
                .into_iter()
                .flatten()
                .filter(|&id| known.site_of(process, id).is_none_or(|its| Some(its) == site))
                .collect()
        };
        match whose {
            Whose::Task(id) => {
                // While a task's code is being compiled, only its later stacks show its site.
                let site = site.or_else(|| self.known.site_of(process, id));
                let is_brief = self.known.life(process, id)?.rounds == 1;
                let head = self.of_counted(process, id, site);
                head.or_else(|| self.of_uncounted(process, site.filter(|_| is_brief)?, time_ns, true))
            }
            Whose::Either(before, after) => {
                let alike = alike(self.known, [Some(before), Some(after)]);
                let first = self.of_counted(process, *alike.first()?, Some(site?))?;
                let last = self.of_counted(process, *alike.last()?, site)?;
                if first == last {
                    return Some(first);
                }
                let launch = self.known.agreements.of(self.tree.parent(first), self.tree.parent(last), self.tree);
                self.says_something(launch, None)
                    .then(|| self.tree.hand_over(launch, self.known.sites.pool, Link::Inferred))
            }
            Whose::Unsure(around) => {
                let needs_both_sides = alike(self.known, around).is_empty();
                self.of_uncounted(process, site?, time_ns, needs_both_sides)
            }
        }
    }

    /// A task may sleep until its start is long forgotten, so its launcher is settled as soon as a census has met it.
    pub fn settle_new_tasks(&mut self, thread: ThreadId, time_ns: u64) {
        let process = self.tree.process_of(thread);
        let Some(census) = self.known.censuses.get_mut(&process) else { return };
        let news = census.round_at(time_ns).map(|index| std::mem::take(&mut census.rounds[index].news));
        for id in news.into_iter().flatten() {
            self.of_counted(process, id, self.known.site_of(process, id));
        }
    }

    /// It is settled by the time of the task's start, so a later call of the function cannot adopt the task.
    fn of_counted(&mut self, process: ThreadId, id: u64, site: Option<SiteId>) -> Option<StackId> {
        let life = self.known.life(process, id)?;
        let evidence = (life.waiter.is_some(), site);
        let earlier = match self.known.task_heads.get(&(process, id)) {
            Some(&(head, its_evidence)) if its_evidence == evidence => return head,
            earlier => earlier.and_then(|&(head, _)| head),
        };
        // This ends a search that comes back to its own question.
        self.known.task_heads.insert((process, id), (earlier, evidence));
        let head = self.of_waiter(life, site).or(earlier).or_else(|| {
            let answer = self.at_the_start(process, life, site?);
            self.inferred(answer)
        });
        self.known.task_heads.insert((process, id), (head, evidence));
        head
    }

    fn of_waiter(&mut self, life: Life, site: Option<SiteId>) -> Option<StackId> {
        let waiter = life.waiter?;
        let inside = self.known.sites.inside(&waiter, site, &self.known.code, self.tree)?;
        let launch =
            (inside.is_joining || life.is_old).then(|| self.whole_stack(&waiter, inside.launch, waiter.from_ns))?;
        Some(self.tree.hand_over(
            launch,
            self.known.sites.pool,
            if inside.is_joining { Link::Proved } else { Link::Inferred },
        ))
    }

    fn at_the_start(&mut self, process: ThreadId, life: Life, site: SiteId) -> Answer {
        if life.is_old {
            return Answer::NoWitness;
        }
        let start_ns = life.first_seen_ns;
        let end_ns = if life.rounds > FIRST_ROUNDS {
            self.known.censuses[&process].next_round_ns(life.young_until_ns)
        } else {
            life.young_until_ns
        };
        let while_young = |line: &Timeline| {
            [
                line.after(start_ns.saturating_sub(1)).take_while(|seen| seen.from_ns <= end_ns).copied().collect(),
                Vec::new(),
            ]
        };
        let mut witnesses = self.witnesses(process, Wanted::Site(site), 1, while_young);
        // Only the first round with a witness counts. Later, its tasks may be in another call.
        let first_ns = witnesses.iter().map(|witness| witness.seen.from_ns).min().unwrap_or(0);
        let next_round_ns = self.known.censuses[&process].next_round_ns(first_ns);
        witnesses.retain(|witness| witness.seen.from_ns < next_round_ns);
        let is_waiter = |witness: &Witness| life.waiter.is_some_and(|waiter| waiter.on.base == witness.seen.on.base);
        if witnesses.iter().any(is_waiter) {
            witnesses.retain(is_waiter);
        }
        self.agreed(witnesses, start_ns)
    }

    /// For a task that may have lived only between two censuses.
    fn of_uncounted(
        &mut self,
        process: ThreadId,
        site: SiteId,
        time_ns: u64,
        needs_both_sides: bool,
    ) -> Option<StackId> {
        let census = &self.known.censuses[&process];
        let (last_ns, next_ns) = (census.rounds[census.round_at(time_ns)?].time_ns, census.next_round_ns(time_ns));
        // In a long gap, it may be a task that outlives its launcher's call.
        if next_ns != u64::MAX && next_ns.saturating_sub(last_ns) > NEAR_NS {
            return None;
        }
        let answer = self.answer(process, Wanted::Site(site), Step::InTheGap { needs_both_sides }, time_ns);
        self.inferred(answer)
    }
}
