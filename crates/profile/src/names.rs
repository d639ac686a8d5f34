//! What the recorded frames mean. It is stored with them, so a profile outlives its binaries.

use crate::{Finding, ModuleId};

pub type FunctionId = u32;
pub type FileId = u32;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Names {
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<Function>,
    #[prost(message, repeated, tag = "2")]
    pub files: Vec<SourceFile>,
    /// One entry per frame of the profile.
    #[prost(message, repeated, tag = "3")]
    pub frames: Vec<NamedFrame>,
    #[prost(message, repeated, tag = "4")]
    pub listings: Vec<Listing>,
    #[prost(message, repeated, tag = "5")]
    pub findings: Vec<Finding>,
    /// Whether `is_script`, the phases, the loops and the names of scores are filled in. Format version 1 did not store them.
    #[prost(bool, tag = "6")]
    pub is_classified: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Function {
    /// As the user wrote it, qualified where known, without parameters.
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub language: String,
    #[prost(uint32, optional, tag = "3")]
    pub module: Option<ModuleId>,
    /// Where it is defined.
    #[prost(uint32, optional, tag = "4")]
    pub file: Option<FileId>,
    #[prost(uint32, optional, tag = "5")]
    pub line: Option<u32>,
    /// Whether it is the user's code even where it has no line.
    #[prost(bool, tag = "6")]
    pub own: bool,
    /// Whether its language runs on a runtime, whose plumbing under it is charged to it.
    #[prost(bool, tag = "7")]
    pub is_script: bool,
    /// The phase that a runtime is in while this function is on the stack.
    #[prost(string, optional, tag = "8")]
    pub phase: Option<String>,
    #[prost(message, optional, tag = "9")]
    pub step: Option<Step>,
    /// Whether it is part of the means by which threads start and wait, and so says nothing of why they do.
    #[prost(bool, tag = "10")]
    pub is_system: bool,
    /// The outermost coroutine on a task's stack is the task's root function.
    #[prost(bool, tag = "11")]
    pub is_coroutine: bool,
    /// Whether the first script function that it leads to is a task's root function.
    #[prost(bool, tag = "12")]
    pub starts_task: bool,
    /// Whether its frames say that a JIT was compiling it, rather than that it ran.
    #[prost(bool, tag = "13")]
    pub is_being_compiled: bool,
    /// Whether it only passes its call on, as a decorator does.
    #[prost(bool, tag = "14")]
    pub is_wrapper: bool,
    /// What a line that calls it is said to call, such as `import pandas`.
    #[prost(string, optional, tag = "15")]
    pub alias: Option<String>,
    /// The operation of a lazy pipeline that runs under it. Empty where that is not yet known.
    #[prost(string, optional, tag = "16")]
    pub operation: Option<String>,
    /// The operator of a library of tensors that it runs, such as `aten::conv2d`.
    #[prost(string, optional, tag = "17")]
    pub operator: Option<String>,
    /// Whether it takes any arguments at all. It is taken to pass them on, unless the calling line names it.
    #[prost(bool, tag = "18")]
    pub takes_any_arguments: bool,
}

impl Function {
    /// False for one that is known only by its binary and its address.
    pub fn is_named(&self) -> bool {
        !self.name.contains("+0x")
    }
}

/// A named part of a phase, such as one pass of a compiler.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Step {
    #[prost(string, tag = "1")]
    pub phase: String,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SourceFile {
    #[prost(string, tag = "1")]
    pub path: String,
    /// Whether it lies outside toolchains, standard libraries and installed packages.
    #[prost(bool, tag = "2")]
    pub own: bool,
    /// The lines of the sampled functions, in order.
    #[prost(message, repeated, tag = "3")]
    pub lines: Vec<SourceLine>,
    /// What the scores of its translations count calls into. Empty if it has none.
    #[prost(string, tag = "4")]
    pub score_name: String,
}

impl SourceFile {
    /// A notebook's cell has its prompt for a path.
    pub fn is_cell(&self) -> bool {
        self.path.starts_with("In [") && self.path.ends_with(']')
    }

    pub fn text_of(&self, number: u32) -> Option<&str> {
        let index = self.lines.binary_search_by_key(&number, |line| line.number).ok()?;
        Some(&self.lines[index].text)
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SourceLine {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(string, tag = "2")]
    pub text: String,
    #[prost(message, optional, tag = "3")]
    pub translation: Option<Translation>,
    /// For a line that opens a loop of several lines, the number of that loop's last line.
    #[prost(uint32, optional, tag = "4")]
    pub loop_end: Option<u32>,
}

/// What a compiler that writes C made of one line.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Translation {
    /// How much it calls into its language's runtime, as that compiler counts.
    #[prost(uint32, tag = "1")]
    pub score: u32,
    /// The generated C, cut if it is long.
    #[prost(string, tag = "2")]
    pub code: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct NamedFrame {
    /// The real function first, then each one inlined into it. Never empty.
    #[prost(message, repeated, tag = "1")]
    pub places: Vec<Place>,
    /// The disassembly, for an address that was seen executing.
    #[prost(string, optional, tag = "2")]
    pub instruction: Option<String>,
    /// For code that several functions share: what stands for `places` under some calls.
    #[prost(message, repeated, tag = "3")]
    pub by_caller: Vec<CalledAs>,
    /// Whether it is known to lie at no system call, so that only a fault leads from it into the kernel.
    #[prost(bool, tag = "4")]
    pub makes_no_system_call: bool,
    #[prost(message, repeated, tag = "5")]
    pub nested: Vec<Nested>,
    /// For a frame that a wait in the system's library follows: the library that it really calls. That library's own
    /// frame is gone, since it ended in a tail call.
    #[prost(uint32, optional, tag = "6")]
    pub tail_called: Option<ModuleId>,
    /// For such a frame: it calls through a pointer, so any library may be missing after it.
    #[prost(bool, tag = "7")]
    pub calls_a_pointer: bool,
    /// For an address that has a real share of the time.
    #[prost(message, optional, tag = "8")]
    pub hot: Option<crate::HotInstruction>,
}

/// A place that is a closure or a macro's argument, and is named after the function that it was written in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Nested {
    /// Its index among its frame's places.
    #[prost(uint32, tag = "1")]
    pub depth: u32,
    #[prost(message, optional, tag = "2")]
    pub launch: Option<LaunchLine>,
}

/// The line that makes tasks of a piece of code.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct LaunchLine {
    #[prost(uint32, tag = "1")]
    pub line: u32,
    /// Whether the launcher stays on that line until the tasks have ended.
    #[prost(bool, tag = "2")]
    pub is_joined: bool,
    /// The extent of the function that holds the line. Both are 0 outside any function.
    #[prost(uint32, tag = "3")]
    pub first_line: u32,
    #[prost(uint32, tag = "4")]
    pub last_line: u32,
}

