//! Reads the GIL, locks' owners, threads' names and asyncio's tasks from each real CPython, while a fixture holds still.

#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "../../../tests/support/tools.rs"]
mod tools;

use scoville_events::{Fault, Memory, ReadError, read_bytes};
use scoville_runtimes::Interpreter;
use scoville_runtimes::python::CPython;
use scoville_vm::python::{Inspector, Walker};
use scoville_vm::{Allowance, FrameKind, Frames, Lock, Owner, RawFrame, Thread, WalkError};
use std::cell::Cell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inspect_python");
const VERSIONS: [&str; 9] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];
const SLOTS: usize = 64;

fn pythons(versions: &[&str]) -> Vec<PathBuf> {
    let installed = versions.iter().map(|version| tools::installed(&format!("python-{version}/bin/python")));
    installed.chain([tools::on_path("/usr/bin/python3")]).flatten().collect()
}

struct Process {
    file: File,
    reads: Cell<u64>,
    /// The read with this number gives noise.
    spoiled: Cell<Option<u64>>,
}

impl Memory for Process {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        let number = self.reads.replace(self.reads.get() + 1);
        self.file.read_exact_at(buffer, address).map_err(|_| ReadError { address, fault: Fault::Unmapped })?;
        if self.spoiled.get() == Some(number) {
            let noise = [u64::MAX, address, 1 << 63, 0, address ^ 0x40][number as usize % 5].to_le_bytes();
            // The header of an object is left alone at times, so that its fields are believed.
            let kept = [0, 16, 32][number as usize % 3];
            for (byte, noise) in buffer.iter_mut().skip(kept).zip(noise.iter().cycle()) {
                *byte = *noise;
            }
        }
        Ok(())
    }
}

struct SeenTask {
    parent: Option<u64>,
    thread: Option<u64>,
    is_running: bool,
    frames: Vec<RawFrame>,
}

struct Fixture {
    child: Child,
    output: BufReader<ChildStdout>,
    /// What it told at its latest pause.
    facts: HashMap<String, u64>,
    minor: u8,
    memory: Process,
    python: CPython,
    walker: Walker,
    inspector: Inspector,
    allowance: Allowance,
}

