//! Follows one process's JIT. Code gets a module only once a sample meets it.

use crate::modules::Modules;
use crate::moment::Moment;
use scoville_binary::Image;
use scoville_events::{Arch, Backing, Content, Host, JitRegistry, Mapping, is_jit_dump, read_bytes};
use scoville_profile::{Builder, Finding, Frame, ModuleId, ModuleKind, Profile};
use scoville_symbolize::{LateSymbol, line_at};
use scoville_unwind::jit::{self, Changes, Description, Table};
use scoville_unwind::{AddressSpace, Code, Unwound};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

const LOOK_FOR_MAP_EVERY_NS: u64 = 50_000_000;
/// How much of a function is read to learn how it sets up its frame and where it returns.
const LONGEST_FUNCTION: u64 = 256 << 10;

/// A file that its writer is still adding to.
struct Growing {
    file: Arc<File>,
    pending: Vec<u8>,
}

impl Growing {
    fn new(file: Arc<File>) -> Self {
        Self { file, pending: Vec::new() }
    }

    fn more(&mut self) -> &mut Vec<u8> {
        const MOST_PENDING: u64 = 512 << 20;
        let room = MOST_PENDING.saturating_sub(self.pending.len() as u64);
        if let Err(error) = (&*self.file).take(room).read_to_end(&mut self.pending) {
            log::info!("cannot read a JIT's list of its code: {error}");
        }
        &mut self.pending
    }
}

#[derive(Default)]
pub struct Jit {
    /// A live thread, through which memory is read.
    tid: u32,
    gdb: Vec<jit::gdb::Reader>,
    dump: Option<(Growing, jit::dump::Reader)>,
    map: Option<Growing>,
    /// Asked about code that nothing else describes.
    registry: Option<JitRegistry>,
    has_registry_answered: bool,
    next_look_for_map_ns: u64,
    /// Whether its code has run with no map. A process can outlive the map that it writes at its exit.
    has_lacked_map: bool,
    table: Table,
    read_ns: u64,
    /// The addresses that had no description when a sample met them, by their module.
    nameless: BTreeSet<(ModuleId, u64)>,
    /// The module of each object that a sample has met, by where its code lies.
    objects: Vec<(Arc<Image>, Rc<Code>)>,
}

fn damaged() -> Finding {
    Finding::new(
        "damaged-jit-info",
        "Some of a JIT's records were damaged or half written. Their code is shown as [unnamed JIT code].",
    )
}

fn late_map() -> Finding {
    let message = "A JIT listed its code only after it had run. Code that it had thrown away by then has no name, or \
                   has that of the code which took its place.";
    Finding::new("late-jit-map", message)
}

/// A JIT announces its dump by mapping it.
pub fn dump_in(mapping: &Mapping) -> Option<Arc<File>> {
    match &mapping.backing {
        Backing::File { path, content: Content::Open(file), .. } if is_jit_dump(path) => Some(file.clone()),
        _ => None,
    }
}

/// The addresses in a stack that lie in memory with no file and no description.
pub fn nameless_addresses(unwound: &Unwound, profile: &Profile) -> Vec<u64> {
    let frames = unwound.frames.iter().enumerate();
    let nameless = frames.filter(|(_, native)| profile.module_kind(native.frame) == Some(ModuleKind::Anonymous));
    nameless.map(|(depth, native)| native.pc.wrapping_sub(u64::from(depth > 0))).collect()
}

fn is_named(space: &AddressSpace, address: u64, profile: &Profile) -> bool {
    space.at(address).is_some_and(|placed| profile.modules[placed.code.module() as usize].kind() == ModuleKind::Jit)
}

impl Jit {
    pub fn follow_dump(&mut self, tid: u32, file: Arc<File>, host: &dyn Host, builder: &mut Builder) {
        self.tid = tid;
        self.dump.get_or_insert_with(|| (Growing::new(file), jit::dump::Reader::default()));
        self.read(host, builder);
    }

    pub fn follow_descriptor(&mut self, tid: u32, address: u64) {
        self.tid = tid;
        if self.gdb.iter().all(|reader| reader.descriptor() != address) {
            self.gdb.push(jit::gdb::Reader::new(address));
        }
    }

    pub fn follow_registry(&mut self, registry: JitRegistry, bias: u64) {
        self.registry = Some(JitRegistry { address: registry.address.wrapping_add(bias), ..registry });
    }

    pub fn look_for_perf_map(&mut self, at: Moment, host: &dyn Host, builder: &mut Builder) {
        self.tid = at.tid;
        if self.map.is_none() && at.time_ns >= self.next_look_for_map_ns {
            self.next_look_for_map_ns = at.time_ns.saturating_add(LOOK_FOR_MAP_EVERY_NS);
            self.map = host.perf_map(at.pid, at.tid).map(|file| Growing::new(file.into()));
            self.has_lacked_map |= self.map.is_none();
            self.read(host, builder);
        }
    }

