//! Follows each process's JIT. Code gets a module only once a sample meets it.

use crate::tracker::Tracker;
use scoville_binary::Image;
use scoville_capture::{Backing, Content, Mapping, ProcessMemory};
use scoville_machine::Memory;
use scoville_profile::{Finding, Module, ModuleKind};
use scoville_stack::jit::{self, Description, News, Table};
use scoville_stack::{Code, Walk};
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
        let _ =
            (&*self.file).take(MOST_PENDING.saturating_sub(self.pending.len() as u64)).read_to_end(&mut self.pending);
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
    next_look_for_map_ns: u64,
    table: Table,
    read_ns: u64,
    /// The module of each object that a sample has met, by where its code lies.
    objects: Vec<(Arc<Image>, Rc<Code>)>,
}

impl Jit {
    /// Returns how many entries were damaged.
    fn read(&mut self) -> usize {
        let (began_ns, mut news) = (scoville_capture::now_ns(), News::default());
        for reader in &mut self.gdb {
            reader.read(&ProcessMemory(self.tid), &mut news);
        }
        // A runtime may write to several; each says less than the one before.
        if !self.gdb.iter().any(jit::gdb::Reader::has_entries) {
            match (&mut self.dump, &mut self.map) {
                (Some((file, reader)), _) => reader.read(file.more(), &mut news),
                (None, Some(file)) => jit::perf_map::read(file.more(), &mut news),
                (None, None) => {}
            }
        }
        self.table.learn(news.changes, self.read_ns..scoville_capture::now_ns());
        self.read_ns = began_ns;
        news.damaged
    }

    fn is_half_written(&self) -> bool {
        self.dump.iter().map(|(file, _)| file).chain(&self.map).any(|file| !file.pending.is_empty())
    }
}

fn damaged() -> Finding {
    Finding::new(
        "damaged-jit-info",
        "Some of a JIT's records were damaged or half written. Their code is shown as [unnamed JIT code].",
    )
}

impl Tracker {
    /// A JIT announces its dump by mapping it. False for any other mapping.
    pub fn follow_jit_dump(&mut self, pid: u32, tid: u32, mapping: &Mapping) -> bool {
        let Backing::File { path, content: Content::Open(file), .. } = &mapping.backing else { return false };
        let is_dump = scoville_capture::is_jit_dump(path);
        if is_dump {
            let jit = self.jits.entry(pid).or_default();
            jit.tid = tid;
            jit.dump.get_or_insert_with(|| (Growing::new(file.clone()), Default::default()));
            self.read_jit(pid);
        }
        is_dump
    }

    pub fn look_for_jit(
        &mut self,
        pid: u32,
        tid: u32,
        code: &Code,
        mapped: Range<u64>,
        bias: u64,
        notice: &mut impl FnMut(&str),
    ) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(image) = code.image() else { return };
        let traits = *self.switches.traits_of(code.module, image);
        process.space.trusts_frame_pointers |= traits.keeps_frame_pointers;
        self.switches.announce(pid, traits, notice);
        if let Some(descriptor) = traits
            .gdb_descriptor
            .filter(|_| mapped.contains(&bias.wrapping_add(image.code_ranges().next().map_or(0, |range| range.start))))
        {
            let jit = self.jits.entry(pid).or_default();
            jit.tid = tid;
            jit.gdb.push(jit::gdb::Reader::new(descriptor.wrapping_add(bias)));
        }
    }

    /// Reads what every JIT has made, before its process can end.
    pub fn poll_jits(&mut self) {
        for pid in self.jits.keys().copied().collect::<Vec<_>>() {
            self.read_jit(pid);
        }
    }

    fn read_jit(&mut self, pid: u32) {
        if self.jits.get_mut(&pid).is_some_and(|jit| jit.read() > 0) {
            self.writer.add_finding(damaged());
        }
    }

    pub fn end_jit(&mut self, pid: u32) {
        self.read_jit(pid);
        if self.jits.remove(&pid).is_some_and(|jit| jit.is_half_written()) {
            self.writer.add_finding(damaged());
        }
    }

    /// Forgets the code that was gone by this time.
    pub fn advance_jit(&mut self, pid: u32, time_ns: u64) {
        let Some((jit, process)) = self.jits.get_mut(&pid).zip(self.processes.get_mut(&pid)) else { return };
        for range in jit.table.advance(time_ns + self.start_ns) {
            let modules = &self.writer.profile().modules;
            if process
                .space
                .at(range.start)
                .is_some_and(|placed| modules[placed.code.module as usize].kind() == ModuleKind::Jit)
            {
                process.space.map(range, 0, self.modules.anonymous(&mut self.writer));
            }
        }
    }

    /// Names the first of a walk's frames that a JIT has described. If so, the walk must be made again.
    pub fn place_jit_code(&mut self, time_ns: u64, pid: u32, tid: u32, walk: &Walk) -> bool {
        let is_nameless = |frame| self.writer.profile().module_kind(frame) == Some(ModuleKind::Anonymous);
        let nameless = walk.frames.iter().enumerate().filter(|(_, native)| is_nameless(native.frame));
        let addresses: Vec<u64> =
            nameless.map(|(depth, native)| native.pc.wrapping_sub(u64::from(depth > 0))).collect();
        if addresses.is_empty() {
            return false;
        }
        let jit = self.jits.entry(pid).or_default();
        jit.tid = tid;
        if jit.map.is_none() && time_ns >= jit.next_look_for_map_ns {
            jit.next_look_for_map_ns = time_ns + LOOK_FOR_MAP_EVERY_NS;
            jit.map = scoville_capture::perf_map(pid, tid).map(|file| Growing::new(file.into()));
            self.read_jit(pid);
            self.advance_jit(pid, time_ns);
        }
        let Some((jit, process)) = self.jits.get_mut(&pid).zip(self.processes.get_mut(&pid)) else { return false };
        let mut is_placed = false;
        for address in addresses {
            let is_known = process.space.at(address).is_some_and(|placed| {
                self.writer.profile().modules[placed.code.module as usize].kind() == ModuleKind::Jit
            });
            let Some((range, description)) = jit.table.at(address).filter(|_| !is_known) else { continue };
            let (code, bias) = match description {
                Description::Object(image) => match jit.objects.iter().find(|(known, _)| Arc::ptr_eq(known, image)) {
                    Some((_, code)) => (code.clone(), 0),
                    None => {
                        let code = self.modules.jit_object(image.clone(), &mut self.writer);
                        jit.objects.extend((image.code_ranges().count() > 1).then(|| (image.clone(), code.clone())));
                        (code, 0)
                    }
                },
                Description::Symbol(symbol) => {
                    let module = self.writer.add_module(Module {
                        path: symbol.name.clone(),
                        kind: ModuleKind::Jit as i32,
                        ..Module::default()
                    });
                    self.modules.materials.jit_lines.insert(module, symbol.lines.clone());
                    let bytes = ProcessMemory(tid)
                        .bytes_at(range.start, (range.end - range.start).min(LONGEST_FUNCTION) as usize);
                    (Rc::new(Code::jit_function(module, bytes.unwrap_or_default())), range.start)
                }
            };
            process.space.map(range, bias, code);
            is_placed = true;
        }
        is_placed
    }
}