impl Fixture {
    /// Runs a script to its first pause.
    fn start(program: &Path, options: &[&str], script: &str) -> Self {
        println!("{} {options:?}", program.display());
        let mut command = Command::new(program);
        command.args(["-B", "-E", "-S"]).args(options).arg(format!("{FOLDER}/{script}"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        output.read_line(&mut line).unwrap();
        let (minor, runtime) = line.trim().split_once(' ').unwrap();
        let (minor, runtime) = (minor.parse().unwrap(), runtime.parse().unwrap());
        let file = File::open(format!("/proc/{}/mem", child.id())).unwrap();
        let memory = Process { file, reads: Cell::new(0), spoiled: Cell::new(None) };
        let python = CPython::new(minor, runtime, &read_bytes(&memory, runtime, 800).unwrap()).unwrap();
        let scoville_vm::Walker::Python(walker) = python.walker(0) else { unreachable!() };
        let scoville_vm::Inspector::Python(inspector) = python.inspector() else { unreachable!() };
        let (facts, allowance) = (HashMap::new(), Allowance { now_ns: 0, steps: i64::MAX });
        let mut fixture = Self { child, output, facts, minor, memory, python, walker, inspector, allowance };
        fixture.read_facts();
        fixture
    }

    fn read_facts(&mut self) {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let pairs = line.split_whitespace().map(|fact| fact.split_once('=').unwrap());
        self.facts = pairs.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect();
        assert!(!self.facts.is_empty(), "the fixture has ended");
    }

    fn go_to_next_pause(&mut self) {
        self.output.skip_until(b'\n').unwrap();
        self.read_facts();
    }

    /// A `pthread_t` is near enough to its thread pointer to stand for it.
    fn thread(&self, label: &str) -> Thread {
        Thread { thread_pointer: self.facts[label], hint: 0 }
    }

    fn lock(&mut self, thread: Thread) -> Result<Option<Lock>, WalkError> {
        self.inspector.lock(&self.walker, &thread, &self.memory)
    }

    /// The recorder asks after it has walked the thread, which leaves a hint.
    fn walked(&self, label: &str) -> Thread {
        let (mut thread, mut slots) = (self.thread(label), [RawFrame::default(); SLOTS]);
        self.walker.walk(&mut thread, &self.memory, &mut Frames::new(&mut slots)).unwrap();
        thread
    }

    /// The owner of what a thread is blocked on, and the reads that it took.
    fn owner(&mut self, label: &str, thread: Thread) -> (Option<Owner>, u64) {
        let futex = Some(self.facts[&format!("{label}_futex")]);
        // The recorder's next round.
        self.allowance.now_ns += 3_000_000;
        self.memory.reads.set(0);
        let owner = self.inspector.lock_owner(&self.walker, &thread, futex, &mut self.allowance, &self.memory);
        (owner.unwrap(), self.memory.reads.get())
    }

    fn owned_by(&self, label: Option<&str>) -> Option<Owner> {
        Some(label.map_or(Owner::Unknown, |label| Owner::Thread(self.facts[label])))
    }

    fn name(&mut self, thread: Thread) -> Option<String> {
        let text = self.inspector.thread_name(&self.walker, &thread, &self.memory).unwrap()?;
        let bytes = read_bytes(&self.memory, text.bytes.address, text.bytes.length as usize).unwrap();
        let point = |unit: &[u8]| unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
        bytes.chunks(text.width.into()).map(|unit| char::from_u32(point(unit))).collect()
    }

    fn tasks(&mut self) -> HashMap<u64, SeenTask> {
        let (mut tasks, mut slots) = (HashMap::new(), [RawFrame::default(); SLOTS]);
        let result = self.inspector.tasks(&self.walker, &self.memory, &mut slots, &mut |task| {
            let (parent, thread, is_running) = (task.parent, task.thread, task.is_running);
            let seen = SeenTask { parent, thread, is_running, frames: task.frames.to_vec() };
            assert!(tasks.insert(task.address, seen).is_none());
        });
        result.unwrap();
        tasks
    }

    /// Each frame in the fixture, by the comment on its line. A line with none gives its text.
    fn chain(&self, task: &SeenTask) -> String {
        let mut labels = Vec::new();
        for frame in &task.frames {
            let code = self.walker.describe(frame, &self.memory).unwrap();
            let code = code.try_map(|span| read_bytes(&self.memory, span.address, span.length as usize)).unwrap();
            let code = self.python.name_code(FrameKind::Bytecode, &code, 0).unwrap();
            let is_plain_generator = code.function.name == "Awaitable.__await__";
            assert_eq!(
                self.walker.describe(frame, &self.memory).map(|code| code.is_coroutine),
                Ok(!is_plain_generator)
            );
            let file = String::from_utf8(code.function.file).unwrap();
            if file.starts_with(FOLDER) {
                let source = fs::read_to_string(file).unwrap();
                let line = source.lines().nth(code.lines.at(frame.offset) as usize - 1).unwrap();
                labels.push(line.rsplit("# ").next().unwrap().to_owned());
            }
        }
        labels.join(" < ")
    }

    fn reads_of<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> u64 {
        self.memory.reads.set(0);
        action(self);
        self.memory.reads.get()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn is_free_threaded(program: &Path) -> bool {
    program.ends_with("python-3.13t/bin/python") || program.ends_with("python-3.14t/bin/python")
}

#[test]
fn the_gil_is_free_or_held_by_the_thread_that_took_it() {
    for program in pythons(&VERSIONS) {
        let options: &[&str] = if is_free_threaded(&program) { &["-X", "gil=1"] } else { &[] };
        let mut fixture = Fixture::start(&program, options, "gil.py");
        let free = fixture.lock(fixture.thread("self")).unwrap().unwrap();
        assert_eq!((free.holder, free.is_awaited), (None, None));
        let interval = fixture.memory.field(free.futexes.address, if is_free_threaded(&program) { 8 } else { 0 });
        assert_eq!(interval, Ok(125_000));

        for asker in ["self", "main"] {
            fixture.go_to_next_pause();
            let held = Ok(Some(Lock { holder: Some(fixture.facts["self"]), ..free }));
            assert_eq!(fixture.lock(fixture.thread(asker)), held);
            assert_eq!(fixture.lock(Thread::default()), held);
            assert!(fixture.reads_of(|fixture| fixture.lock(fixture.thread(asker))) <= 4);
        }

        if fixture.minor >= 12 {
            fixture.go_to_next_pause();
            assert_ne!(fixture.lock(fixture.thread("self")).unwrap().unwrap().futexes, free.futexes);
            assert_eq!(fixture.lock(Thread::default()), Ok(Some(free)));
        }
    }
}

#[test]
fn a_free_threaded_python_has_no_gil() {
    for program in pythons(&VERSIONS).iter().filter(|program| is_free_threaded(program)) {
        let mut fixture = Fixture::start(program, &["-X", "gil=0"], "gil.py");
        fixture.go_to_next_pause();
        assert_eq!(fixture.lock(fixture.thread("self")), Ok(None));
    }
}

#[test]
fn threads_have_the_names_that_threading_gave_them() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &[], "names.py");
        for (label, name) in [
            ("self", "MainThread"),
            ("plain", "worker-1"),
            ("wide", "Größe-線"),
            ("opened", "has a dict"),
            ("crowded", "has many attributes"),
        ] {
            assert_eq!(fixture.name(fixture.thread(label)).as_deref(), Some(name));
        }
        assert_eq!(fixture.name(Thread::default()), None);
        assert_eq!(fixture.name(Thread { thread_pointer: 1 << 20, hint: 0 }), None);
        fixture.go_to_next_pause();
        assert_eq!(fixture.name(fixture.thread("plain")).as_deref(), Some("renamed"));
        let reads = fixture.reads_of(|fixture| fixture.name(fixture.thread("plain")));
        assert!(reads < 60, "{reads}");
        println!("{reads} reads for a name");
    }
}

/// Each task's label, its parent's, and its chain.
const SUSPENDED: &[(&str, Option<&str>, &str)] = &[
    ("generator", None, "park < generator < wait_on"),
    ("awaitable", None, "park < __await__ < wait_on"),
    ("iterate", None, "park < stream < iterate"),
    ("ask_with_default", None, "park < stream < anext"),
    ("close", None, "park < closing < close"),
    ("roomy", None, "park < roomy"),
    ("spin", None, "spin"),
    ("subclass", None, "park"),
    ("direct", None, "direct"),
    ("awaited", Some("direct"), "park"),
    ("gather", None, "gather"),
    ("gathered", Some("gather"), "park"),
    ("nested", Some("gather"), "park"),
    ("group", None, "group"),
    ("member", Some("group"), "park"),
    ("preoccupied", None, "park < preoccupied"),
    ("early_member", None, "park"),
    ("gathered_later", None, "park"),
    ("wait", None, "wait"),
    ("waited", Some("wait"), "park"),
    ("wait_for", None, "wait_for"),
    ("timed", Some("wait_for"), "park"),
    ("shield", None, "shield"),
    ("shielded", Some("shield"), "park"),
    ("bystander", None, "park < bystander"),
    ("unawaited", None, "park"),
    ("elsewhere", None, "park < elsewhere"),
    ("orphan", None, "async def park():"),
];

#[test]
fn tasks_have_their_awaits_parents_and_threads() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &[], "tasks.py");
        assert!(fixture.tasks().is_empty());
        assert!(fixture.reads_of(Fixture::tasks) <= 4);
        fixture.go_to_next_pause();
        let (tasks, facts) = (fixture.tasks(), fixture.facts.clone());
        if fixture.minor < 11 {
            assert!(tasks.is_empty());
            continue;
        }
        for &(label, parent, chain) in SUSPENDED {
            let task = tasks.get(&facts[label]).unwrap_or_else(|| panic!("{label} is missing"));
            let thread = match label {
                "elsewhere" => Some(facts["other_thread"]),
                "orphan" => None,
                _ => Some(facts["self"]),
            };
            assert_eq!(fixture.chain(task), chain);
            assert_eq!(task.parent, parent.map(|parent| facts[parent]), "{label}");
            assert_eq!((task.thread, task.is_running), (thread, false), "{label}");
        }
        assert_eq!(fixture.chain(&tasks[&facts["deep"]]), ["descend"; SLOTS].join(" < "));
        let running = &tasks[&facts["pausing"]];
        assert!(running.is_running && running.frames.is_empty());
        assert_eq!(tasks.len(), SUSPENDED.len() + 2);

        if fixture.minor >= 12 {
            fixture.go_to_next_pause();
            let tasks = fixture.tasks();
            assert!(["pausing", "main"].iter().all(|&label| tasks[&fixture.facts[label]].is_running));
        }
    }
}