    pub fn read(&mut self, host: &dyn Host, builder: &mut Builder) {
        let (began_ns, mut changes) = (host.now_ns(), Changes::default());
        for reader in &mut self.gdb {
            if let Err(error) = reader.read(&*host.memory(self.tid), &mut changes) {
                log::trace!("cannot read a JIT's descriptor: {error}");
            }
        }
        // A runtime may write to several. Each says less than the one before.
        if !self.gdb.iter().any(jit::gdb::Reader::has_entries) {
            match (&mut self.dump, &mut self.map) {
                (Some((file, reader)), _) => reader.read(file.more(), &mut changes),
                (None, Some(file)) => jit::perf_map::read(file.more(), &mut changes),
                (None, None) => {}
            }
        }
        self.table.learn(changes.list, self.read_ns..host.now_ns());
        self.read_ns = began_ns;
        if changes.damaged > 0 {
            builder.add_finding(damaged());
        }
    }

    pub fn note_nameless(&mut self, unwound: &Unwound, profile: &Profile) {
        for native in unwound.frames.iter().filter(|native| !native.is_bytecode) {
            if let Frame::Native { module, address } = native.frame
                && profile.modules[module as usize].kind() == ModuleKind::Anonymous
            {
                self.nameless.insert((module, address));
            }
        }
    }

    /// Whether samples have met its code, and it has described none.
    pub fn is_silent(&self) -> bool {
        !self.nameless.is_empty() && self.table.is_empty() && !self.has_registry_answered
    }

    /// Names what was described only after its samples, by a map that is written at the exit or from a buffer.
    pub fn close(&mut self, pid: u32, modules: &mut Modules, host: &dyn Host, builder: &mut Builder) {
        let is_map_late = self.has_lacked_map && self.dump.is_none() && !self.nameless.is_empty();
        if is_map_late && self.map.is_none() {
            self.map = host.perf_map(pid, self.tid).map(|file| Growing::new(file.into()));
        }
        self.read(host, builder);
        if self.name_late(modules) && is_map_late {
            builder.add_finding(late_map());
        }
        if self.dump.iter().map(|(file, _)| file).chain(&self.map).any(|file| !file.pending.is_empty()) {
            builder.add_finding(damaged());
        }
    }

    pub fn end_window(&mut self, modules: &mut Modules, host: &dyn Host, builder: &mut Builder) {
        self.read(host, builder);
        self.name_late(modules);
        self.nameless.clear();
    }

    /// Returns whether any address got a name.
    fn name_late(&self, modules: &mut Modules) -> bool {
        let mut has_named = false;
        for &(module, address) in &self.nameless {
            if let Some((start, symbol)) = self.table.only_symbol_at(address) {
                let late =
                    LateSymbol { name: symbol.name.clone(), line: line_at(&symbol.lines, address - start).cloned() };
                modules.inputs.late_symbols.insert((module, address), late);
                has_named = true;
            }
        }
        has_named
    }

    pub fn codes(&self) -> impl Iterator<Item = &Rc<Code>> {
        self.objects.iter().map(|(_, code)| code)
    }

    /// Takes the code that was gone by now out of the address space.
    pub fn forget_old_code(&mut self, at: Moment, space: &mut AddressSpace, anonymous: &Rc<Code>, profile: &Profile) {
        for range in self.table.advance(at.clock_ns) {
            if is_named(space, range.start, profile) {
                space.map(range, 0, anonymous.clone());
            }
        }
    }

    /// Puts the code at these addresses in the address space, if the JIT has described it. Returns whether it did.
    pub fn place(
        &mut self,
        arch: Arch,
        addresses: &[u64],
        space: &mut AddressSpace,
        modules: &mut Modules,
        host: &dyn Host,
        builder: &mut Builder,
    ) -> bool {
        let mut has_placed = false;
        for &address in addresses {
            if is_named(space, address, builder.profile()) {
                continue;
            }
            let described = self.table.at(address).map(|(range, description)| (range, description.clone()));
            let Some((range, description)) = described.or_else(|| self.ask_registry(address, host)) else { continue };
            let (code, bias) = match description {
                Description::Object(image) => (self.object(image, modules, builder), 0),
                Description::Symbol(symbol) => {
                    let length = (range.end - range.start).min(LONGEST_FUNCTION) as usize;
                    // Without its code, the function keeps its name and its callers are unknown.
                    let bytes = read_bytes(&*host.memory(self.tid), range.start, length).unwrap_or_default();
                    (Rc::new(Code::jit_function(modules.jit_symbol(&symbol, builder), arch, bytes)), range.start)
                }
            };
            space.map(range, bias, code);
            has_placed = true;
        }
        has_placed
    }

    fn ask_registry(&mut self, address: u64, host: &dyn Host) -> Option<(Range<u64>, Description)> {
        let (registry, memory) = (self.registry?, host.memory(self.tid));
        let kept = (registry.find)(&*memory, registry.address, address)?;
        let (range, image) = (kept.code.clone(), Image::from_kept_object(kept, &*memory)?);
        self.has_registry_answered = true;
        Some((range, Description::Object(Arc::new(image))))
    }

    fn object(&mut self, image: Arc<Image>, modules: &mut Modules, builder: &mut Builder) -> Rc<Code> {
        if let Some((_, code)) = self.objects.iter().find(|(known, _)| Arc::ptr_eq(known, &image)) {
            return code.clone();
        }
        let code = modules.jit_object(image.clone(), builder);
        // An object with one range is placed only once.
        if image.code_ranges().count() > 1 {
            self.objects.push((image, code.clone()));
        }
        code
    }
}
