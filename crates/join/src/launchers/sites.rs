//! The line that launched a task, which its own code proves, and the stacks that pass through that line's function.

use super::code::{Code, Spot};
use super::sightings::Sighting;
use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{
    FileId, Frame, FunctionId, LaunchLine, ModuleKind, Nested, Numbered, Place, PoolId, Profile, StackId,
};
use scoville_runtimes::{RUNTIMES, Runtime, TaskRole};

pub type SiteId = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Site {
    function: String,
    file: FileId,
    launch: LaunchLine,
}

/// A stack up to a launching line.
#[derive(Clone, Copy)]
pub struct Inside {
    pub launch: StackId,
    /// It was on that very line, which it cannot leave before the tasks have ended.
    pub is_joining: bool,
    /// It is a task that was written in the launching function, around that line.
    pub is_nested: bool,
}

/// What a stack is to a scheduler.
#[derive(Clone, Copy, Default)]
pub struct Scheduled {
    /// Somebody launched it.
    pub is_task: bool,
    /// If its thread is blocked, that is for lack of a task that runs the program.
    pub is_idle: bool,
}

#[derive(Default)]
pub struct Sites {
    pub pool: PoolId,
    roles: FxHashMap<(FunctionId, Option<FileId>), TaskRole>,
    scheduled: FxHashMap<StackId, Scheduled>,
    sites: Numbered<Site>,
    by_stack: FxHashMap<StackId, Option<SiteId>>,
    /// Not every stack of a task shows its site, so one that does also answers for the others with its entry.
    pub by_entry: FxHashMap<u64, SiteId>,
    inside: FxHashMap<(StackId, Option<SiteId>), Option<Inside>>,
}

fn nested(profile: &Profile, spot: &Spot) -> Option<Nested> {
    profile.names.frames[spot.frame as usize].nested.iter().find(|nested| nested.depth as usize == spot.depth).copied()
}