#[test]
fn a_task_takes_few_reads() {
    for program in pythons(&VERSIONS[2..]) {
        let mut fixture = Fixture::start(&program, &[], "crowd.py");
        if fixture.minor < 11 {
            continue;
        }
        let tasks = fixture.tasks();
        assert_eq!((tasks.len(), tasks.values().filter(|task| task.parent.is_some()).count()), (5001, 4500));
        let reads = fixture.reads_of(Fixture::tasks);
        // 3.14 has its tasks in a list, at one more read each. From 3.14.8 a `gather` has a second callback too.
        assert!(reads < if fixture.minor < 14 { 65_000 } else { 70_000 }, "{reads}");
        println!("{reads} reads for 5001 tasks");
    }
}

#[test]
fn noise_in_any_read_is_survived_and_forgotten() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &[], "tasks.py");
        fixture.go_to_next_pause();
        let (count, thread) = (fixture.tasks().len(), fixture.thread("self"));
        let inspect = |fixture: &mut Fixture| {
            let Fixture { inspector, walker, memory, .. } = fixture;
            let _ = inspector.lock(walker, &thread, memory);
            let _ = inspector.thread_name(walker, &thread, memory);
            let _ = inspector.tasks(walker, memory, &mut [RawFrame::default(); SLOTS], &mut |_| {});
        };
        inspect(&mut fixture);
        for number in 0..fixture.reads_of(inspect) {
            fixture.memory.spoiled.set(Some(number));
            fixture.reads_of(inspect);
        }
        fixture.memory.spoiled.set(None);
        assert_eq!(fixture.tasks().len(), count);
        assert_eq!(fixture.name(thread).as_deref(), Some("MainThread"));
    }
}

