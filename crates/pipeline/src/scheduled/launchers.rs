//! Finds the stack that launched a task.
//!
//! The task's code tells the launching function and line. Who called that function is proved by a task that waits
//! for it on a line which joins its tasks. Otherwise it is what all the sightings inside that function agree on.

use super::callers::{self, Caller};
use super::history::{History, NEAR_NS, Round, Sighting, Whose};
use super::sites::{Books, Inside, SiteId, Sites};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_profile::{Builder, Carry, Frame, Link, PoolId, StackId};
use std::cell::OnceCell;
use std::rc::Rc;

/// Fewer could easily miss one of two callers that take turns.
const LEAST_SIGHTINGS: usize = 8;
const MOST_SIGHTINGS: usize = 1024;
/// Tasks can launch each other without end.
const MOST_GENERATIONS: usize = 16;
const MOST_CALLERS: usize = 2048;

pub struct Launch {
    /// Outermost first.
    callers: Vec<Caller>,
    link: Link,
    stored: OnceCell<StackId>,
}

impl Launch {
    fn new(callers: Vec<Caller>, link: Link) -> Option<Rc<Self>> {
        let says_something = callers.iter().any(|caller| !caller.places.is_empty());
        (says_something && callers.len() <= MOST_CALLERS)
            .then(|| Rc::new(Self { callers, link, stored: OnceCell::new() }))
    }

