//! Walks and names recorded memory of every Python and Ruby, so that each stays tested where it is not installed.
//!
//! A replay's first line holds the version, the thread pointer and two addresses that the binary would give:
//! those of `_PyRuntime`, or the bounds of libruby's data. Its second line is the stack as the interpreter itself
//! reported it, with `|` between the frames. Each further line is an address and the bytes that were read there.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use scoville_events::{Fault, Memory, ReadError, Region, read_bytes};
use scoville_runtimes::Interpreter;
use scoville_runtimes::python::CPython;
use scoville_runtimes::ruby::CRuby;
use scoville_vm::{FrameKind, Frames, RawFrame, Thread, WalkError};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replays");
const PYTHONS: [&str; 9] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];
const RUBIES: [&str; 6] = ["2.7", "3.1", "3.2", "3.3", "3.4", "4.0"];

fn every_replay() -> impl Iterator<Item = (&'static str, &'static str)> {
    PYTHONS.map(|version| ("python", version)).into_iter().chain(RUBIES.map(|version| ("ruby", version)))
}

/// Each frame as `name:line`, innermost first.
fn walk(language: &str, heading: &str, memory: &dyn Memory) -> Result<Vec<String>, WalkError> {
    let words: Vec<&str> = heading.split_whitespace().collect();
    let [thread_pointer, start, end] = [1, 2, 3].map(|index| words[index].parse::<u64>().unwrap());
    let interpreter: Box<dyn Interpreter> = match language {
        "python" => {
            let debug_offsets = read_bytes(memory, start, (end - start) as usize).unwrap_or_default();
            Box::new(
                CPython::new(words[0].parse().unwrap(), start, &debug_offsets).ok_or(WalkError::Mismatch("layout"))?,
            )
        }
        _ => Box::new(CRuby::new(words[0], start..end).unwrap()),
    };
    let (mut walker, mut thread) = (interpreter.walker(0), Thread { thread_pointer, hint: 0 });
    let mut slots = [RawFrame::default(); 64];
    let mut frames = Frames::new(&mut slots);
    walker.attach(&thread, memory)?;
    walker.walk(&mut thread, memory, &mut frames)?;
    let mut named = Vec::new();
    for frame in frames.filled().iter().filter(|frame| frame.kind != FrameKind::Empty) {
        let code =
            walker.describe(frame, memory)?.try_map(|span| read_bytes(memory, span.address, span.length as usize))?;
        if let Some(code) = interpreter.name_code(frame.kind, &code, 0) {
            named.push(format!("{}:{}", code.function.name, code.lines.at(frame.offset)));
        }
    }
    Ok(named)
}

struct Replay {
    heading: String,
    reported: Vec<String>,
    regions: Vec<Region>,
}

impl Replay {
    fn open(language: &str, version: &str) -> Self {
        let text = fs::read_to_string(format!("{FOLDER}/{language}-{version}.txt")).unwrap();
        let mut lines = text.lines();
        let heading = lines.next().unwrap().to_owned();
        let reported = lines.next().unwrap().split('|').map(str::to_owned).collect();
        let region = |line: &str| {
            let (start, hex) = line.split_once(' ').unwrap();
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
            Region { start: start.parse().unwrap(), bytes }
        };
        Self { heading, reported, regions: lines.map(region).collect() }
    }
}

impl Memory for Replay {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        if buffer.is_empty() || self.regions.iter().any(|region| region.read(address, buffer).is_ok()) {
            return Ok(());
        }
        Err(ReadError { address, fault: Fault::Unmapped })
    }
}

#[test]
fn every_version_replays_to_the_stack_that_it_reported() {
    for (language, version) in every_replay() {
        let replay = Replay::open(language, version);
        assert_eq!(walk(language, &replay.heading, &replay).unwrap(), replay.reported, "{language} {version}");
        assert!(replay.reported.len() >= 7);
    }
}

/// Refuses every read after so many.
struct Failing<'a>(&'a Replay, RefCell<usize>);

