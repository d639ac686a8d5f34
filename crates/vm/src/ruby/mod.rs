//! CRuby 2.7 and 3.1 to 4.0: from a thread to its `rb_execution_context_t`, and from there to its frames.
//! It needs no symbol that a stripped build lacks.

mod code;
mod frames;
mod inspector;
mod layout;
mod mutex;
mod objects;
mod route;
mod search;
mod thread_layout;

pub use inspector::Inspector;
pub use layout::{Layout, succ_index};
pub use thread_layout::ThreadLayout;

use crate::error::if_valid;
use crate::{Code, FrameKind, Frames, Memory, RawFrame, Span, Split, Thread, VmState, WalkError};
use objects::Objects;

/// The way to the flag that `rb_during_gc` returns, as read from that function's code.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DuringGc {
    /// A global variable.
    pub start: u64,
    /// The offset of each pointer that is followed from there.
    pub pointers: [Option<u64>; 4],
    /// The flag's byte in the structure that the last pointer leads to, and its bit.
    pub offset: u64,
    pub bit: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Walker {
    layout: Layout,
    /// libruby's `.data`.
    data: Span,
    during_gc: Option<DuringGc>,
    /// Where each thread keeps its context, from its thread pointer. `attach` finds this and the rest.
    context_slot: Option<i64>,
    vm: u64,
    symbols: u64,
    symbol_searches_left: u8,
    /// The byte that holds the flag stays where it is for the life of the VM.
    during_gc_byte: Option<u64>,
}

impl Walker {
    /// Addresses are those of the process.
    pub fn new(layout: Layout, data: Span, during_gc: Option<DuringGc>) -> Self {
        Self {
            layout,
            data,
            during_gc,
            context_slot: None,
            vm: 0,
            symbols: 0,
            symbol_searches_left: 3,
            during_gc_byte: None,
        }
    }

    fn objects<'a>(&'a self, memory: &'a dyn Memory) -> Objects<'a> {
        Objects { layout: &self.layout, memory, symbols: self.symbols, vm: self.vm }
    }

    fn context(&self, thread: &Thread, memory: &dyn Memory) -> Result<u64, WalkError> {
        let slot = self.context_slot.ok_or(WalkError::Mismatch("ruby_current_ec"))?;
        search::context_in(slot, &self.layout, thread, memory)
    }

    pub fn attach(&mut self, thread: &Thread, memory: &dyn Memory) -> Result<(), WalkError> {
        if self.context_slot.is_none() {
            self.context_slot = Some(search::context_slot(&self.layout, thread, memory)?);
        }
        if let (Some(path), None) = (self.during_gc, self.during_gc_byte) {
            self.during_gc_byte = if_valid(path.follow(memory))?;
        }
        if self.symbols != 0 || self.symbol_searches_left == 0 {
            return Ok(());
        }
        let context = self.context(thread, memory)?;
        if context == 0 {
            return Ok(());
        }
        // A VM that has only its dummy frame may not have made its symbol table yet.
        let frames = frames::control_frames(memory, context)?;
        if frames.end - frames.start > self.layout.control_frame_size {
            self.symbol_searches_left -= 1;
            self.vm = memory.field(memory.field(context, self.layout.ec_thread_ptr)?, layout::thread::VM)?;
            self.symbols = search::symbol_table(&self.objects(memory), self.data)?.unwrap_or(0);
        }
        Ok(())
    }

    pub fn walk(&self, thread: &mut Thread, memory: &dyn Memory, frames: &mut Frames) -> Result<VmState, WalkError> {
        self.walk_context(self.context(thread, memory)?, Split::none(memory), frames)
    }

    pub fn route(&self) -> crate::route::Route {
        self.context_slot.map(|slot| route::of(&self.layout, slot, self.during_gc_byte)).unwrap_or_default()
    }

    pub fn walk_context(&self, context: u64, memory: Split, frames: &mut Frames) -> Result<VmState, WalkError> {
        if context == 0 {
            return Ok(VmState::default());
        }
        frames::walk(&self.objects(memory.lasting), memory.moving, context, frames)?;
        let Some((path, byte)) = self.during_gc.zip(self.during_gc_byte) else { return Ok(VmState::default()) };
        let flags = if_valid(memory.moving.u8_at(byte))?.unwrap_or(0);
        Ok(VmState { is_collecting: flags >> path.bit & 1 == 1 })
    }

    pub fn describe(&self, frame: &RawFrame, memory: &dyn Memory) -> Result<Code<Span>, WalkError> {
        match frame.kind {
            FrameKind::Builtin => code::describe_cfunc(&self.objects(memory), frame.code, frame.owner),
            _ => code::describe_iseq(&self.objects(memory), frame.code, frame.owner),
        }
    }
}

impl DuringGc {
    /// The address of the flag's byte. It fails until the VM has made its object space.
    fn follow(self, memory: &dyn Memory) -> Result<u64, WalkError> {
        let mut address = self.start;
        for offset in self.pointers.into_iter().flatten() {
            address = memory.field(address, offset)?;
            if address == 0 {
                return Err(WalkError::Mismatch("rb_objspace_t"));
            }
        }
        Ok(address.wrapping_add(self.offset))
    }
}
