//! Whose code a stack passes through: the user's, a package's, or code that every thread passes through.

use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{
    EMPTY_STACK, Frame, FrameId, Function, Gap, Label, ModuleId, ModuleKind, Place, PoolId, Profile, Role, StackId,
    text,
};
use scoville_runtimes::pools::{self, KnownPool};
use scoville_runtimes::{Membership, RUNTIMES};

pub type PackageId = usize;

/// A shared library, or an installed package of some language.
pub struct Package {
    name: String,
    pool: Option<PoolId>,
    pub is_script: bool,
    pub known: Option<&'static KnownPool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// It proves nothing, as the C library does.
    Everyone,
    /// An executable's or a JIT's code, or the user's script.
    Program,
    Package(PackageId),
}

/// One function of a stack that is no runtime's plumbing, unless that plumbing is a pool.
#[derive(Clone, Copy)]
pub struct Spot {
    /// The stack up to and with its frame.
    pub node: StackId,
    pub frame: FrameId,
    /// Its index among the frame's places.
    pub depth: usize,
    pub place: Place,
    pub owner: Owner,
    pub is_own: bool,
    pub is_script: bool,
}

#[derive(Default)]
pub struct Code {
    pub packages: Vec<Package>,
    by_name: FxHashMap<(Option<ModuleId>, String), PackageId>,
    /// By function.
    owners: Vec<Owner>,
    /// By recorded stack: whether it spins, and whether it says too little to show where its thread is.
    traits: Vec<(bool, bool)>,
    own_spots: FxHashMap<StackId, Option<Spot>>,
}

impl Code {
    pub fn new(profile: &Profile) -> Self {
        let mut code = Self::default();
        code.owners = profile.names.functions.iter().map(|function| code.owner(function, profile)).collect();
        code.traits.push((false, true));
        for node in &profile.stacks[1..] {
            let frame = profile.frames[node.frame as usize];
            let is_vague = matches!(
                frame,
                Frame::Gap(Gap::ScriptNotRead | Gap::FaultNotSampled)
                    | Frame::Label(Label::Profiler | Label::Unsampled)
            );
            let (spins, was_vague) =
                if node.parent == EMPTY_STACK { (false, false) } else { code.traits[node.parent as usize] };
            code.traits.push((spins || frame == Frame::Label(Label::Spinning), was_vague || is_vague));
        }
        code
    }

    pub fn is_spinning(&self, stack: StackId) -> bool {
        self.traits.get(stack as usize).is_some_and(|&(spins, _)| spins)
    }

    pub fn is_telling(&self, stack: StackId) -> bool {
        self.traits.get(stack as usize).is_some_and(|&(_, is_vague)| !is_vague)
    }

    fn owner(&mut self, function: &Function, profile: &Profile) -> Owner {
        let kind = function.module.map(|module| profile.modules[module as usize].kind());
        if function.is_system || matches!(kind, Some(ModuleKind::Kernel | ModuleKind::Vdso)) {
            return Owner::Everyone;
        }
        if let Some(package) = function.module.and_then(|module| self.library(module, profile)) {
            return Owner::Package(package);
        }
        let file = function.file.map(|file| &profile.names.files[file as usize]);
        if file.is_some_and(|file| file.own) {
            return Owner::Program;
        }
        let path = file.map(|file| &*file.path);
        match RUNTIMES.iter().find_map(|runtime| runtime.membership(&function.name, &function.language, path)) {
            Some(Membership::Package(name)) => {
                let known = pools::known(name).filter(|_| kind.is_some());
                Owner::Package(self.package(None, name, kind.is_none(), known))
            }
            None if kind.is_some() => Owner::Program,
            _ => Owner::Everyone,
        }
    }

    /// `None` for an executable, and for a JIT's code.
    pub fn library(&mut self, id: ModuleId, profile: &Profile) -> Option<PackageId> {
        let module = &profile.modules[id as usize];
        let name = (module.kind() == ModuleKind::File).then(|| module.name())?;
        let path = text::from_bytes(&module.path);
        Some(self.package(Some(id), pools::short_name(&path)?, false, pools::known(&name)))
    }

    /// The package whose pool a coroutine's line awaits, by its text.
    pub fn awaited_at(&mut self, place: Place, profile: &Profile) -> Option<PackageId> {
        let is_coroutine = profile.names.functions[place.function as usize].is_coroutine;
        let text = profile.names.files[place.file.filter(|_| is_coroutine)? as usize].text_of(place.line?)?;
        let name = RUNTIMES.iter().find_map(|runtime| runtime.awaited_package(text))?;
        Some(self.package(None, name, true, None))
    }

    fn package(
        &mut self,
        id: Option<ModuleId>,
        name: &str,
        is_script: bool,
        known: Option<&'static KnownPool>,
    ) -> PackageId {
        *self.by_name.entry((id, name.to_owned())).or_insert_with(|| {
            let name = format!("{} pool", known.map_or(name, |known| known.name));
            self.packages.push(Package { name, pool: None, is_script, known });
            self.packages.len() - 1
        })
    }

    pub fn pool(&mut self, package: PackageId, tree: &mut Tree) -> PoolId {
        let Package { name, pool, .. } = &mut self.packages[package];
        *pool.get_or_insert_with(|| tree.pool(name))
    }

    /// The innermost of the user's.
    pub fn own_spot(&mut self, stack: StackId, profile: &Profile) -> Option<Spot> {
        let known = self.own_spots.get(&stack).copied();
        known.unwrap_or_else(|| {
            let spot = self.spots(profile, stack).into_iter().rfind(|spot| spot.is_own);
            *self.own_spots.entry(stack).or_insert(spot)
        })
    }

    /// Outermost first.
    pub fn spots(&self, profile: &Profile, mut node: StackId) -> Vec<Spot> {
        let (mut spots, names) = (Vec::new(), &profile.names);
        while node != EMPTY_STACK {
            let (frame, kind) = profile.leaf_of(node);
            let is_script = matches!(kind, Frame::Script { .. });
            for (depth, &place) in names.frames[frame as usize].places.iter().enumerate().rev() {
                let owner = self.owners.get(place.function as usize).copied().unwrap_or(Owner::Everyone);
                let is_a_pool = matches!(owner, Owner::Package(package) if self.packages[package].known.is_some());
                if (place.role() == Role::Code || is_a_pool) && (is_script || matches!(kind, Frame::Native { .. })) {
                    let is_own = names.functions[place.function as usize].own
                        || place.file.is_some_and(|file| names.files[file as usize].own);
                    let is_own = is_own && owner != Owner::Everyone;
                    spots.push(Spot { node, frame, depth, place, owner, is_own, is_script });
                }
            }
            node = profile.stacks[node as usize].parent;
        }
        spots.reverse();
        spots
    }
}

impl Spot {
    pub fn package(&self) -> Option<PackageId> {
        match self.owner {
            Owner::Package(package) => Some(package),
            _ => None,
        }
    }

    /// The stack that ends with it, on this line.
    pub fn launch(&self, line: Option<u32>, tree: &mut Tree) -> StackId {
        let mut places = tree.profile.names.frames[self.frame as usize].places[..=self.depth].to_vec();
        places[self.depth].line = line;
        match tree.variant(self.frame, places) {
            frame if frame == self.frame => self.node,
            frame => tree.child(tree.parent(self.node), frame),
        }
    }
}
