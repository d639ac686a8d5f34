//! Adds logical stacks to a named profile.

use rustc_hash::FxHashMap;
use scoville_profile::{
    Attribute, AttributesId, Company, EMPTY_STACK, Frame, FrameId, Function, FunctionId, Label, Link, MAX_STACK_DEPTH,
    NO_ATTRIBUTES, NamedFrame, PATH, Place, PoolId, Profile, StackId, StackNode, ThreadId, WaitReason, held, limits,
};

pub struct Tree {
    pub profile: Profile,
    /// By thread, the main thread of its process.
    processes: Vec<ThreadId>,
    /// The stacks below this are the recorded ones.
    physical: StackId,
    /// Only the nodes that were added. One of them may repeat a recorded one.
    nodes: FxHashMap<StackNode, StackId>,
    markers: FxHashMap<Frame, FrameId>,
    variants: FxHashMap<(Frame, Vec<Place>), FrameId>,
    concatenated: FxHashMap<(StackId, StackId), StackId>,
    attributes: FxHashMap<(Option<WaitReason>, AttributesId, Option<Company>), AttributesId>,
}

fn index_of<T: PartialEq>(table: &mut Vec<T>, entry: T) -> u32 {
    let known = table.iter().position(|known| *known == entry);
    known.unwrap_or_else(|| {
        table.push(entry);
        table.len() - 1
    }) as u32
}

impl Tree {
    pub fn new(profile: Profile) -> Self {
        let (nodes, markers, variants, concatenated, attributes) = Default::default();
        let (processes, physical) = (held::processes(&profile), profile.stacks.len() as StackId);
        Self { profile, processes, physical, nodes, markers, variants, concatenated, attributes }
    }

    pub fn is_physical(&self, stack: StackId) -> bool {
        stack < self.physical
    }

    pub fn process_of(&self, thread: ThreadId) -> ThreadId {
        self.processes[thread as usize]
    }

    pub fn parent(&self, stack: StackId) -> StackId {
        self.profile.stacks[stack as usize].parent
    }

    /// The longest stack that both begin with.
    pub fn common(&self, mut a: StackId, mut b: StackId) -> StackId {
        // A parent has a lower number than its children.
        while a != b {
            let later = if a > b { &mut a } else { &mut b };
            *later = self.parent(*later);
        }
        a
    }

    /// The frames of a stack that follow one of its prefixes, outermost first.
    pub fn frames_after(&self, prefix: StackId, stack: StackId) -> Vec<FrameId> {
        let nodes = std::iter::successors(Some(stack), |&node| Some(self.parent(node)));
        let after = nodes.take_while(|&node| node > prefix);
        let mut frames: Vec<_> = after.map(|node| self.profile.stacks[node as usize].frame).collect();
        frames.reverse();
        frames
    }

    pub fn child(&mut self, parent: StackId, frame: FrameId) -> StackId {
        let (node, stacks) = (StackNode { parent, frame }, &mut self.profile.stacks);
        *self.nodes.entry(node).or_insert_with(|| {
            stacks.push(node);
            stacks.len() as StackId - 1
        })
    }

    pub fn extend(&mut self, stack: StackId, frames: &[FrameId]) -> StackId {
        frames.iter().fold(stack, |parent, &frame| self.child(parent, frame))
    }

    /// The frames of `inner` after those of `outer`. Past a limit of the format, it is `inner` alone.
    pub fn concatenate(&mut self, outer: StackId, inner: StackId) -> StackId {
        if outer == EMPTY_STACK {
            return inner;
        }
        if let Some(&known) = self.concatenated.get(&(outer, inner)) {
            return known;
        }
        let frames = self.frames_after(EMPTY_STACK, inner);
        let fits = self.profile.frames_of(outer).count() + frames.len() < MAX_STACK_DEPTH
            && self.profile.stacks.len() < limits::STACKS.most / 2;
        let stack = if fits { self.extend(outer, &frames) } else { inner };
        self.concatenated.insert((outer, inner), stack);
        stack
    }

    /// A frame like this one, with other places.
    pub fn variant(&mut self, of: FrameId, places: Vec<Place>) -> FrameId {
        if self.profile.names.frames[of as usize].places == places {
            return of;
        }
        self.frame(self.profile.frames[of as usize], places)
    }

    fn frame(&mut self, frame: Frame, places: Vec<Place>) -> FrameId {
        let profile = &mut self.profile;
        *self.variants.entry((frame, places)).or_insert_with_key(|(_, places)| {
            profile.frames.push(frame);
            profile.names.frames.push(NamedFrame { places: places.clone(), ..NamedFrame::default() });
            profile.frames.len() as FrameId - 1
        })
    }

    fn marker(&mut self, parent: StackId, frame: Frame, name: impl FnOnce(&Profile) -> String) -> StackId {
        let id = self.markers.get(&frame).copied().unwrap_or_else(|| {
            let function = Function { name: name(&self.profile), ..Function::default() };
            let function: FunctionId = index_of(&mut self.profile.names.functions, function);
            let id = self.frame(frame, vec![Place { function, ..Place::default() }]);
            *self.markers.entry(frame).or_insert(id)
        });
        self.child(parent, id)
    }

    pub fn label(&mut self, parent: StackId, label: Label) -> StackId {
        self.marker(parent, Frame::Label(label), |_| label.name().to_owned())
    }

    pub fn pool(&mut self, name: &str) -> PoolId {
        index_of(&mut self.profile.pools, name.to_owned())
    }

    pub fn hand_over(&mut self, launch: StackId, to: PoolId, link: Link) -> StackId {
        self.marker(launch, Frame::Handover { to, link }, |profile| link.name(&profile.pools[to as usize]))
    }

    pub fn attributes(&mut self, reason: Option<WaitReason>) -> AttributesId {
        self.attributes_of_path(reason, NO_ATTRIBUTES, None)
    }

    /// `target` has those that say what a wait is for.
    pub fn attributes_of_path(
        &mut self,
        reason: Option<WaitReason>,
        target: AttributesId,
        company: Option<Company>,
    ) -> AttributesId {
        if reason.is_none() && company.is_none() {
            return target;
        }
        let table = &mut self.profile.attributes;
        *self.attributes.entry((reason, target, company)).or_insert_with(|| {
            let mut all = reason.map(WaitReason::attributes).unwrap_or_default();
            all.entries.extend(table[target as usize].entries.clone());
            all.entries
                .extend(company.map(|company| Attribute { key: PATH.to_owned(), value: company.name().to_owned() }));
            index_of(table, all)
        })
    }

    /// The stack up to its last frame that says why it waits.
    pub fn without_system_frames(&self, stack: StackId) -> StackId {
        let names = &self.profile.names;
        let is_system = |&node: &StackId| {
            let places = &names.frames[self.profile.stacks[node as usize].frame as usize].places;
            places.first().is_some_and(|place| names.functions[place.function as usize].is_system)
        };
        let nodes = std::iter::successors(Some(stack), |&node| Some(self.parent(node)));
        nodes.take_while(|&node| node != EMPTY_STACK).find(|node| !is_system(node)).unwrap_or(stack)
    }
}
