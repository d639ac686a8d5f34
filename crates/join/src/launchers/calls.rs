//! The packages that a stack has called into, and those that it works in.

use super::code::{Code, Owner, PackageId, Spot};
use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{Frame, FrameId, Profile, StackId};
use std::rc::Rc;

/// A stack's call into one package.
pub struct Call {
    /// `None` where the package's frame is gone and may be any library's.
    pub package: Option<PackageId>,
    /// The first of its functions, unless the thread began in the package and so only lives in it.
    pub entry: Option<Spot>,
    /// The first of its functions that the innermost own line has called.
    pub from_own_line: Option<Spot>,
    /// Whether the user's own code leads to `entry`.
    pub has_own_caller: bool,
}

#[derive(Default)]
pub struct Calls {
    by_stack: FxHashMap<StackId, Rc<[Call]>>,
    /// By a line of the user's, the packages that whole stacks have shown it to call.
    by_line: FxHashMap<FrameId, Vec<PackageId>>,
}

/// The first of a stack's functions that not every thread passes through.
pub fn first_telling(spots: &[Spot]) -> Option<usize> {
    spots.iter().position(|spot| spot.owner != Owner::Everyone)
}

/// Whether a stack lacks its outermost frames.
pub fn lacks_root(profile: &Profile, stack: StackId) -> bool {
    profile.frames_of(stack).last().is_some_and(|root| matches!(profile.frames[root as usize], Frame::Gap(_)))
}

/// The packages in which a worker's stack is before it reaches the user's code, beginning with its pool's own.
pub fn worked_in(spots: &[Spot], root: PackageId, code: &Code) -> Vec<PackageId> {
    let (mut packages, is_script) = (vec![root], code.packages[root].is_script);
    let from_root = spots.iter().skip_while(|spot| spot.package() != Some(root));
    // A script's native callees, such as a compressor, serve anyone.
    for package in from_root.take_while(|spot| !spot.is_own || spot.package().is_some()).filter_map(Spot::package) {
        if code.packages[package].is_script == is_script && !packages.contains(&package) {
            packages.push(package);
        }
    }
    packages
}

impl Calls {
    /// Call it with every stack before any other method.
    pub fn learn(&mut self, stack: StackId, code: &mut Code, tree: &Tree) {
        if self.by_stack.contains_key(&stack) || lacks_root(&tree.profile, stack) {
            return;
        }
        let spots = code.spots(&tree.profile, stack);
        let calls = calls(stack, &spots, code, &tree.profile);
        if let Some(line) = spots.iter().rfind(|spot| spot.is_own) {
            let known = self.by_line.entry(line.frame).or_default();
            let called = calls.iter().filter(|call| call.from_own_line.is_some()).filter_map(|call| call.package);
            known.extend(called.filter(|package| !known.contains(package)).collect::<Vec<_>>());
        }
        self.by_stack.insert(stack, calls.into());
    }

    /// In the order in which the stack enters the packages. One that has lost its native callers, as in a JIT's code,
    /// is taken to be in the packages that its line is known to call.
    pub fn of(&mut self, stack: StackId, code: &mut Code, tree: &Tree) -> Rc<[Call]> {
        let find = || {
            let spots = code.spots(&tree.profile, stack);
            let mut calls = calls(stack, &spots, code, &tree.profile);
            let line =
                spots.iter().rfind(|spot| spot.is_own && spot.is_script).and_then(|line| self.by_line.get(&line.frame));
            let entry = spots.iter().rfind(|spot| spot.is_script).copied();
            for &package in line.into_iter().flatten().filter(|&&package| !code.packages[package].is_script) {
                if calls.iter().all(|call| call.package != Some(package)) {
                    calls.push(Call { package: Some(package), entry, from_own_line: None, has_own_caller: true });
                }
            }
            calls.into()
        };
        self.by_stack.entry(stack).or_insert_with(find).clone()
    }
}

/// The first of a package's functions. One that has a name and is no wrapper says more, if the stack reaches that before any other code.
fn entry_of(spots: &[Spot], package: PackageId, profile: &Profile) -> Option<Spot> {
    let run = &spots[spots.iter().position(|spot| spot.package() == Some(package))?..];
    let function = |spot: &Spot| &profile.names.functions[spot.place.function as usize];
    let is_named = |spot: &&Spot| function(spot).is_named() && !function(spot).is_wrapper;
    run.iter().take_while(|spot| spot.package() == Some(package)).find(is_named).or(run.first()).copied()
}

fn calls(stack: StackId, spots: &[Spot], code: &mut Code, profile: &Profile) -> Vec<Call> {
    let mut calls = Vec::<Call>::new();
    let first_package = spots.iter().position(|spot| spot.is_own || spot.package().is_some());
    for (index, spot) in spots.iter().enumerate() {
        let Some(package) = spot.package().filter(|&it| calls.iter().all(|call| call.package != Some(it))) else {
            continue;
        };
        let is_own = |spot: &Spot| spot.is_own && spot.package() != Some(package);
        let after_own = spots.iter().rposition(is_own).map_or(&[][..], |last| &spots[last..]);
        let is_entered = first_package != Some(index) || code.packages[package].known.is_some();
        calls.push(Call {
            package: Some(package),
            entry: entry_of(&spots[index..], package, profile).filter(|_| is_entered),
            from_own_line: entry_of(after_own, package, profile),
            has_own_caller: spots[..index].iter().any(is_own),
        });
    }
    if let Some((&last, package)) = spots.last().and_then(|last| Some((last, code.awaited_at(last.place, profile)?))) {
        let own = spots.iter().rposition(|spot| spot.is_own);
        let from_own_line = own.map(|own| spots.get(own + 1).copied().unwrap_or(last));
        calls.push(Call { package: Some(package), entry: from_own_line, from_own_line, has_own_caller: own.is_some() });
    }
    // A function that ends by calling a wait leaves no frame of its own.
    let is_system = |frame: &u32| {
        let names = &profile.names;
        names.frames[*frame as usize]
            .places
            .first()
            .is_some_and(|place| names.functions[place.function as usize].is_system)
    };
    let caller = profile.frames_of(stack).find(|frame| !is_system(frame));
    if let Some((named, &last)) = caller
        .map(|frame| &profile.names.frames[frame as usize])
        .zip(spots.iter().rfind(|spot| spot.owner != Owner::Everyone))
    {
        let package = named.tail_called.and_then(|module| code.library(module, profile));
        if (package.is_some() || named.calls_a_pointer) && calls.iter().all(|call| call.package != package) {
            let has_own_caller = spots.iter().any(|spot| spot.is_own);
            calls.push(Call { package, entry: Some(last), from_own_line: None, has_own_caller });
        }
    }
    calls
}
