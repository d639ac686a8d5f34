//! The line that launched a task, which its own code proves, and the stacks that pass through that line's function.

use super::callers::{Caller, at, is_same_function};
use super::history::{Entry, Sighting};
use super::names::Names;
use rustc_hash::{FxBuildHasher, FxHashMap};
use scoville_profile::{Frame, ModuleKind, Profile, Role, StackId};
use scoville_runtimes::{Launch, Line, Resolved, Scheduler};
use scoville_symbolize::Inputs;
use std::hash::BuildHasher;
use std::rc::Rc;

/// A task's own code begins within this many frames.
const FIRST_FRAMES: usize = 8;
const MOST_REMEMBERED: usize = 20_000;

pub type SiteId = usize;

struct Site {
    /// The launching function, at the launching line.
    place: Resolved,
    launch: Launch,
}

/// A stack up to a launching line.
#[derive(Clone)]
pub struct Inside {
    pub callers: Rc<[Caller]>,
    /// The same for stacks that came to the launching function by the same calls.
    pub call: u64,
    /// It was on that very line, which it cannot leave before the tasks have ended.
    pub is_joining: bool,
    /// It is a task that was written in the launching function, around that line.
    pub is_nested: bool,
}

/// What it takes to name a frame.
#[derive(Clone, Copy)]
pub struct Books<'a> {
    pub scheduler: &'a dyn Scheduler,
    pub profile: &'a Profile,
    pub inputs: &'a Inputs,
}

#[derive(Default)]
pub struct Sites {
    names: Names,
    sites: Vec<Site>,
    by_entry: FxHashMap<Entry, SiteId>,
    by_stack: FxHashMap<StackId, Option<SiteId>>,
    inside: FxHashMap<(StackId, SiteId), Option<Inside>>,
}

impl Sites {
    fn callers(&mut self, stack: StackId, most: usize, books: Books) -> Vec<Caller> {
        let Books { scheduler, profile, inputs } = books;
        let frames: Vec<Frame> = profile.frames_of(stack).map(|id| profile.frames[id as usize]).collect();
        let mut callers: Vec<Caller> = Vec::new();
        for frame in frames.into_iter().rev().take(most) {
            if let Frame::Script { function, .. } = frame
                && scheduler.is_subject(&profile.scripts[function as usize])
                && let Some(worker) = callers.last_mut()
            {
                worker.subject = Some(frame);
                continue;
            }
            let places = self.names.of(frame, scheduler, profile, inputs);
            callers.push(Caller { frame: Some(frame), places, subject: None });
        }
        callers
    }

    /// False for a task of the runtime's own.
    pub fn runs_the_program(&mut self, stack: StackId, books: Books) -> bool {
        let is_programs = |caller: &Caller| match caller.frame {
            Some(Frame::Native { module, .. }) => books.profile.modules[module as usize].kind() != ModuleKind::File,
            _ => false,
        };
        self.callers(stack, usize::MAX, books).iter().any(|caller| !caller.places.is_empty() || is_programs(caller))
    }

    /// Not every stack of a task shows it, so one that does also answers for the others with its entry.
    pub fn of(&mut self, task: &Sighting, books: Books) -> Option<SiteId> {
        let entry = task.entry?;
        if let Some(&site) = self.by_entry.get(&entry) {
            return Some(site);
        }
        if let Some(&site) = self.by_stack.get(&task.stack) {
            return site;
        }
        let site = self.read(task.stack, entry, books);
        self.by_stack.insert(task.stack, site);
        self.by_entry.extend(site.map(|site| (entry, site)));
        site
    }

    fn read(&mut self, stack: StackId, entry: Entry, books: Books) -> Option<SiteId> {
        let callers = self.callers(stack, FIRST_FRAMES, books);
        let is_entry =
            |caller: &Caller| matches!(caller.frame, Some(Frame::Native { module, .. }) if module == entry.0);
        let own = callers.iter().skip_while(|caller| !is_entry(caller)).take_while(|caller| !caller.places.is_empty());
        let places: Vec<Resolved> = own.flat_map(|caller| caller.places.iter().cloned()).collect();
        let body = books.scheduler.launched(&places)?;
        let (launch, file) = (body.launch?, body.line.as_ref().or(body.defined.as_ref())?.file.clone());
        let place = Resolved { line: Some(Line::new(file, launch.line)), ..body.clone() };
        let is_same = |site: &Site| at(&site.place.line) == at(&place.line) && site.launch == launch;
        Some(self.sites.iter().position(is_same).unwrap_or_else(|| {
            self.sites.push(Site { place, launch });
            self.sites.len() - 1
        }))
    }