/// Each waiter in locks.py, and the thread that is proved to hold its lock.
const OWNERS: &[(&str, Option<&str>)] = &[
    ("plain", Some("plain_holder")),
    ("second", Some("plain_holder")),
    ("acquire", Some("plain_holder")),
    ("timed", Some("plain_holder")),
    ("nested", Some("nested_holder")),
    ("managed", Some("managed_holder")),
    ("joining", Some("joining_holder")),
    ("generator", Some("generator_holder")),
    ("recursive", Some("recursive_holder")),
    ("recursive_acquired", Some("recursive_acquired_holder")),
    ("condition", Some("condition_holder")),
    ("recursive_condition", Some("recursive_condition_holder")),
    ("after_stale", Some("after_stale_holder")),
    ("after_wait", Some("after_wait_holder")),
    ("left", Some("right")),
    ("right", Some("left")),
    ("itself", Some("itself")),
    ("acquired", None),
    ("stale", None),
    ("by_hand", None),
    ("two_inside", None),
    ("released", None),
    ("unlocked_by_class", None),
    ("unlocked_by_generator", None),
    ("lookalike", None),
    ("suspended", None),
];

#[test]
fn a_lock_has_an_owner_only_where_that_is_proved() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &[], "locks.py");
        // The second call meets what the first has remembered.
        for &(label, owner) in OWNERS.iter().flat_map(|case| [case, case]) {
            let (found, reads) = fixture.owner(label, fixture.walked(label));
            assert_eq!(found, fixture.owned_by(owner), "{label}");
            println!("{reads} reads for {label}");
        }
        for label in ["event", "queue", "semaphore", "join", "released_sleeper", "plain_holder"] {
            let (found, reads) = fixture.owner(label, fixture.walked(label));
            assert!(found.is_none() && reads <= 32, "{label}: {found:?} in {reads} reads");
            println!("{reads} reads for {label}");
        }
        assert_eq!(fixture.owner("simple_queue", fixture.walked("simple_queue")).0, None);
        // With a lock on its stack, a thread may still be waiting for something else, such as the GIL.
        assert_eq!(fixture.owner("simple_queue", fixture.walked("plain")).0, None);
    }
}

