//! Recognises CRuby in a binary, and names its methods and blocks.

use super::{NAME, during_gc, lines};
use crate::{BytecodeJit, Detection, Interpreter, Lines, ScriptCode};
use scoville_binary::{Image, UnwindTables, inspect};
use scoville_profile::{ScriptFunction, WaitReason, text};
use scoville_vm::ruby::{self, DuringGc, Layout, ThreadLayout};
use scoville_vm::{Code, FrameKind, Inspector, Span, Walker};
use std::ops::Range;

const SUPPORTED: &str = "Use a release build of Ruby 2.7, or of 3.1 to 4.0.";
const LARGEST_DATA: u64 = 16 << 20;
const UNLOCKED: [&str; 4] =
    ["rb_nogvl", "rb_thread_call_without_gvl", "rb_thread_io_blocking_region", "rb_thread_io_blocking_call"];
const LOCK_WAITERS: [&str; 7] = [
    "rb_threadptr_execute_interrupts",
    "thread_sched_to_running",
    "gvl_acquire_common",
    "thread_sched_to_running_common",
    "thread_sched_yield",
    "gvl_yield",
    "blocking_region_end",
];

pub struct CRuby {
    version: String,
    layout: Layout,
    data: Range<u64>,
    during_gc: Option<DuringGc>,
    unlocked: Vec<Range<u64>>,
}

impl CRuby {
    /// From its version and its `.data` alone.
    pub fn new(version: &str, data: Range<u64>) -> Option<Self> {
        if data.end - data.start > LARGEST_DATA {
            return None;
        }
        let (version, layout) = (version.to_owned(), Layout::of(version)?);
        Some(Self { version, layout, data, during_gc: None, unlocked: Vec::new() })
    }
}

pub fn detect(image: &Image) -> Option<Detection> {
    let version = inspect::short_string(image, image.exported("ruby_version")?)?;
    let Some(known) = image.section_range(".data").and_then(|data| CRuby::new(version, data)) else {
        return Some(Detection::UnknownVersion { name: format!("Ruby {version}"), fix: SUPPORTED });
    };
    Some(Detection::Interpreter(Box::new(CRuby {
        during_gc: during_gc::find(image),
        unlocked: inspect::functions_named(image, &UNLOCKED),
        ..known
    })))
}

/// What goes before a method's name: `Array#` or `Zlib.`.
fn class_prefix(code: &Code<Vec<u8>>) -> String {
    if code.class.bytes.is_empty() {
        return String::new();
    }
    text::from_bytes(&code.class.bytes) + if code.is_singleton { "." } else { "#" }
}

/// A label such as `block in total` becomes `block in Till#total`.
fn bytecode_name(code: &Code<Vec<u8>>) -> String {
    let (label, method) = (text::from_bytes(&code.name.bytes), text::from_bytes(&code.method.bytes));
    let is_file_or_class_body = method.starts_with('<') && method.ends_with('>') && method != "<=>";
    match label.strip_suffix(&method) {
        Some(nesting) if !is_file_or_class_body => format!("{nesting}{}{method}", class_prefix(code)),
        _ => label,
    }
}

impl Interpreter for CRuby {
    fn name(&self) -> String {
        format!("Ruby {}", self.version)
    }

    fn supported_builds(&self) -> &'static str {
        SUPPORTED
    }

    fn walker(&self, bias: u64) -> Walker {
        let data = Span { address: self.data.start.wrapping_add(bias), length: self.data.end - self.data.start };
        let during_gc = self.during_gc.map(|path| DuringGc { start: path.start.wrapping_add(bias), ..path });
        Walker::Ruby(ruby::Walker::new(self.layout, data, during_gc))
    }

    fn inspector(&self) -> Inspector {
        Inspector::Ruby(ruby::Inspector::new(ThreadLayout::of(&self.version)))
    }

    fn name_code(&self, kind: FrameKind, code: &Code<Vec<u8>>, bias: u64) -> Option<ScriptCode> {
        let (name, lines) = if kind == FrameKind::Bytecode {
            let entry_size = self.layout.insn_info_entry_size as usize;
            (bytecode_name(code), lines::decode(code.first_line, &code.line_table, entry_size, &code.line_index))
        } else if code.name.bytes.is_empty() {
            let address = code.native_address.wrapping_sub(bias);
            (format!("{}[C method at {address:#x}]", class_prefix(code)), Lines::default())
        } else {
            (class_prefix(code) + &text::from_bytes(&code.name.bytes), Lines::default())
        };
        let (file, first_line) = (code.file.bytes.clone(), code.first_line);
        let function = ScriptFunction { name, language: NAME.to_owned(), file, first_line, ..Default::default() };
        Some(ScriptCode { function, lines })
    }

    fn loop_address(&self) -> Option<u64> {
        None
    }

    fn jit(&self) -> Option<BytecodeJit> {
        Some(BytecodeJit {
            name: "Ruby's JIT",
            runs_under_loop: false,
            keeps_frame_pointer: true,
            how_to_switch_off: "Run without --yjit or --zjit, and in Rails set `config.yjit = false`",
        })
    }

    fn stand_in_line(&self) -> Option<&'static str> {
        Some("its `def`, or the first line of its block")
    }

    fn unlocked(&self) -> &[Range<u64>] {
        &self.unlocked
    }

    fn lock_waiters(&self, image: &Image, _: &UnwindTables) -> Vec<Range<u64>> {
        inspect::functions_named(image, &LOCK_WAITERS)
    }

    /// Ruby waits for everything on a condition variable or, in the main thread, in `ppoll`.
    fn wait_reason(&self, function: &str) -> Option<WaitReason> {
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
}
