//! The Python frames of a stopped thread. They are read from memory, so the thread needs no GIL.

use scoville_binary::Image;
use scoville_events::read_bytes;
use scoville_profile::text;
use scoville_runtimes::{Detection, Interpreter, RUNTIMES};
use scoville_vm::{Fault, FrameKind, Frames, MOST_FRAMES, Memory, RawFrame, ReadError, Thread, WalkError};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// The script tells us where this function is in the process.
const LANDMARK: &str = "Py_IsInitialized";

/// A process's `mem` file.
struct Opened<'f>(&'f File);

impl Memory for Opened<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        let mut file = self.0;
        let read = file.seek(SeekFrom::Start(address)).and_then(|_| file.read_exact(buffer));
        read.map_err(|_| ReadError { address, fault: Fault::Unmapped })
    }
}

/// The function, file and line of each frame, innermost first. `binary` holds the interpreter.
pub fn python_frames(binary: &Path, landmark: u64, thread_pointer: u64, memory: &File) -> Result<Value, String> {
    let shown = text::from_path(binary);
    let image = Image::open(binary).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let detected = RUNTIMES.iter().find_map(|runtime| runtime.detect(&image));
    match (detected, image.exported(LANDMARK)) {
        (Some(Detection::Interpreter(python)), Some(address)) => {
            walk(&*python, landmark.wrapping_sub(address), thread_pointer, &Opened(memory))
                .map_err(|error| format!("the frames of {} cannot be read here: {error}", python.name()))
        }
        (Some(Detection::UnknownVersion { name, fix }), _) => {
            Err(format!("the frames of {name} cannot be read. {fix}"))
        }
        _ => Err(format!("{shown} is no Python that scoville knows")),
    }
}

fn walk(python: &dyn Interpreter, bias: u64, thread_pointer: u64, memory: &dyn Memory) -> Result<Value, WalkError> {
    let (walker, mut slots) = (python.walker(bias), vec![RawFrame::default(); MOST_FRAMES]);
    let (mut frames, mut named) = (Frames::new(&mut slots), Vec::new());
    walker.walk(&mut Thread { thread_pointer, hint: 0 }, memory, &mut frames)?;
    for frame in frames.filled().iter().filter(|frame| frame.kind == FrameKind::Bytecode) {
        let code =
            walker.describe(frame, memory)?.try_map(|span| read_bytes(memory, span.address, span.length as usize))?;
        named.extend(python.name_code(frame.kind, &code, bias).map(|code| {
            json!([code.function.name, text::from_bytes(&code.function.file), code.lines.at(frame.offset)])
        }));
    }
    Ok(named.into())
}
