//! Who holds a Ractor's GVL or a `Mutex`, who waits for the GVL, and what a thread is called.

use super::thread_layout::{BUILTIN_JMP_BUF, JMP_BUF, Name, THREAD_NT, THREAD_RACTOR, ThreadId, ThreadLayout};
use super::{Walker, mutex};
use crate::error::if_valid;
use crate::memory::Head;
use crate::{Lock, Memory, Owner, Span, Text, Thread, WalkError};

/// In every version, this much of an `rb_thread_t` holds all that we read of it but its name and its mutexes.
const THREAD_HEAD: usize = 272;
/// From a GVL's holder to the head of its queue.
const GVL_HEAD: usize = 72;
/// A `pthread_t` is the thread pointer on x86-64. On arm64 it lies below, by less than this.
const LARGEST_PTHREAD: u64 = 4096;

/// It keeps no address, so a copy serves a forked child.
#[derive(Clone, Copy, Debug)]
pub struct Inspector {
    layout: Option<ThreadLayout>,
    is_gvl_proved: bool,
}

/// The start of an `rb_thread_t`.
struct RubyThread {
    address: u64,
    head: Head<THREAD_HEAD>,
    pthread: u64,
}

impl Inspector {
    /// With no layout, it knows nothing.
    pub fn new(layout: Option<ThreadLayout>) -> Self {
        Self { layout, is_gvl_proved: false }
    }

    /// The GVL of this thread's Ractor. `None` if the thread is not Ruby's, or if memory does not fit the layout.
    pub fn lock(&mut self, walker: &Walker, thread: &Thread, memory: &dyn Memory) -> Result<Option<Lock>, WalkError> {
        let Some(layout) = self.layout else { return Ok(None) };
        let Some(own) = if_valid(RubyThread::running_on(thread, walker, &layout, memory))? else { return Ok(None) };
        if !self.is_gvl_proved {
            self.is_gvl_proved = if_valid(has_main_thread(own.ractor(), &layout, memory))? == Some(true);
        }
        if !self.is_gvl_proved {
            return Ok(None);
        }
        if_valid(read_gvl(&own, &layout, memory))
    }

    /// The holder of the `Mutex` or `Monitor` for which the thread waits.
    pub fn lock_owner(
        &mut self,
        walker: &Walker,
        thread: &Thread,
        memory: &dyn Memory,
    ) -> Result<Option<Owner>, WalkError> {
        let Some(layout) = self.layout else { return Ok(None) };
        let Some(own) = if_valid(RubyThread::running_on(thread, walker, &layout, memory))? else { return Ok(None) };
        let Some(mutex) = if_valid(mutex::awaited_by(own.address, &layout, memory))?.flatten() else { return Ok(None) };
        let owner = mutex::owner(mutex, &layout, memory).and_then(|owner| RubyThread::at(owner, &layout, memory));
        let owner = if_valid(owner)?.filter(|owner| owner.ractor() == own.ractor());
        Ok(Some(owner.map_or(Owner::Unknown, |owner| Owner::Thread(owner.pthread))))
    }

    /// `Thread#name`. `None` if it is nil, or cannot be known.
    pub fn thread_name(
        &mut self,
        walker: &Walker,
        thread: &Thread,
        memory: &dyn Memory,
    ) -> Result<Option<Text<Span>>, WalkError> {
        let Some(layout) = self.layout else { return Ok(None) };
        let Some(own) = if_valid(RubyThread::running_on(thread, walker, &layout, memory))? else { return Ok(None) };
        Ok(if_valid(own.name(walker, &layout, memory))?.map(Text::encoded))
    }
}

impl RubyThread {
    fn at(address: u64, layout: &ThreadLayout, memory: &dyn Memory) -> Result<Self, WalkError> {
        let head = Head::read(memory, address, THREAD_HEAD as u64)?;
        let pthread = match (layout.thread_id, head.field(THREAD_NT)) {
            (ThreadId::InThread(offset), _) => head.field(offset),
            // Under M:N scheduling, a thread may have no native thread for now.
            (ThreadId::InNativeThread(_), 0) => 0,
            (ThreadId::InNativeThread(offset), native) => memory.field(native, offset)?,
        };
        if pthread == 0 {
            return Err(WalkError::Mismatch("pthread_t"));
        }
        Ok(Self { address, head, pthread })
    }

