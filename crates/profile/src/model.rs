//! What was recorded. Ids index the tables of a [`Profile`]; the reader checks every one.

use crate::{Attributes, EventType, Finding, Frame, Gap, Label, Link, Names, Packed, Sample, text};

pub type ModuleId = u32;
pub type ScriptId = u32;
pub type PoolId = u32;
pub type FrameId = u32;
pub type StackId = u32;
pub type ThreadId = u32;

/// The parent of every root frame.
pub const EMPTY_STACK: StackId = 0;

/// The address of a frame that another profiler gave none for.
pub const UNKNOWN_ADDRESS: u64 = u64::MAX;

/// How much of the samples to hold in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// One entry per thread, stack, type and attributes, so that memory does not grow with the duration.
    Totals,
    /// Totals of CPU time, and every other sample with its time. [`Profile::cpu`] has the rest.
    TimesButCpu,
    /// Every sample with its time.
    Times,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub meta: Meta,
    pub summary: Summary,
    pub modules: Vec<Module>,
    pub scripts: Vec<ScriptFunction>,
    /// The names of what work is handed over to, such as `OpenMP pool`.
    pub pools: Vec<String>,
    pub frames: Vec<Frame>,
    /// A prefix tree in which parents come first. Entry [`EMPTY_STACK`] holds no frame.
    pub stacks: Vec<StackNode>,
    pub threads: Vec<Thread>,
    /// The types of sample that are not built in.
    pub events: Vec<EventType>,
    /// Entry [`crate::NO_ATTRIBUTES`] is empty.
    pub attributes: Vec<Attributes>,
    pub samples: Vec<Sample>,
    /// With [`Detail::TimesButCpu`], each sample of CPU time.
    pub cpu: Packed,
    /// Until its observations are joined: their totals by thread, physical stack and type. Only CPU time, events and
    /// page faults have a weight. A wait for an interpreter's lock counts as ready, and any other as blocked.
    pub observed: Vec<Sample>,
    /// How many observations there are to join.
    pub observation_count: usize,
    pub counters: Vec<Counter>,
    pub span_names: Vec<String>,
    /// In order of their ends. Not held with [`Detail::Totals`].
    pub spans: Vec<Span>,
    pub findings: Vec<Finding>,
    /// Empty until the frames are named, which is the last step of a recording.
    pub names: Names,
    /// Whether the file ran to its end mark.
    pub whole: bool,
}

impl Profile {
    pub fn new(meta: Meta) -> Self {
        Self {
            meta,
            summary: Summary::default(),
            modules: Vec::new(),
            scripts: Vec::new(),
            pools: Vec::new(),
            frames: Vec::new(),
            stacks: vec![StackNode { parent: EMPTY_STACK, frame: 0 }],
            threads: Vec::new(),
            events: Vec::new(),
            attributes: vec![Attributes::default()],
            samples: Vec::new(),
            cpu: Packed::default(),
            observed: Vec::new(),
            observation_count: 0,
            counters: Vec::new(),
            span_names: Vec::new(),
            spans: Vec::new(),
            findings: Vec::new(),
            names: Names::default(),
            whole: false,
        }
    }

    pub fn is_named(&self) -> bool {
        self.names.frames.len() == self.frames.len()
    }

