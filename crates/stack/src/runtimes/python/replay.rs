//! Walks recorded memory of every version, so that each stays tested where it is not installed.
//!
//! A replay's first line holds the minor version, the address of `_PyRuntime`, the thread's id and the
//! stack as Python itself reported it. Each further line is an address and the bytes read there.

use super::{Reader, layout};
use scoville_machine::{Memory, Region, StoppedThread};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replays");
const VERSIONS: [&str; 8] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];
const PROGRAM: &str = r#"import ctypes, os, sys, threading
def stack(frame):
    return [f"{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}:{frame.f_lineno}"] + stack(frame.f_back) if frame else []
class Größe:
    def key(self, _):
        runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
        print(sys.version_info[1], runtime, threading.get_ident(), *stack(sys._getframe()), flush=True); os.read(0, 1)
def outer():
    yield sorted([1], key=Größe().key)
list(outer())"#;

/// The stack that the reader finds, and the one that Python reported.
fn walk(heading: &str, memory: &dyn Memory) -> (Vec<String>, Vec<String>) {
    let words: Vec<&str> = heading.split_whitespace().collect();
    let [minor, runtime, thread_pointer] = [0, 1, 2].map(|index| words[index].parse::<u64>().unwrap());
    let description = if minor >= 13 { memory.bytes_at(runtime, 700).unwrap() } else { Vec::new() };
    let mut reader = Reader::boxed(layout::of(minor as u8, &description).unwrap(), runtime);
    let stack = reader.walk(StoppedThread { tid: 1, thread_pointer }, memory).unwrap();
    let frames = stack.segments.iter().flat_map(|segment| &segment.frames);
    (
        frames.map(|frame| format!("{}:{}", frame.function.name, frame.line)).collect(),
        words[3..].iter().map(|&word| word.to_owned()).collect(),
    )
}

struct Replay(Vec<Region>);

impl Memory for Replay {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.iter().find_map(|region| region.read(address, buffer))
    }
}

#[test]
fn every_version_replays_to_the_stack_that_python_reported() {
    for version in VERSIONS {
        let text = std::fs::read_to_string(format!("{FOLDER}/python-{version}.txt")).unwrap();
        let region = |line: &str| {
            let (start, hex) = line.split_once(' ').unwrap();
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
            Region { start: start.parse().unwrap(), bytes }
        };
        let (found, reported) = walk(text.lines().next().unwrap(), &Replay(text.lines().skip(1).map(region).collect()));
        assert!(found == reported && found.len() == 3, "{version}: {found:?} against {reported:?}");
    }
}

struct Recorder(std::fs::File, RefCell<BTreeMap<(u64, usize), Vec<u8>>>);

impl Memory for Recorder {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(buffer, address).ok()?;
        self.1.borrow_mut().insert((address, buffer.len()), buffer.to_vec());
        Some(())
    }
}

#[test]
#[ignore = "rewrites the replays from the interpreters that scripts/setup installs"]
fn record_replays() {
    let tools = std::env::var("SCOVILLE_TOOLS").unwrap();
    for version in VERSIONS {
        let mut command = Command::new(format!("{tools}/python-{version}/bin/python"));
        let mut python = command.args(["-c", PROGRAM]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let heading = BufReader::new(python.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        while !std::fs::read_to_string(format!("/proc/{}/stat", python.id())).unwrap().contains(") S ") {}
        let memory = Recorder(std::fs::File::open(format!("/proc/{}/mem", python.id())).unwrap(), RefCell::default());
        let (found, reported) = walk(&heading, &memory);
        python.wait().unwrap();
        assert_eq!(found, reported);
        let line = |((address, _), bytes): ((u64, usize), Vec<u8>)| {
            format!("{address} {}\n", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        };
        std::fs::write(
            format!("{FOLDER}/python-{version}.txt"),
            format!("{heading}\n") + &memory.1.take().into_iter().map(line).collect::<String>(),
        )
        .unwrap();
    }
}
