//! Where CPython keeps what we read, as offsets in its structures. `tools/layouts/python.c` prints them.

/// How a thread leads to its frames, and what marks one call of the interpreter's loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chain {
    /// 3.9 and 3.10: every frame has a call of its own. 3.10 also links a record in each call.
    FramePerCall { calls: Option<(u64, u64)> },
    /// 3.11 and 3.12: the thread links a record in each call, which names that call's current frame.
    Calls { current_frame: u64, previous: u64 },
    /// From 3.13: each call puts a marker frame, which lies on the C stack, among the frames.
    Markers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub minor: u8,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    pub thread_id: u64,
    /// The thread's innermost frame, or with [`Chain::Calls`] its innermost call.
    pub top: u64,
    pub chain: Chain,
    pub previous_frame: u64,
    pub frame_code: u64,
    pub frame_position: u64,
    /// From 3.12: the byte that tells a marker frame.
    pub frame_owner: Option<u64>,
    /// In free-threaded 3.14: a frame's index into its code's per-thread copies of the bytecode.
    pub bytecode_copies: Option<(u64, u64)>,
    pub code_name: u64,
    pub code_file: u64,
    pub code_first_line: u64,
    pub code_lines: u64,
    pub code_bytecode: u64,
    /// The size of every object's header, which ends with its type.
    pub header: u64,
    /// How much later the text of a string begins when it is not ASCII.
    pub wide_extra: u64,
    pub ascii_text: u64,
    /// Where the character width stands among a string's flags. The flag for ASCII is four bits on.
    pub width_shift: u32,
}

const V3_9: Layout = Layout {
    minor: 9,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    next_thread: 8,
    thread_id: 176,
    top: 24,
    chain: Chain::FramePerCall { calls: None },
    previous_frame: 24,
    frame_code: 32,
    frame_position: 104,
    frame_owner: None,
    bytecode_copies: None,
    code_name: 112,
    code_file: 104,
    code_first_line: 40,
    code_lines: 120,
    code_bytecode: 0,
    header: 16,
    wide_extra: 24,
    ascii_text: 48,
    width_shift: 2,
};

const V3_10: Layout =
    Layout { minor: 10, chain: Chain::FramePerCall { calls: Some((48, 8)) }, frame_position: 96, ..V3_9 };

const V3_11: Layout = Layout {
    minor: 11,
    first_interpreter: 40,
    first_thread: 16,
    thread_id: 152,
    top: 56,
    chain: Chain::Calls { current_frame: 8, previous: 16 },
    previous_frame: 48,
    frame_position: 56,
    code_name: 128,
    code_file: 112,
    code_first_line: 72,
    code_lines: 136,
    code_bytecode: 184,
    ..V3_9
};

const V3_12: Layout = Layout {
    minor: 12,
    first_thread: 72,
    thread_id: 136,
    chain: Chain::Calls { current_frame: 0, previous: 8 },
    previous_frame: 8,
    frame_code: 0,
    frame_owner: Some(70),
    code_first_line: 68,
    code_bytecode: 192,
    wide_extra: 16,
    ascii_text: 40,
    ..V3_11
};

/// `runtime` is the start of `_PyRuntime`, where 3.13 and later describe themselves.
pub fn of(minor: u8, runtime: &[u8]) -> Option<Layout> {
    match minor {
        9 => Some(V3_9),
        10 => Some(V3_10),
        11 => Some(V3_11),
        12 => Some(V3_12),
        _ => described(minor, runtime),
    }
}

/// Reads `_Py_DebugOffsets`, whose own layout differs between minor versions.
fn described(minor: u8, runtime: &[u8]) -> Option<Layout> {
    const LARGEST_OFFSET: u64 = 1 << 20;
    let (words, _) = runtime.starts_with(b"xdebugpy").then_some(runtime.as_chunks::<8>())?;
    let at = |position: usize| {
        words.get(position / 8).map(|&bytes| u64::from_le_bytes(bytes)).filter(|&offset| offset < LARGEST_OFFSET)
    };
    // Where each structure's entries begin.
    let (thread, frame, code, object, text) = match minor {
        13 => (168, 232, 280, 360, 560),
        14 => (192, 256, 320, 408, 640),
        _ => return None,
    };
    let has_copies = minor == 14 && at(16)? == 1;
    Some(Layout {
        minor,
        first_interpreter: at(40)?,
        next_interpreter: at(64)?,
        first_thread: at(72)?,
        next_thread: at(thread)?,
        top: at(thread + 16)?,
        thread_id: at(thread + 24)?,
        chain: Chain::Markers,
        previous_frame: at(frame)?,
        frame_code: at(frame + 8)?,
        frame_position: at(frame + 16)?,
        frame_owner: Some(at(frame + 32)?),
        bytecode_copies: if has_copies { Some((at(frame + 48)?, at(code + 72)?)) } else { None },
        code_file: at(code)?,
        code_name: at(code + 16)?,
        code_lines: at(code + 24)?,
        code_first_line: at(code + 32)?,
        code_bytecode: at(code + 64)?,
        header: at(object)? + 8,
        wide_extra: 16,
        ascii_text: at(text)?,
        width_shift: if has_copies { 8 } else { 2 },
    })
}
