//! Reads the GVL, the owners of mutexes and the names of threads from every real Ruby, while it is stopped.

#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "../../../tests/support/tools.rs"]
mod tools;

use scoville_events::{Fault, Memory, ReadError, read_bytes};
use scoville_runtimes::Interpreter;
use scoville_runtimes::ruby::CRuby;
use scoville_vm::{Owner, Thread, Walker, ruby};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const VERSIONS: [&str; 6] = ["2.7", "3.1", "3.2", "3.3", "3.4", "4.0"];
const WAITERS: [&str; 4] = ["first", "second", "fiber", "napper"];

/// Those that are installed. 3.1 is Debian's, which is stripped.
fn every_ruby() -> Vec<PathBuf> {
    let program = |version| match version {
        "3.1" => tools::on_path("/usr/bin/ruby"),
        _ => tools::installed(&format!("ruby-{version}/bin/ruby")),
    };
    VERSIONS.into_iter().filter_map(program).collect()
}

fn extension() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gvl.so");
        let source = format!("{FIXTURES}/gvl.c");
        assert!(Command::new("cc").args(["-shared", "-fPIC", &source, "-o"]).arg(&built).status().unwrap().success());
        built
    })
}

/// A process's memory. It counts its reads, and can fill one of them with a byte.
struct Live {
    file: File,
    reads: Cell<usize>,
    damage: Option<(usize, u8)>,
}

impl Live {
    fn of(pid: u32) -> Self {
        Self { file: File::open(format!("/proc/{pid}/mem")).unwrap(), reads: Cell::new(0), damage: None }
    }
}

impl Memory for Live {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        let index = self.reads.replace(self.reads.get() + 1);
        self.file.read_exact_at(buffer, address).map_err(|_| ReadError { address, fault: Fault::Unmapped })?;
        if let Some((_, byte)) = self.damage.filter(|&(damaged, _)| damaged == index) {
            buffer.fill(byte);
        }
        Ok(())
    }
}

/// For each role: the role that holds its GVL, and whether it waits.
type Picture = BTreeMap<String, Option<(Option<String>, Option<bool>)>>;

/// A run of a fixture.
struct Run {
    child: Child,
    printed: BufReader<ChildStdout>,
    version: String,
    /// The process in which a thread last introduced itself.
    pid: u32,
    /// The `pthread_t` and the thread of each role.
    threads: BTreeMap<String, (u64, Thread)>,
    walker: ruby::Walker,
    inspector: ruby::Inspector,
}

impl Run {
    fn start(program: &Path, arguments: &[&str]) -> Self {
        Self::of_script(program, "gvl.rb", arguments)
    }