impl Sites {
    pub fn new(tree: &mut Tree) -> Self {
        let (names, mut sites) = (&tree.profile.names, Self::default());
        let modules: Vec<String> = tree.profile.modules.iter().map(|module| module.name()).collect();
        let named = |runtime: &&'static dyn Runtime| {
            Some((*runtime, modules.iter().find_map(|module| runtime.scheduler_in(module))?))
        };
        let Some((runtime, name)) = RUNTIMES.iter().find_map(named) else {
            return sites;
        };
        for place in names.frames.iter().flat_map(|frame| &frame.places) {
            let function = &names.functions[place.function as usize];
            let file = place.file.or(function.file).map(|file| &*names.files[file as usize].path);
            let module = function.module.map_or("", |module| &modules[module as usize]);
            sites.roles.extend(
                runtime.task_role(&function.name, module, file).map(|role| ((place.function, place.file), role)),
            );
        }
        Self { pool: tree.pool(&format!("{name} pool")), ..sites }
    }

    pub fn is_empty(&self) -> bool {
        self.roles.is_empty()
    }

    fn role(&self, place: &Place) -> Option<TaskRole> {
        self.roles.get(&(place.function, place.file)).copied()
    }

    pub fn scheduled(&mut self, stack: StackId, code: &Code, tree: &Tree) -> Scheduled {
        if self.is_empty() {
            return Scheduled::default();
        }
        *self.scheduled.entry(stack).or_insert_with(|| {
            let (profile, spots) = (&tree.profile, code.spots(&tree.profile, stack));
            let functions =
                profile.frames_of(stack).filter_map(|frame| profile.names.frames[frame as usize].places.first());
            let roles: Vec<_> = functions.filter_map(|place| self.roles.get(&(place.function, place.file))).collect();
            let has = |wanted| roles.contains(&&wanted);
            let is_programs = |spot: &Spot| {
                let kind = profile.module_kind(profile.frames[spot.frame as usize]);
                spot.is_own || matches!(kind, Some(ModuleKind::Jit | ModuleKind::Anonymous))
            };
            let is_task = has(TaskRole::Start) && !has(TaskRole::BetweenTasks);
            let lacks_work = has(TaskRole::BetweenTasks) || (is_task && !spots.iter().any(is_programs));
            let is_idle = has(TaskRole::Helper) || (has(TaskRole::AwaitsWork) && lacks_work);
            Scheduled { is_task, is_idle }
        })
    }

    pub fn of(&mut self, task: &Sighting, code: &Code, tree: &Tree) -> Option<SiteId> {
        if task.on.entry == 0 {
            return None;
        }
        if let Some(&site) = self.by_entry.get(&task.on.entry) {
            return Some(site);
        }
        let site =
            self.by_stack.get(&task.stack).copied().unwrap_or_else(|| self.read(task.stack, code, &tree.profile));
        self.by_stack.insert(task.stack, site);
        self.by_entry.extend(site.map(|site| (task.on.entry, site)));
        site
    }

    /// The code of a stack, without the runtime's own.
    fn compiled(stack: StackId, code: &Code, profile: &Profile) -> Vec<Spot> {
        let mut spots = code.spots(profile, stack);
        spots.retain(|spot| {
            profile.names.functions[spot.place.function as usize].is_script
                && matches!(profile.frames[spot.frame as usize], Frame::Native { .. })
        });
        spots
    }

    fn is_around_a_loop(&self, spot: &Spot) -> bool {
        matches!(self.role(&spot.place), Some(TaskRole::AroundLoop | TaskRole::JoinsLoop))
    }

    fn read(&mut self, stack: StackId, code: &Code, profile: &Profile) -> Option<SiteId> {
        let spots = Self::compiled(stack, code, profile);
        let is_loop = self.is_around_a_loop(spots.first()?);
        let body = spots.iter().find(|spot| !self.is_around_a_loop(spot))?;
        let launch = nested(profile, body)?.launch.filter(|launch| launch.is_joined == is_loop)?;
        let function = &profile.names.functions[body.place.function as usize];
        Some(self.sites.id(Site { function: function.name.clone(), file: body.place.file.or(function.file)?, launch }))
    }

    /// In a stack that waits for the tasks of a loop, the index of the spot on that loop's line.
    fn joining(&self, spots: &[Spot], profile: &Profile) -> Option<usize> {
        let is_join =
            |spot: &Spot| self.role(&spot.place) == Some(TaskRole::JoinsLoop) && nested(profile, spot).is_none();
        spots[..spots.iter().rposition(is_join)?].iter().rposition(|spot| !self.is_around_a_loop(spot))
    }

    /// `None` unless this may be the launcher of a site's tasks. Without a site, only a line that joins tasks counts.
    pub fn inside(&mut self, seen: &Sighting, site: Option<SiteId>, code: &Code, tree: &mut Tree) -> Option<Inside> {
        let its_own = self.of(seen, code, tree);
        if its_own.is_some() && its_own == site {
            return None;
        }
        if let Some(&known) = self.inside.get(&(seen.stack, site)) {
            return known;
        }
        let spots = Self::compiled(seen.stack, code, &tree.profile);
        let inside = match site.map(|site| &self.sites.items[site as usize]) {
            Some(site) => {
                let is_alike = |own: &Site| {
                    (&own.function, own.file, own.launch.first_line)
                        == (&site.function, site.file, site.launch.first_line)
                };
                self.cut(site, &spots, its_own.is_some_and(|own| is_alike(&self.sites.items[own as usize])), tree)
            }
            None => self.joining(&spots, &tree.profile).map(|index| {
                let line =
                    spots[index].place.line.filter(|_| self.role(&spots[index].place) != Some(TaskRole::TopLevel));
                Inside { launch: spots[index].launch(line, tree), is_joining: true, is_nested: false }
            }),
        };
        *self.inside.entry((seen.stack, site)).or_insert(inside)
    }

    /// A task that the same function launched counts only where its own code is on the launching line. Otherwise,
    /// the tasks of a recursive function would hide the call that they all come from.
    fn cut(&self, site: &Site, spots: &[Spot], is_nested: bool, tree: &mut Tree) -> Option<Inside> {
        let (profile, LaunchLine { line, is_joined, first_line, last_line }) = (&tree.profile, site.launch);
        let is_in_file = |spot: &Spot| spot.place.file == Some(site.file);
        let is_on_line = |spot: &Spot| {
            is_in_file(spot) && spot.place.line == Some(line) && (!is_nested || nested(profile, spot).is_some())
        };
        // An inlined function has no line of definition, so its present line must tell it from others of its name.
        let is_function = |spot: &Spot| {
            !is_nested
                && is_in_file(spot)
                && nested(profile, spot).is_none()
                && profile.names.functions[spot.place.function as usize].name == site.function
                && spot.place.line.is_some_and(|line| (first_line..=last_line).contains(&line))
        };
        let is_top_level_loop = |&index: &usize| {
            is_joined
                && first_line == 0
                && is_in_file(&spots[index])
                && self.role(&spots[index].place) == Some(TaskRole::TopLevel)
        };
        let on_line =
            spots.iter().rposition(is_on_line).or_else(|| self.joining(spots, profile).filter(is_top_level_loop));
        let joining = on_line.filter(|_| is_joined);
        // Of several calls of the function, the outermost holds whichever launched.
        let call = match joining {
            Some(index) => spots[..=index].iter().rposition(is_function),
            None => spots.iter().position(is_function),
        };
        let launch = spots[call.or(on_line)?].launch(Some(line), tree);
        Some(Inside { launch, is_joining: joining.is_some(), is_nested })
    }
}
