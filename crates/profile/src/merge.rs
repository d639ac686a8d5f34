//! Adds one named profile to another.

use crate::*;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Moves `items` into `table`, sharing the entries that have the same key. Returns their new ids.
fn unite<T, K: Hash + Eq>(
    table: &mut Vec<T>,
    items: Vec<T>,
    key: impl Fn(&T) -> K,
    mut absorb: impl FnMut(&mut T, T),
) -> Vec<u32> {
    let mut ids: FxHashMap<K, u32> = table.iter().map(&key).zip(0..).collect();
    let place = |item: T| {
        let id = *ids.entry(key(&item)).or_insert(table.len() as u32);
        match table.get_mut(id as usize) {
            Some(known) => absorb(known, item),
            None => table.push(item),
        }
        id
    };
    items.into_iter().map(place).collect()
}

impl Profile {
    /// Adds `other`, whose times keep counting from its own start. Both must be named.
    pub fn add(&mut self, mut other: Profile) {
        // A measure that only one of the two holds would be too low.
        self.meta.has_waits &= other.meta.has_waits;
        self.meta.has_tasks_and_holders &= other.meta.has_tasks_and_holders;
        self.meta.has_heap &= other.meta.has_heap;
        self.meta.has_heap_history &= other.meta.has_heap_history;
        self.meta.has_touched &= other.meta.has_touched;
        self.meta.lacks_cpu |= other.meta.lacks_cpu;
        self.meta.lacks_times |= other.meta.lacks_times;
        let common: Vec<EventType> = self.events.iter().filter(|event| other.events.contains(event)).cloned().collect();
        self.keep_events(&common);
        other.keep_events(&common);

        let modules = unite(&mut self.modules, other.modules, Module::clone, |_, _| ());
        let scripts = unite(&mut self.scripts, other.scripts, ScriptFunction::clone, |_, _| ());
        let pools = unite(&mut self.pools, other.pools, String::clone, |_, _| ());
        self.names.add(other.names, &modules);

        let first_frame = self.frames.len() as FrameId;
        self.frames.extend(other.frames.into_iter().map(|frame| match frame {
            Frame::Native { module, address } => Frame::Native { module: modules[module as usize], address },
            Frame::Script { function, line } => Frame::Script { function: scripts[function as usize], line },
            Frame::Handover { to, link } => Frame::Handover { to: pools[to as usize], link },
            Frame::Gap(_) | Frame::Label(_) => frame,
        }));
        let shift = self.stacks.len() as StackId - 1;
        let stack = |id: StackId| if id == EMPTY_STACK { id } else { id + shift };
        let nodes = other.stacks.iter().skip(1);
        self.stacks.extend(nodes.map(|node| StackNode { parent: stack(node.parent), frame: node.frame + first_frame }));

        let first_thread = self.threads.len() as ThreadId;
        self.threads.extend(other.threads);
        let attributes = unite(&mut self.attributes, other.attributes, Attributes::clone, |_, _| ());
        let moved = |sample: Sample| Sample {
            thread: sample.thread + first_thread,
            stack: stack(sample.stack),
            attributes: attributes[sample.attributes as usize],
            ..sample
        };
        self.samples.extend(other.samples.into_iter().map(moved));
        let span_names = unite(&mut self.span_names, other.span_names, String::clone, |_, _| ());
        let moved =
            |span: Span| Span { thread: span.thread + first_thread, name: span_names[span.name as usize], ..span };
        self.spans.extend(other.spans.into_iter().map(moved));
        self.counters.extend(other.counters);
        self.findings.extend(other.findings);
        self.summary.duration_ns = self.summary.duration_ns.max(other.summary.duration_ns);
        self.summary.lost_samples = self.summary.lost_samples.saturating_add(other.summary.lost_samples);
        self.summary.ready_ns = self.summary.ready_ns.max(other.summary.ready_ns);
        self.whole &= other.whole;
    }

    /// Makes `kept` the table of events, and drops the samples of any other.
    fn keep_events(&mut self, kept: &[EventType]) {
        if self.events == kept {
            return;
        }
        let new_ids: Vec<_> = self.events.iter().map(|event| kept.iter().position(|one| one == event)).collect();
        self.samples.retain_mut(|sample| {
            let SampleType::Event(id) = &mut sample.sample_type else { return true };
            let Some(new_id) = new_ids[usize::from(*id)] else { return false };
            *id = new_id as EventId;
            true
        });
        self.events = kept.to_vec();
    }
}

impl Names {
    fn add(&mut self, mut other: Names, modules: &[ModuleId]) {
        let files = unite(
            &mut self.files,
            other.files,
            |file| file.path.clone(),
            |known, file| {
                known.lines.extend(file.lines);
                known.lines.sort_by_key(|line| line.number);
                known.lines.dedup_by_key(|line| line.number);
            },
        );
        let file = |id: Option<FileId>| id.map(|id| files[id as usize]);
        for function in &mut other.functions {
            function.module = function.module.map(|id| modules[id as usize]);
            function.file = file(function.file);
        }
        let functions = unite(&mut self.functions, other.functions, Function::clone, |_, _| ());
        for frame in &mut other.frames {
            for place in frame.by_caller.iter_mut().flat_map(|variant| &mut variant.places).chain(&mut frame.places) {
                place.function = functions[place.function as usize];
                place.file = file(place.file);
            }
        }
        for listing in &mut other.listings {
            listing.function = functions[listing.function as usize];
            listing.instructions.iter_mut().for_each(|instruction| instruction.file = file(instruction.file));
        }
        let start = |listing: &Listing| (listing.function, listing.instructions.first().map(|first| first.address));
        unite(&mut self.listings, other.listings, start, |_, _| ());
        self.frames.extend(other.frames);
        self.findings.extend(other.findings);
    }
}