    fn running_on(
        thread: &Thread,
        walker: &Walker,
        layout: &ThreadLayout,
        memory: &dyn Memory,
    ) -> Result<Self, WalkError> {
        let context = walker.context(thread, memory)?;
        if context == 0 {
            return Err(WalkError::Mismatch("rb_execution_context_t"));
        }
        let found = Self::at(memory.field(context, walker.layout.ec_thread_ptr)?, layout, memory)?;
        // A native thread may keep the context of a Ruby thread that has ended, or that has moved to another.
        let is_here = thread.thread_pointer.wrapping_sub(found.pthread) < LARGEST_PTHREAD;
        if !is_here || found.head.field(walker.layout.thread_ec) != context {
            return Err(WalkError::Mismatch("rb_thread_t"));
        }
        Ok(found)
    }

    fn ractor(&self) -> u64 {
        self.head.field(THREAD_RACTOR)
    }

    /// Its own node tells, so the cost does not grow with the queue.
    fn is_queued(&self, layout: &ThreadLayout) -> bool {
        // A node is zero until its first use, and points at itself after each.
        let next = self.head.field(layout.queue_node);
        let is_linked = next != 0 && next != self.address.wrapping_add(layout.queue_node);
        // A thread enters `ubf_list` only with an unblocking function, and clears that before it asks for the GVL.
        is_linked && layout.unblock_func.is_none_or(|offset| self.head.field(offset) == 0)
    }

    fn name(&self, walker: &Walker, layout: &ThreadLayout, memory: &dyn Memory) -> Result<Span, WalkError> {
        /// `Qnil` in 2.7.
        const NIL: u64 = 8;
        let objects = walker.objects(memory);
        let jmp_buf = match layout.name {
            Name::At(offset) => return objects.string(memory.field(self.address, offset)?),
            Name::AfterJmpBuf(offset) => self.address.wrapping_add(offset),
        };
        // In a `jmp_buf`, these two words would be saved registers.
        let (unused, name) = (memory.field(jmp_buf, BUILTIN_JMP_BUF - 8)?, memory.field(jmp_buf, BUILTIN_JMP_BUF)?);
        let is_builtin = unused == 0 && (name == NIL || if_valid(objects.string(name))?.is_some());
        objects.string(if is_builtin { name } else { memory.field(jmp_buf, JMP_BUF)? })
    }
}

/// A field that is added before the GVL or within it moves the main thread too, so this proves the GVL's place.
fn has_main_thread(ractor: u64, layout: &ThreadLayout, memory: &dyn Memory) -> Result<bool, WalkError> {
    Ok(memory.field(memory.field(ractor, layout.main_thread)?, THREAD_RACTOR)? == ractor)
}

fn read_gvl(own: &RubyThread, layout: &ThreadLayout, memory: &dyn Memory) -> Result<Lock, WalkError> {
    let (ractor, to_queue) = (own.ractor(), layout.queue - layout.holder);
    let gvl = Head::<GVL_HEAD>::read(memory, ractor.wrapping_add(layout.holder), to_queue + 8)?;
    let first_waiter = gvl.field(to_queue);
    if first_waiter == 0 {
        return Err(WalkError::Mismatch("queue of the GVL"));
    }
    let holder = match gvl.field(0) {
        0 => None,
        address if address == own.address => Some(own.pthread),
        address => {
            let other = RubyThread::at(address, layout, memory)?;
            if other.ractor() != ractor {
                return Err(WalkError::Mismatch("holder of the GVL"));
            }
            Some(other.pthread)
        }
    };
    // The thread was read before the GVL, and may have left the queue since.
    let may_wait = first_waiter != ractor.wrapping_add(layout.queue) && holder != Some(own.pthread);
    Ok(Lock { holder, is_awaited: Some(may_wait && own.is_queued(layout)), futexes: Span::default() })
}
