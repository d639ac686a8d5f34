//! CRuby 2.7 and 3.1 to 4.0: from a thread to its control frames. It needs no symbol that a stripped build lacks.

mod layout;
mod methods;
mod objects;

use super::{Detection, MOST_LINKS, Runtime, word};
use layout::Layout;
use methods::Scope;
use objects::Heap;
use scoville_binary::clues::{self, FlagPath};
use scoville_binary::{Image, UnwindTables};
use scoville_machine::{Anchor, Arch, Interpreter, Memory, ScriptStack, Segment, StoppedThread};
use scoville_profile::WaitReason;
use std::ops::Range;

const FRAME_KIND: u64 = 0x7fff_0001;
const C_METHOD: u64 = 0x5555_0001;
const DUMMY: u64 = 0x7999_0001;
/// The frame is the first of one call of the interpreter's loop.
const ENTRY_FLAG: u64 = 0x20;
const NOT_RUBY_FLAG: u64 = 0x80;
/// The part of glibc's thread control block that holds the first pthread keys.
const CONTROL_BLOCK_SIZE: i64 = 1536;

#[derive(Clone)]
struct Ruby {
    version: String,
    layout: Layout,
    data: Range<u64>,
    collecting: Option<FlagPath>,
    unlocked: Vec<Range<u64>>,
    lock_waiters: Vec<Range<u64>>,
}

pub fn detect(image: &Image, _: &dyn Fn() -> UnwindTables) -> Detection {
    let version = clues::short_string(image, image.exported("ruby_version")?)?.to_owned();
    let data = image.section_range(".data").filter(|data| data.end - data.start < 16 << 20);
    let (Some(layout), Some(data)) = (layout::of(&version), data) else { return Some(Err(format!("Ruby {version}"))) };
    let functions = |names: &[&str]| clues::functions_named(image, names);
    Some(Ok(Box::new(Ruby {
        collecting: image.exported("rb_during_gc").and_then(|function| clues::flag_path(image, function)),
        unlocked: functions(&[
            "rb_nogvl",
            "rb_thread_call_without_gvl",
            "rb_thread_io_blocking_region",
            "rb_thread_io_blocking_call",
        ]),
        lock_waiters: functions(&[
            "rb_threadptr_execute_interrupts",
            "thread_sched_to_running",
            "gvl_acquire_common",
            "thread_sched_to_running_common",
            "thread_sched_yield",
            "gvl_yield",
            "blocking_region_end",
        ]),
        version,
        layout,
        data,
    })))
}

impl Runtime for Ruby {
    fn name(&self) -> String {
        format!("Ruby {}", self.version)
    }

    fn interpreter(&self, bias: u64) -> Box<dyn Interpreter> {
        let (slot, symbols, loop_address, collecting_flag, methods) = Default::default();
        Box::new(Reader { ruby: self.clone(), bias, slot, symbols, loop_address, collecting_flag, methods })
    }

    fn loop_address(&self) -> Option<u64> {
        None
    }

    fn jit_keeps_lines(&self) -> bool {
        false
    }

    /// Ruby waits for everything on a condition variable or, in the main thread, in `ppoll`.
    fn wait_kind(&self, function: &str) -> Option<WaitReason> {
        match function {
            "Kernel#sleep" | "Kernel.sleep" => Some(WaitReason::Sleep),
            "Kernel#system" | "Kernel.system" | "Process::Status.wait" => Some(WaitReason::Child),
            _ if function.starts_with("Process.wait") => Some(WaitReason::Child),
            _ if ["Thread#", "Thread::", "Mutex#", "Monitor#"].iter().any(|class| function.starts_with(class)) => {
                Some(WaitReason::Lock)
            }
            _ => None,
        }
    }

    fn unlocked(&self) -> &[Range<u64>] {
        &self.unlocked
    }

    fn lock_waiters(&self) -> &[Range<u64>] {
        &self.lock_waiters
    }
}

struct Reader {
    ruby: Ruby,
    bias: u64,
    /// Where each thread keeps its context or its thread, from its thread pointer.
    slot: Option<i64>,
    symbols: Option<u64>,
    loop_address: Option<u64>,
    /// The byte that says whether garbage is being collected. It stays where it is for the life of the VM.
    collecting_flag: Option<u64>,
    methods: methods::Methods,
}

impl Interpreter for Reader {
    fn walk(&mut self, thread: StoppedThread, memory: &dyn Memory) -> Option<ScriptStack> {
        self.slot = self.slot.or_else(|| self.find_slot(thread, memory));
        let context = self.context(self.slot?, thread, memory)?;
        if context == 0 {
            return Some(ScriptStack::default());
        }
        let layout = self.ruby.layout;
        let mut heap = Heap {
            layout: &layout,
            memory,
            symbols: self.symbols,
            thread: word(memory, context, layout.context_thread)?,
        };
        if self.symbols.is_none() {
            self.symbols = heap
                .find_symbols(self.ruby.data.start.wrapping_add(self.bias)..self.ruby.data.end.wrapping_add(self.bias));
            heap.symbols = self.symbols;
        }
        self.methods.begin_walk();
        let stack = self.frames(&heap, control_frames(memory, context)?)?;
        Some(ScriptStack {
            is_collecting: self.is_collecting(memory).unwrap_or(false),
            loop_address: self.loop_address,
            ..stack
        })
    }

    fn forked(&self) -> Box<dyn Interpreter> {
        Box::new(Self { ruby: self.ruby.clone(), methods: Default::default(), ..*self })
    }
}