impl NamedFrame {
    pub fn all_places(&self) -> impl Iterator<Item = &Place> {
        self.places.iter().chain(self.by_caller.iter().flat_map(|variant| &variant.places))
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct CalledAs {
    /// The address of the calling frame, in the same module.
    #[prost(uint64, tag = "1")]
    pub call: u64,
    /// Never empty.
    #[prost(message, repeated, tag = "2")]
    pub places: Vec<Place>,
}

/// A line within a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Place {
    #[prost(uint32, tag = "1")]
    pub function: FunctionId,
    #[prost(uint32, optional, tag = "2")]
    pub file: Option<FileId>,
    #[prost(uint32, optional, tag = "3")]
    pub line: Option<u32>,
    #[prost(bool, tag = "4")]
    pub inlined: bool,
    #[prost(enumeration = "Role", tag = "5")]
    pub role: i32,
}

/// Whether reports show a place when they are not asked for raw stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Role {
    Code = 0,
    /// A runtime's machinery: hidden, and its time goes to its caller.
    Plumbing = 1,
    /// A generated entry to a function: hidden when that function follows it.
    Adapter = 2,
}

/// The disassembly of a hot function: all of it, or only its hot loops if it is very long.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Listing {
    #[prost(uint32, tag = "1")]
    pub function: FunctionId,
    #[prost(message, repeated, tag = "2")]
    pub instructions: Vec<Instruction>,
    /// The module whose addresses these are. Without one, it is the function's. A JIT's functions all name one module.
    #[prost(uint32, optional, tag = "3")]
    pub module: Option<ModuleId>,
}

impl Listing {
    pub fn module_in(&self, names: &Names) -> Option<ModuleId> {
        self.module.or(names.functions[self.function as usize].module)
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Instruction {
    #[prost(uint64, tag = "1")]
    pub address: u64,
    #[prost(string, tag = "2")]
    pub text: String,
    /// The innermost line that it was compiled from.
    #[prost(uint32, optional, tag = "3")]
    pub file: Option<FileId>,
    #[prost(uint32, optional, tag = "4")]
    pub line: Option<u32>,
}

/// A function and a line as another profiler named them. An empty file, or line 0, is unknown.
#[derive(Clone, Debug)]
pub struct GivenPlace {
    pub name: std::sync::Arc<str>,
    pub file: std::sync::Arc<str>,
    pub first_line: u32,
    pub line: u32,
}