    /// `None` unless it waits on a line that joins its tasks. That proves a launch even where a task's code does not.
    pub fn joining(&mut self, seen: &Sighting, books: Books) -> Option<Inside> {
        let callers = self.callers(seen.stack, usize::MAX, books);
        let (positions, places) = code_of(&callers);
        let index = books.scheduler.joining(&places)?;
        let line = places[index].line.clone().filter(|_| !books.scheduler.is_top_level(places[index]));
        Some(Inside { is_joining: true, ..Inside::up_to(callers, positions[index], line) })
    }

    /// `None` unless this may be the launcher of a site's tasks.
    pub fn inside(&mut self, seen: &Sighting, site: SiteId, books: Books) -> Option<Inside> {
        let its_own = self.of(seen, books);
        if its_own == Some(site) {
            return None;
        }
        if let Some(known) = self.inside.get(&(seen.stack, site)) {
            return known.clone();
        }
        if self.inside.len() > MOST_REMEMBERED {
            self.inside.clear();
        }
        let is_nested = its_own.is_some_and(|own| is_same_function(&self.sites[own].place, &self.sites[site].place));
        let callers = self.callers(seen.stack, usize::MAX, books);
        let inside = self.sites[site].cut(callers, is_nested, books.scheduler);
        self.inside.insert((seen.stack, site), inside.clone());
        inside
    }
}

impl Site {
    /// An inlined function has no line of definition, so its present line must tell it from others of its name.
    fn is_its_function(&self, place: &Resolved) -> bool {
        let is_within = || {
            let (((file, line), (its_file, _)), (first, last)) =
                at(&place.line).zip(at(&self.place.line)).zip(self.launch.function)?;
            Some(file == its_file && (first..=last).contains(&line))
        };
        !place.is_nested && place.name == self.place.name && is_within() == Some(true)
    }

    /// A task that the same function launched counts only where its own code is on the launching line. Otherwise,
    /// the tasks of a recursive function would hide the call that they all come from.
    fn cut(&self, callers: Vec<Caller>, is_nested: bool, scheduler: &dyn Scheduler) -> Option<Inside> {
        let (positions, places) = code_of(&callers);
        let is_on_line = |place: &&Resolved| at(&place.line) == at(&self.place.line) && (!is_nested || place.is_nested);
        let is_function = |place: &&Resolved| !is_nested && self.is_its_function(place);
        let is_top_level_loop = |&index: &usize| {
            let is_in_file = at(&places[index].line).zip(at(&self.place.line)).is_some_and(|(a, b)| a.0 == b.0);
            self.launch.is_joined
                && self.launch.function.is_none()
                && is_in_file
                && scheduler.is_top_level(places[index])
        };
        let on_line =
            places.iter().rposition(is_on_line).or_else(|| scheduler.joining(&places).filter(is_top_level_loop));
        let joining = on_line.filter(|_| self.launch.is_joined);
        // Of several calls of the function, the outermost holds whichever launched.
        let call = match joining {
            Some(index) => places[..=index].iter().rposition(is_function),
            None => places.iter().position(is_function),
        };
        let inside = Inside::up_to(callers, positions[call.or(on_line)?], self.place.line.clone());
        Some(Inside { is_joining: joining.is_some(), is_nested, ..inside })
    }
}

/// A frame's index, and that of one of its places.
type Position = (usize, usize);

fn code_of(callers: &[Caller]) -> (Vec<Position>, Vec<&Resolved>) {
    let places = callers.iter().enumerate().flat_map(|(frame, caller)| {
        caller.places.iter().enumerate().map(move |(depth, place)| ((frame, depth), place))
    });
    places.filter(|(_, place)| place.role == Role::Code).unzip()
}

impl Inside {
    fn up_to(mut callers: Vec<Caller>, (frame, depth): Position, line: Option<Line>) -> Self {
        let mut last = callers[frame].places[..=depth].to_vec();
        last[depth].line = line;
        callers.truncate(frame);
        let frames: Vec<_> = callers.iter().map(|caller| (caller.frame, caller.subject)).collect();
        let call = FxBuildHasher.hash_one((frames, last.iter().map(|place| at(&place.line)).collect::<Vec<_>>()));
        callers.push(Caller { places: last.into(), ..Caller::default() });
        Self { callers: callers.into(), call, is_joining: false, is_nested: false }
    }
}