    /// Its stack, up to and with the handover.
    pub fn store(&self, to: PoolId, builder: &mut Builder) -> StackId {
        *self.stored.get_or_init(|| {
            let stack = callers::store(&self.callers, builder);
            builder.child(stack, Frame::Handover { to, link: self.link })
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    /// A waiter that is seen later may change the answer.
    Task {
        id: u64,
        site: SiteId,
        has_waiter: bool,
    },
    Joined {
        id: u64,
    },
    Round {
        time_ns: u64,
        site: SiteId,
        needs_both_sides: bool,
    },
}

#[derive(Default)]
pub struct Launchers {
    pub history: History,
    sites: Sites,
    answers: FxHashMap<Question, Option<Rc<Launch>>>,
}

struct Search<'a> {
    history: &'a History,
    sites: &'a mut Sites,
    answers: &'a mut FxHashMap<Question, Option<Rc<Launch>>>,
    books: Books<'a>,
    pool: PoolId,
    generation: usize,
}

impl Launchers {
    pub fn find(&mut self, task: &Sighting, pool: PoolId, books: Books) -> Option<Rc<Launch>> {
        let Self { history, sites, answers } = self;
        Search { history, sites, answers, books, pool, generation: 0 }.launch(task)
    }

    pub fn runs_the_program(&mut self, task: &Sighting, books: Books) -> bool {
        self.sites.runs_the_program(task.stack, books)
    }

    /// What has been worked out names the old stacks, and is worked out again.
    pub fn carry(&mut self, carry: &mut Carry) {
        self.history.carry(carry);
        (self.sites, self.answers) = Default::default();
    }

    pub fn forget_before(&mut self, time_ns: u64) {
        if self.history.forget_before(time_ns) {
            self.answers.retain(|&question, _| match question {
                Question::Task { id, .. } | Question::Joined { id } => self.history.tasks.contains_key(&id),
                Question::Round { time_ns, .. } => self.history.round_at(time_ns).is_some(),
            });
        }
    }
}

impl Search<'_> {
    fn launch(&mut self, seen: &Sighting) -> Option<Rc<Launch>> {
        let index = self.history.round_at(seen.time_ns)?;
        let site = self.sites.of(seen, self.books);
        match self.history.whose(seen) {
            Whose::Task(id) => {
                // While a task's code is being compiled, only its later stacks show it.
                let Some(site) = site.or_else(|| self.site_of(id)) else { return self.of_joined(id) };
                let is_brief = self.history.tasks.get(&id)?.first_rounds.len() == 1;
                self.of_task(id, site).or_else(|| is_brief.then(|| self.of_round(index, site, true))?)
            }
            Whose::Either(before, after) => {
                let site = site?;
                let alike = self.alike([Some(before), Some(after)], site);
                let (first, last) = (self.of_task(*alike.first()?, site)?, self.of_task(*alike.last()?, site)?);
                if Rc::ptr_eq(&first, &last) {
                    return Some(first);
                }
                let mut agreed = first.callers.clone();
                callers::agree(&mut agreed, &last.callers);
                Launch::new(agreed, Link::Inferred)
            }
            Whose::Unsure(around) => {
                let needs_both_sides = self.alike(around, site?).is_empty();
                self.of_round(index, site?, needs_both_sides)
            }
        }
    }

    /// Those of the tasks that may come from this site.
    fn alike(&mut self, tasks: [Option<u64>; 2], site: SiteId) -> Vec<u64> {
        tasks.into_iter().flatten().filter(|&id| self.site_of(id).is_none_or(|its_site| its_site == site)).collect()
    }

    fn site_of(&mut self, id: u64) -> Option<SiteId> {
        self.sites.of(&self.history.tasks.get(&id)?.own?, self.books)
    }

    fn answer(
        &mut self,
        question: Question,
        search: impl FnOnce(&mut Self) -> Option<Rc<Launch>>,
    ) -> Option<Rc<Launch>> {
        if let Some(known) = self.answers.get(&question) {
            return known.clone();
        }
        if self.generation == MOST_GENERATIONS {
            return None;
        }
        // This ends a search that comes back to its own question.
        self.answers.insert(question, None);
        self.generation += 1;
        let launch = search(self);
        self.generation -= 1;
        self.answers.insert(question, launch.clone());
        launch
    }

    /// It is settled by the time of the task's start, so a later call of the function cannot adopt the task.
    fn of_task(&mut self, id: u64, site: SiteId) -> Option<Rc<Launch>> {
        let task = self.history.tasks.get(&id)?;
        self.answer(Question::Task { id, site, has_waiter: task.waiter.is_some() }, |search| {
            if let Some(waiter) = task.waiter
                && let Some(inside) = search.sites.inside(&waiter, site, search.books)
                && inside.is_joining
            {
                return Launch::new(search.whole_stack(&waiter, &inside), Link::Proved);
            }
            let inside_while_alive = |round: &Rc<Round>| {
                let mut found = search.inside(round, site);
                found.retain(|(seen, _)| seen.time_ns <= task.last_seen_ns);
                // The census is nearest to the start. Later in the round, its tasks may be in another call.
                let counted: Vec<u64> =
                    found.iter().filter(|(seen, _)| seen.time_ns == round.time_ns).map(|(seen, _)| seen.base).collect();
                found.retain(|(seen, _)| seen.time_ns == round.time_ns || !counted.contains(&seen.base));
                Some(found).filter(|found| !found.is_empty())
            };
            let mut found = task.first_rounds.iter().find_map(inside_while_alive)?;
            let is_waiter = |(seen, _): &(Sighting, Inside)| task.waiter.is_some_and(|waiter| waiter.base == seen.base);
            if found.iter().any(is_waiter) {
                found.retain(is_waiter);
            }
            search.agreed(found)
        })
    }

    fn of_joined(&mut self, id: u64) -> Option<Rc<Launch>> {
        let waiter = self.history.tasks.get(&id)?.waiter?;
        self.answer(Question::Joined { id }, |search| {
            let inside = search.sites.joining(&waiter, search.books)?;
            Launch::new(search.whole_stack(&waiter, &inside), Link::Proved)
        })
    }

    /// For a task that may have lived only between two censuses.
    fn of_round(&mut self, index: usize, site: SiteId, needs_both_sides: bool) -> Option<Rc<Launch>> {
        let rounds = &self.history.rounds;
        let time_ns = rounds[index].time_ns;
        self.answer(Question::Round { time_ns, site, needs_both_sides }, |search| {
            let is_near = |round: &&Rc<Round>| round.time_ns.abs_diff(time_ns) <= NEAR_NS;
            let found: Vec<_> = rounds.iter().filter(is_near).flat_map(|round| search.inside(round, site)).collect();
            let next_ns = rounds.get(index + 1).map_or(u64::MAX, |next| next.time_ns);
            let has_both_sides = found.first().is_some_and(|(seen, _)| seen.time_ns < next_ns)
                && found.last().is_some_and(|(seen, _)| seen.time_ns >= next_ns);
            let is_long_gap = rounds.get(index + 1).is_some_and(|next| !is_near(&next));
            if found.len() < LEAST_SIGHTINGS || is_long_gap || (needs_both_sides && !has_both_sides) {
                return None;
            }
            search.agreed(found)
        })
    }

    /// The first sighting of each task in each call of the site's function.
    fn inside(&mut self, round: &Round, site: SiteId) -> Vec<(Sighting, Inside)> {
        let mut met = FxHashSet::default();
        let is_new = |(seen, inside): &(Sighting, Inside)| met.insert((seen.base, inside.call));
        let sightings = round.sightings.borrow();
        let inside = sightings.iter().filter_map(|seen| Some((*seen, self.sites.inside(seen, site, self.books)?)));
        inside.filter(is_new).collect()
    }

    /// Of one task, the part that never differs. Several tasks must pass through the same functions throughout.
    fn agreed(&mut self, mut found: Vec<(Sighting, Inside)>) -> Option<Rc<Launch>> {
        // The call that launched such a task is inside the function too, but is not the nearest launcher.
        if found.iter().any(|(_, inside)| inside.is_nested) {
            found.retain(|(_, inside)| inside.is_nested);
        }
        let ((first, inside), rest) = found.split_first().filter(|_| found.len() <= MOST_SIGHTINGS)?;
        let is_one_task = rest.iter().all(|(seen, _)| (seen.base, seen.entry) == (first.base, first.entry));
        let mut agreed = self.whole_stack(first, inside);
        for (seen, inside) in rest {
            if !callers::agree(&mut agreed, &self.whole_stack(seen, inside)) && !is_one_task {
                return None;
            }
        }
        Launch::new(agreed, Link::Inferred)
    }

    /// A launcher that is a task stands under its own launcher.
    fn whole_stack(&mut self, seen: &Sighting, inside: &Inside) -> Vec<Caller> {
        let mut callers = Vec::new();
        if seen.is_launched {
            let launch = self.launch(seen);
            let link = launch.as_ref().map_or(Link::Unknown, |launch| launch.link);
            callers.extend(launch.iter().flat_map(|launch| launch.callers.iter().cloned()));
            callers.push(Caller { frame: Some(Frame::Handover { to: self.pool, link }), ..Caller::default() });
        }
        callers.extend(inside.callers.iter().cloned());
        callers
    }
}