    fn of_script(program: &Path, script: &str, arguments: &[&str]) -> Self {
        let version = Command::new(program).args(["--disable-gems", "-e", "print RUBY_VERSION"]).output().unwrap();
        let version = String::from_utf8(version.stdout).unwrap();
        let mut command = Command::new(program);
        command.args(["--disable-gems", &format!("{FIXTURES}/{script}")]).arg(extension()).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap());
        // Its data is needed only to name C methods.
        let interpreter = CRuby::new(&version, 0..0).unwrap();
        let Walker::Ruby(walker) = interpreter.walker(0) else { unreachable!() };
        let (pid, inspector) = (child.id(), inspector_of(&interpreter));
        Self { child, printed, version, pid, threads: BTreeMap::new(), walker, inspector }
    }

    fn meet(&mut self, count: usize, first: &str) {
        self.threads.clear();
        for line in (&mut self.printed).lines().take(count).map(Result::unwrap) {
            let [role, pid, pthread, pointer] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let thread = Thread { thread_pointer: pointer.parse().unwrap(), hint: 0 };
            self.threads.insert(role.to_owned(), (pthread.parse().unwrap(), thread));
            self.pid = pid.parse().unwrap();
        }
        assert_eq!(self.threads.len(), count, "{}", self.version);
        self.signal("STOP");
        self.walker.attach(&self.threads[first].1, &Live::of(self.pid)).unwrap();
        self.signal("CONT");
    }

    fn meet_all(&mut self) {
        self.meet(if self.version.starts_with("2.") { 8 } else { 9 }, "main");
    }

    fn go_on(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b".").unwrap();
    }

    fn signal(&self, name: &str) {
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.pid)).status().unwrap().success());
        let is_stopped = |task: fs::DirEntry| {
            fs::read_to_string(task.path().join("stat")).map_or(true, |status| status.contains(") T "))
        };
        while name == "STOP" && !fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap().flatten().all(is_stopped) {
            std::thread::yield_now();
        }
    }

    fn picture(&mut self) -> Picture {
        let memory = Live::of(self.pid);
        let role_of = |holder: u64| {
            let found = self.threads.iter().find(|(_, (pthread, _))| *pthread == holder);
            found.expect("the holder is no thread of the script").0.clone()
        };
        let mut picture = Picture::new();
        for (role, (_, thread)) in &self.threads {
            let lock = self.inspector.lock(&self.walker, thread, &memory).unwrap();
            picture.insert(role.clone(), lock.map(|lock| (lock.holder.map(role_of), lock.is_awaited)));
        }
        picture
    }

    /// A thread cannot say that it has begun to wait, so this looks until it has. It leaves the process stopped.
    fn stop_at(&mut self, holder: Option<&str>, waiters: &[&str]) {
        let expect = |role: &str| match role {
            "foreign" => None,
            "ractor" => Some((Some(role.to_owned()), Some(false))),
            _ => Some((holder.map(str::to_owned), Some(waiters.contains(&role)))),
        };
        let expected: Picture = self.threads.keys().map(|role| (role.clone(), expect(role))).collect();
        let deadline = Instant::now() + Duration::from_secs(20);
        self.signal("STOP");
        while self.picture() != expected && Instant::now() < deadline {
            self.signal("CONT");
            std::thread::sleep(Duration::from_millis(10));
            self.signal("STOP");
        }
        assert_eq!(self.picture(), expected, "{}", self.version);
    }

    fn stop_when_held(&mut self) {
        self.stop_at(None, &[]);
        self.signal("CONT");
        self.go_on();
        self.stop_at(Some("holder"), &WAITERS);
    }

    fn name(&mut self, role: &str) -> Option<String> {
        let memory = Live::of(self.pid);
        let name = self.inspector.thread_name(&self.walker, &self.threads[role].1, &memory).unwrap()?.bytes;
        Some(String::from_utf8(read_bytes(&memory, name.address, name.length as usize).unwrap()).unwrap())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.pid == self.child.id() {
            let _ = self.child.kill();
        } else {
            // Its parent then reaps it, and exits.
            let _ = Command::new("sh").arg("-c").arg(format!("kill -KILL {}", self.pid)).status();
        }
        let _ = self.child.wait();
    }
}

fn inspector_of(interpreter: &CRuby) -> scoville_vm::ruby::Inspector {
    let scoville_vm::Inspector::Ruby(inspector) = interpreter.inspector() else { unreachable!() };
    inspector
}

#[test]
fn the_gvl_has_its_holder_and_its_waiters() {
    for program in every_ruby() {
        let mut run = Run::start(&program, &[]);
        run.meet_all();
        run.stop_when_held();
        let memory = Live::of(run.pid);
        run.inspector.lock(&run.walker, &run.threads["second"].1, &memory).unwrap();
        assert!(memory.reads.get() <= 7, "{}: {} reads", run.version, memory.reads.get());
    }
}

#[test]
fn threads_have_their_whole_names() {
    for program in every_ruby() {
        let mut run = Run::start(&program, &[]);
        run.meet_all();
        run.stop_at(None, &[]);
        let long = "n".repeat(1000);
        let names = [
            ("holder", Some("a name that is far longer than Linux allows")),
            ("first", Some("café")),
            ("second", None),
            ("fiber", Some("in a fiber")),
            ("napper", Some(&long)),
            ("sleeper", Some("")),
            ("main", None),
            ("foreign", None),
            ("ractor", Some("apart")),
        ];
        for (role, name) in names {
            if run.threads.contains_key(role) {
                assert_eq!(run.name(role).as_deref(), name, "{role} in {}", run.version);
            }
        }
    }
}