#[test]
fn the_waiters_for_a_lock_share_a_search() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &["-X", "scene=crowd"], "locks.py");
        for (lock, owner) in [("known", Some("known_holder")), ("unknown", None)] {
            let mut total = 0;
            for label in (0..100).map(|number| format!("{lock}{number}")) {
                let (found, reads) = fixture.owner(&label, fixture.walked(&label));
                assert_eq!(found, fixture.owned_by(owner), "{label}");
                total += reads;
            }
            assert!(total < 50_000, "{total}");
            println!("{total} reads for 100 waiters, {lock}");
        }
    }
}

#[test]
fn a_search_takes_few_reads_for_each_thread() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &["-X", "scene=pairs"], "locks.py");
        let mut total = 0;
        for label in (0..100).map(|number| format!("pair{number}")) {
            let (found, reads) = fixture.owner(&label, fixture.walked(&label));
            assert_eq!(found, fixture.owned_by(Some(&format!("{label}_holder"))), "{label}");
            total += reads;
        }
        assert!(total < 100 * 200 * 30, "{total}");
        println!("{total} reads for 100 locks among 200 threads");
    }
}

#[test]
fn a_spent_allowance_stops_searches_and_keeps_what_was_found() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &[], "locks.py");
        fixture.allowance.steps = 1;
        for (label, owner) in [
            ("plain", Some("plain_holder")),
            ("nested", None),
            ("second", Some("plain_holder")),
            ("recursive", Some("recursive_holder")),
        ] {
            assert_eq!(fixture.owner(label, fixture.walked(label)).0, fixture.owned_by(owner), "{label}");
        }
    }
}

#[test]
fn noise_in_any_read_names_no_other_thread_as_owner() {
    for program in pythons(&VERSIONS) {
        let mut fixture = Fixture::start(&program, &[], "locks.py");
        let fresh = fixture.inspector;
        for (label, owner) in
            [("after_wait", "after_wait_holder"), ("managed", "managed_holder"), ("recursive", "recursive_holder")]
        {
            let (thread, owner) = (fixture.walked(label), fixture.facts[owner]);
            for number in 0..fixture.owner(label, thread).1 {
                fixture.inspector = fresh;
                fixture.memory.spoiled.set(Some(number));
                let found = fixture.owner(label, thread).0;
                let mut threads = fixture.facts.iter().filter(|(name, _)| !name.ends_with("_futex"));
                assert!(
                    threads.all(|(_, &id)| id == owner || found != Some(Owner::Thread(id))),
                    "{label}, read {number}"
                );
            }
            fixture.memory.spoiled.set(None);
        }
    }
}