impl Memory for Failing<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        let reads_left = self.1.replace_with(|left| left.saturating_sub(1));
        if reads_left == 0 {
            Err(ReadError { address, fault: Fault::Refused(1) })
        } else {
            self.0.read(address, buffer)
        }
    }
}

#[test]
fn a_read_that_is_refused_at_any_point_is_reported_as_that() {
    for (language, version) in every_replay() {
        let replay = Replay::open(language, version);
        let mut outcomes = (1..).map(|reads| walk(language, &replay.heading, &Failing(&replay, RefCell::new(reads))));
        let is_refusal = |outcome: &Result<_, _>| {
            matches!(outcome, Err(WalkError::Read(ReadError { fault: Fault::Refused(1), .. })))
        };
        assert_eq!(
            outcomes.find(|outcome| !is_refusal(outcome)),
            Some(Ok(replay.reported.clone())),
            "{language} {version}"
        );
    }
}

#[test]
fn damaged_memory_ends_the_walk_without_a_panic() {
    for (language, version) in every_replay() {
        let mut replay = Replay::open(language, version);
        let mut failures = 0;
        for index in 0..replay.regions.len() {
            for byte in [0x00, 0xff] {
                let sound = replay.regions[index].clone();
                replay.regions[index].bytes.fill(byte);
                failures += usize::from(walk(language, &replay.heading, &replay).is_err());
                replay.regions[index] = sound;
            }
        }
        assert!(failures > 10, "{language} {version}");
    }
}

struct Recorder(File, RefCell<BTreeMap<(u64, usize), Vec<u8>>>);

impl Memory for Recorder {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.0.read_exact_at(buffer, address).map_err(|_| ReadError { address, fault: Fault::Unmapped })?;
        self.1.borrow_mut().insert((address, buffer.len()), buffer.to_vec());
        Ok(())
    }
}

/// For Ruby, which cannot say its own addresses: the thread pointer, and the bounds of libruby's data.
fn ruby_addresses(pid: u32) -> String {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().find(|line| line.contains("libruby")).unwrap();
    let bias = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
    let image = scoville_binary::Image::open(first.split(' ').next_back().unwrap().as_ref()).unwrap();
    let data = image.section_range(".data").unwrap();
    let gdb = Command::new("gdb").args(["-batch", "-p", &pid.to_string(), "-ex", "p/u $fs_base"]).output().unwrap();
    let thread_pointer =
        String::from_utf8(gdb.stdout).unwrap().rsplit("$1 = ").next().unwrap().lines().next().unwrap().to_owned();
    format!("{thread_pointer} {} {}", bias + data.start, bias + data.end)
}

#[test]
#[ignore = "rewrites the replays from the interpreters that `scripts/setup python` installs"]
fn record_replays() {
    let tools = std::env::var("SCOVILLE_TOOLS").unwrap();
    for (language, version) in every_replay() {
        let program = match (language, version) {
            ("ruby", "3.1") => "/usr/bin/ruby".to_owned(),
            _ => format!("{tools}/{language}-{version}/bin/{language}"),
        };
        let script = File::open(format!("{FOLDER}/stack.{}", if language == "python" { "py" } else { "rb" })).unwrap();
        // Read from standard input, so that no path of this machine is in the replay.
        let mut process = Command::new(program).arg("-").stdin(script).stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let (mut heading, reported) = (printed.next().unwrap(), printed.next().unwrap());
        while !fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap().contains(") S ") {}
        if language == "ruby" {
            heading = format!("{heading} {}", ruby_addresses(process.id()));
        }
        let memory = Recorder(File::open(format!("/proc/{}/mem", process.id())).unwrap(), RefCell::default());
        let found = walk(language, &heading, &memory);
        process.kill().unwrap();
        process.wait().unwrap();
        assert_eq!(found.unwrap().join("|"), reported, "{language} {version}");
        let mut text = format!("{heading}\n{reported}\n");
        for ((address, _), bytes) in memory.1.take().into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            text += &format!("{address} {}\n", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        }
        fs::write(format!("{FOLDER}/{language}-{version}.txt"), text).unwrap();
    }
}