#[test]
fn what_was_learnt_of_a_parent_serves_its_child() {
    for program in every_ruby() {
        let mut run = Run::start(&program, &["fork"]);
        run.meet(1, "parent");
        run.stop_at(None, &[]);
        run.signal("CONT");
        run.go_on();
        run.meet_all();
        run.stop_when_held();
        assert_eq!(run.name("first").as_deref(), Some("café"), "{}", run.version);
    }
}

#[test]
fn garbage_and_the_layout_of_another_version_name_no_wrong_holder() {
    for program in every_ruby() {
        let mut run = Run::start(&program, &[]);
        run.meet_all();
        run.stop_when_held();
        let (holder, thread) = (run.threads["holder"].0, run.threads["first"].1);
        for damage in (0..12).flat_map(|index| [0, 8, 0xff].map(|byte| (index, byte))) {
            let memory = Live { damage: Some(damage), ..Live::of(run.pid) };
            run.inspector.lock(&run.walker, &thread, &memory).unwrap();
            memory.reads.set(0);
            run.inspector.thread_name(&run.walker, &thread, &memory).unwrap();
        }
        for version in ["2.7.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "4.0.0", "4.0.6"] {
            let mut inspector = inspector_of(&CRuby::new(version, 0..0).unwrap());
            let lock = inspector.lock(&run.walker, &thread, &Live::of(run.pid)).unwrap();
            assert!(lock.is_none_or(|lock| lock.holder == Some(holder)), "{} read as {version}", run.version);
        }
    }
}

/// Each role in mutexes.rb, and the role that holds what it waits for.
const OWNERS: [(&str, Option<&str>); 17] = [
    ("plain", Some("holder")),
    ("second", Some("holder")),
    ("buried", Some("holder")),
    ("monitor", Some("monitor_holder")),
    ("fiber", Some("fiber_holder")),
    ("after_wait", Some("later_holder")),
    ("left", Some("right")),
    ("right", Some("left")),
    ("holder", None),
    ("monitor_holder", None),
    ("fiber_holder", None),
    ("later_holder", None),
    ("condition", None),
    ("queue", None),
    ("join", None),
    ("foreign", None),
    ("main", None),
];

fn stopped_on_mutexes(program: &Path) -> Run {
    let mut run = Run::of_script(program, "mutexes.rb", &[]);
    run.meet(OWNERS.len(), "main");
    run.signal("STOP");
    run
}

#[test]
fn a_thread_that_waits_for_a_mutex_names_its_owner() {
    for program in every_ruby() {
        let mut run = stopped_on_mutexes(&program);
        for (role, owner) in OWNERS {
            let memory = Live::of(run.pid);
            let found = run.inspector.lock_owner(&run.walker, &run.threads[role].1, &memory);
            let expected = owner.map(|owner| Owner::Thread(run.threads[owner].0));
            assert_eq!(found, Ok(expected), "{role} in {}", run.version);
            let reads = memory.reads.get();
            assert!(reads <= if owner.is_some() { 24 } else { 8 }, "{role} in {}: {reads} reads", run.version);
            println!("{reads} reads for {role} in {}", run.version);
        }
    }
}

#[test]
fn garbage_and_the_layout_of_another_version_name_no_other_thread_as_owner() {
    for program in every_ruby() {
        let mut run = stopped_on_mutexes(&program);
        let (holder, thread) = (run.threads["holder"].0, run.threads["buried"].1);
        for damage in (0..24).flat_map(|index| [0, 8, 0xff].map(|byte| (index, byte))) {
            let memory = Live { damage: Some(damage), ..Live::of(run.pid) };
            let found = run.inspector.lock_owner(&run.walker, &thread, &memory).unwrap();
            assert!(
                run.threads.values().all(|&(pthread, _)| pthread == holder || found != Some(Owner::Thread(pthread)))
            );
        }
        for version in ["2.7.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "4.0.0", "4.0.6"] {
            let mut inspector = inspector_of(&CRuby::new(version, 0..0).unwrap());
            let found = inspector.lock_owner(&run.walker, &thread, &Live::of(run.pid)).unwrap();
            let is_wrong = matches!(found, Some(Owner::Thread(pthread)) if pthread != holder);
            assert!(!is_wrong, "{} read as {version}", run.version);
        }
    }
}