    /// The frames of a stack, innermost first.
    pub fn frames_of(&self, mut stack: StackId) -> impl Iterator<Item = FrameId> + '_ {
        std::iter::from_fn(move || {
            let node = self.stacks.get(stack as usize).filter(|_| stack != EMPTY_STACK)?;
            stack = node.parent;
            Some(node.frame)
        })
    }

    /// The frames that were on the sampled thread's own stack, innermost first.
    pub fn physical_frames_of(&self, stack: StackId) -> impl Iterator<Item = FrameId> + '_ {
        self.frames_of(stack).take_while(|&id| !matches!(self.frames[id as usize], Frame::Handover { .. }))
    }

    /// The innermost handover of a stack.
    pub fn link_of(&self, stack: StackId) -> Option<Link> {
        self.frames_of(stack).find_map(|id| match self.frames[id as usize] {
            Frame::Handover { link, .. } => Some(link),
            _ => None,
        })
    }

    pub fn has_link(&self, stack: StackId, wanted: Link) -> bool {
        self.frames_of(stack)
            .any(|id| matches!(self.frames[id as usize], Frame::Handover { link, .. } if link == wanted))
    }

    pub fn is_spinning(&self, stack: StackId) -> bool {
        self.physical_frames_of(stack).any(|id| self.frames[id as usize] == Frame::Label(Label::Spinning))
    }

    /// The frame that was executing in a stack that is not empty.
    pub fn leaf_of(&self, stack: StackId) -> (FrameId, Frame) {
        let id = self.stacks[stack as usize].frame;
        (id, self.frames[id as usize])
    }

    /// The kind of module that a native frame lies in.
    pub fn module_kind(&self, frame: Frame) -> Option<ModuleKind> {
        match frame {
            Frame::Native { module, .. } => Some(self.modules[module as usize].kind()),
            _ => None,
        }
    }

    /// The modules that some frame lies in.
    pub fn modules_in_stacks(&self) -> impl Iterator<Item = &Module> {
        let mut is_used = vec![false; self.modules.len()];
        for frame in &self.frames {
            if let Frame::Native { module, .. } = frame {
                is_used[*module as usize] = true;
            }
        }
        self.modules.iter().zip(is_used).filter_map(|(module, is_used)| is_used.then_some(module))
    }

    /// Whether any frames are missing from this stack, native or not.
    pub fn has_gap(&self, stack: StackId) -> bool {
        self.frames_of(stack).any(|id| matches!(self.frames[id as usize], Frame::Gap(_)))
    }

    /// Why native frames are missing from this stack, if they are.
    pub fn gap_of(&self, stack: StackId) -> Option<Gap> {
        let mut found = None;
        for id in self.physical_frames_of(stack) {
            found = match self.frames[id as usize] {
                // Native frames may stand on both sides of these gaps. Any other counts only at the root.
                Frame::Gap(gap @ (Gap::NoFramePointer | Gap::NoCallGraph | Gap::JitCodeNotRecorded)) => {
                    return Some(gap);
                }
                Frame::Gap(gap) => Some(gap),
                _ => None,
            };
        }
        found
    }
}

/// What was known when the recording began.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Meta {
    #[prost(string, repeated, tag = "1")]
    pub command: Vec<String>,
    /// `perf`, `agent`, `bpf` or `pause`; for an imported file, `perf.data` or `pprof`.
    #[prost(string, tag = "2")]
    pub sampler: String,
    #[prost(uint64, tag = "3")]
    pub period_ns: u64,
    #[prost(string, tag = "4")]
    pub host: String,
    #[prost(uint64, tag = "5")]
    pub started_unix_ns: u64,
    #[prost(string, tag = "6")]
    pub working_dir: String,
    /// The MPI or Slurm rank.
    #[prost(uint32, optional, tag = "7")]
    pub rank: Option<u32>,
    /// Tells whether the running kernel can still name this profile's kernel addresses.
    #[prost(string, tag = "8")]
    pub boot_id: String,
    #[prost(bool, tag = "9")]
    pub has_waits: bool,
    #[prost(bool, tag = "10")]
    pub has_heap: bool,
    /// The recording sampled other events, and no CPU time.
    #[prost(bool, tag = "11")]
    pub lacks_cpu: bool,
    /// The samples are totals, and their times mean nothing.
    #[prost(bool, tag = "12")]
    pub lacks_times: bool,
    /// Suspended tasks and the holders of locks were recorded with the waits.
    #[prost(bool, tag = "13")]
    pub has_tasks_and_holders: bool,
    /// Page faults were sampled.
    #[prost(bool, tag = "14")]
    pub has_touched: bool,
    /// What each stack held over time was recorded with the heap.
    #[prost(bool, tag = "15")]
    pub has_heap_history: bool,
    /// For a window of a longer recording: a number that all its windows share. Otherwise 0.
    #[prost(uint64, tag = "16")]
    pub recording_id: u64,
    /// For a window: how long after the start of that recording it began.
    #[prost(uint64, tag = "17")]
    pub offset_ns: u64,
    /// The states of threads were recorded, so it has elapsed time.
    #[prost(bool, tag = "18")]
    pub has_elapsed: bool,
    /// Those states come from looking now and then, and not from the scheduler.
    #[prost(bool, tag = "19")]
    pub has_polled_states: bool,
    /// The width of the CPU's widest vectors, or 0 where that is not known.
    #[prost(uint32, tag = "20")]
    pub vector_bytes: u32,
}

impl Meta {
    pub const PERF_DATA: &str = "perf.data";
    pub const PPROF: &str = "pprof";

    pub fn is_window(&self) -> bool {
        self.recording_id != 0
    }

    /// Whether another profiler made the recording.
    pub fn is_imported(&self) -> bool {
        [Self::PERF_DATA, Self::PPROF].contains(&&*self.sampler)
    }
}

/// Running totals, rewritten with every flush.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Summary {
    #[prost(uint64, tag = "1")]
    pub duration_ns: u64,
    #[prost(uint64, tag = "2")]
    pub lost_samples: u64,
    /// How long some thread could have run, and had no CPU. Absent where the system does not say.
    #[prost(uint64, optional, tag = "3")]
    pub ready_ns: Option<u64>,
}