/// How far thread-local variables reach below the thread pointer. The thread's stack comes next, and
/// may hold another thread's context. The C library lists each binary's block in a vector.
fn local_storage_size(thread: StoppedThread, memory: &dyn Memory) -> Option<i64> {
    const SHORTEST_VECTOR: u64 = 28;
    const LARGEST: u64 = 64 << 10;
    let vector = word(memory, thread.thread_pointer, 8)?;
    let distances =
        (0..SHORTEST_VECTOR).filter_map(|index| thread.thread_pointer.checked_sub(word(memory, vector, index * 8)?));
    distances.filter(|&distance| distance <= LARGEST).max().map(|distance| distance.next_multiple_of(8) as i64)
}

/// Where the control frames of an execution context lie. They fill its stack from the top down.
fn control_frames(memory: &dyn Memory, context: u64) -> Option<Range<u64>> {
    let (stack, words, innermost) = (word(memory, context, 0)?, word(memory, context, 8)?, word(memory, context, 16)?);
    let end = stack.checked_add(words.checked_mul(8)?)?;
    (stack..=end).contains(&innermost).then_some(innermost..end)
}

impl Reader {
    /// 0 for a thread that is not Ruby's.
    fn context(&self, slot: i64, thread: StoppedThread, memory: &dyn Memory) -> Option<u64> {
        match memory.u64_at(thread.thread_pointer.wrapping_add_signed(slot))? {
            ruby_thread @ 1.. if !self.ruby.layout.has_local_context => {
                word(memory, ruby_thread, self.ruby.layout.thread_context)
            }
            context => Some(context),
        }
    }

    /// Searches the thread's own storage for its context or its thread, each of which points at the
    /// other. That finding one succeeds also proves the layout.
    fn find_slot(&self, thread: StoppedThread, memory: &dyn Memory) -> Option<i64> {
        let layout = &self.ruby.layout;
        // The allocator's own thread-local lists also point back at themselves, so the frames must fit too.
        let is_context = |context: u64| {
            let fits = || {
                let frames = control_frames(memory, context).filter(|frames| !frames.is_empty())?;
                let base_scope = word(memory, frames.end.wrapping_sub(layout.frame_size), 32)?;
                let owner = word(memory, context, layout.context_thread)?;
                let is_whole = (frames.end - frames.start).is_multiple_of(layout.frame_size);
                Some(
                    is_whole
                        && word(memory, owner, layout.thread_context)? == context
                        && word(memory, base_scope, 0)? & FRAME_KIND == DUMMY,
                )
            };
            context > 0xffff && fits() == Some(true)
        };
        let slots = match (Arch::HOST, layout.has_local_context) {
            (Arch::X86_64, true) => -local_storage_size(thread, memory)?..0,
            (Arch::X86_64, false) => 0..CONTROL_BLOCK_SIZE,
            (Arch::Arm64, true) => 0..8192,
            (Arch::Arm64, false) => -CONTROL_BLOCK_SIZE..0,
        };
        slots.step_by(8).find(|&slot| self.context(slot, thread, memory).is_some_and(is_context))
    }

    fn frames(&mut self, heap: &Heap, frames: Range<u64>) -> Option<ScriptStack> {
        let (mut stack, frame_size) = (ScriptStack::default(), heap.layout.frame_size as usize);
        let bytes =
            heap.memory.bytes_at(frames.start, ((frames.end - frames.start) as usize).min(MOST_LINKS * frame_size))?;
        // The frames since the last entry to the loop, innermost first.
        let mut written = Vec::with_capacity(bytes.len() / frame_size);
        for (depth, frame) in bytes.chunks_exact(frame_size).enumerate() {
            let [pc, sequence, scope] = [0, 2, 4].map(|index| u64::from_le_bytes(frame.as_chunks().0[index]));
            // The innermost frame may be half made.
            let may_fail = depth == 0;
            let Some(scope @ Scope { flags, .. }) = Scope::at(heap, scope) else {
                may_fail.then_some(())?;
                continue;
            };
            if flags & FRAME_KIND == C_METHOD {
                match self.methods.native(heap, scope, self.bias) {
                    Some((frame, _)) if !written.is_empty() => written.push(frame),
                    Some((frame, function)) => {
                        stack.segments.push(Segment { frames: vec![frame], anchor: Anchor::Function(function) })
                    }
                    None => may_fail.then_some(())?,
                }
            } else if flags & FRAME_KIND != DUMMY && flags & NOT_RUBY_FLAG == 0 && sequence != 0 && pc != 0 {
                let Some((frame, start)) = self.methods.written(heap, sequence, scope, pc) else {
                    may_fail.then_some(())?;
                    continue;
                };
                // An instruction is the address of its code in the loop.
                self.loop_address = self.loop_address.or_else(|| heap.word(start, 0));
                written.push(frame);
                if flags & ENTRY_FLAG != 0 {
                    stack.segments.push(Segment { frames: std::mem::take(&mut written), anchor: Anchor::Loop });
                }
            }
        }
        stack.segments.extend((!written.is_empty()).then_some(Segment { frames: written, anchor: Anchor::Loop }));
        Some(stack)
    }

    fn is_collecting(&mut self, memory: &dyn Memory) -> Option<bool> {
        let path = self.ruby.collecting.as_ref()?;
        let find = || {
            let (last, pointers) = path.offsets.split_last()?;
            let follow = |base, &offset| word(memory, base, offset).filter(|&pointer| pointer != 0);
            Some(pointers.iter().try_fold(path.start.wrapping_add(self.bias), follow)?.wrapping_add(*last))
        };
        self.collecting_flag = self.collecting_flag.or_else(find);
        Some(memory.u8_at(self.collecting_flag?)? >> path.bit & 1 == 1)
    }
}