/// A binary, or one piece of code that a JIT made.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Module {
    /// For a JIT's code, its symbol.
    #[prost(bytes = "vec", tag = "1")]
    pub path: Vec<u8>,
    #[prost(enumeration = "ModuleKind", tag = "2")]
    pub kind: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub build_id: Vec<u8>,
    /// With `modified_ns`, the identity of a file that has no build id.
    #[prost(uint64, tag = "4")]
    pub size: u64,
    #[prost(uint64, tag = "5")]
    pub modified_ns: u64,
    /// For the kernel: its addresses count from `_text`, so that a profile does not tell where the kernel lies.
    #[prost(bool, tag = "6")]
    pub counts_from_text: bool,
}

impl Module {
    /// The short name that reports show.
    pub fn name(&self) -> String {
        match self.kind() {
            ModuleKind::Jit => "[jit]".to_owned(),
            _ => text::file_name(&text::from_bytes(&self.path)).to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum ModuleKind {
    File = 0,
    Vdso = 1,
    Kernel = 2,
    /// Executable memory with no file and no description.
    Anonymous = 3,
    Jit = 4,
    /// A file that could not be opened. Its addresses are file offsets.
    Unreadable = 5,
}

/// A function of an interpreted language, as read from the interpreter.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct ScriptFunction {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub language: String,
    /// Empty for a function with no source, such as a built-in method.
    #[prost(bytes = "vec", tag = "3")]
    pub file: Vec<u8>,
    #[prost(uint32, tag = "4")]
    pub first_line: u32,
    #[prost(bool, tag = "5")]
    pub is_coroutine: bool,
    /// Whether its frames say that a JIT was compiling it, rather than that it ran.
    #[prost(bool, tag = "6")]
    pub is_being_compiled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    pub parent: StackId,
    pub frame: FrameId,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Thread {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub process_name: String,
    #[prost(uint64, tag = "5")]
    pub start_ns: u64,
    /// Absent for a thread that outlived the recording.
    #[prost(uint64, optional, tag = "6")]
    pub end_ns: Option<u64>,
    /// For a main thread: its process's last command line, with a NUL between the words. Empty if it is unknown.
    #[prost(string, tag = "7")]
    pub command: String,
    /// For a main thread: the process that started it, or 0 where that is not known.
    #[prost(uint32, tag = "8")]
    pub parent_pid: u32,
    /// In a window: for how long earlier windows had the thread.
    #[prost(uint64, tag = "9")]
    pub age_ns: u64,
    /// The `tid` of the thread that made it, or 0 where that was not seen.
    #[prost(uint32, tag = "10")]
    pub creator_tid: u32,
    /// For a main thread: its process is a fork that has run no program of its own.
    #[prost(bool, tag = "11")]
    pub is_forked: bool,
    /// For a main thread: the MPI or Slurm rank of its process.
    #[prost(uint32, optional, tag = "12")]
    pub rank: Option<u32>,
}

impl Thread {
    /// The kernel starts such a thread in the process, and it runs none of the program's code.
    pub fn is_io_uring_worker(&self) -> bool {
        ["iou-wrk-", "iou-sqp-"].iter().any(|start| self.name.starts_with(start))
    }
}

/// A process's reading of some amount at one moment.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Counter {
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    #[prost(enumeration = "CounterKind", tag = "3")]
    pub kind: i32,
    #[prost(uint64, tag = "4")]
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum CounterKind {
    ResidentBytes = 0,
    /// Allocated and not yet freed.
    HeapBytes = 1,
}

/// A stretch of one thread's time that the program named itself.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Span {
    #[prost(uint32, tag = "1")]
    pub thread: ThreadId,
    /// An index into [`Profile::span_names`].
    #[prost(uint32, tag = "2")]
    pub name: u32,
    #[prost(enumeration = "SpanKind", tag = "3")]
    pub kind: i32,
    #[prost(uint64, tag = "4")]
    pub start_ns: u64,
    #[prost(uint64, tag = "5")]
    pub duration_ns: u64,
    /// For [`SpanKind::Bytes`]: how many were taken, or if negative given back.
    #[prost(sint64, tag = "6")]
    pub bytes: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum SpanKind {
    Plain = 0,
    Work = 1,
    Wait = 2,
    /// A count of bytes, at one moment.
    Bytes = 3,
    /// One call of a coroutine, during which its thread does other things too. Its samples are those whose stacks have
    /// a function named [`Span::frame_name`].
    Call = 4,
}

impl Span {
    pub fn frame_name(name: &str) -> String {
        format!("<span {name}>")
    }
}
