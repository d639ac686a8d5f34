//! Writes the observations of an imagined run.
//!
//! A stack is its frames, outermost first, with spaces between them:
//!
//! | frame | meaning |
//! |---|---|
//! | `main:10` | a line of the user's script |
//! | `dask/get` | a function of an installed package |
//! | `libfoo.so!run` | a native function; in `app` it is the user's, and in `libc.so` the system's |
//! | `jit!work:12` | a line of the user's that a JIT has compiled. After a `^` it is a closure that this line spawns |
//! | `[spinning]`, `[kernel]`, `[gap]` | those labels, and missing frames |

use scoville_profile::*;
use std::collections::BTreeMap;
use std::ops::Range;

pub const MS: u64 = 1_000_000;

pub struct Script {
    pub builder: Builder,
    pub names: Names,
    /// How far the recorder is behind the program.
    pub lag_ns: u64,
    frames: BTreeMap<String, Frame>,
    observations: Vec<Observation>,
}

impl Script {
    /// Thread 0 is the main thread of process 1.
    pub fn new(meta: Meta) -> Self {
        let own = SourceFile { path: "/home/me/main".into(), own: true, ..SourceFile::default() };
        let (builder, names) = (Builder::new(meta, Detail::Times), Names { files: vec![own], ..Names::default() });
        let mut script = Self { builder, names, lag_ns: 0, frames: BTreeMap::new(), observations: Vec::new() };
        script.builder.add_thread(Thread { pid: 1, tid: 1, ..Thread::default() });
        script
    }

    /// A new thread of the process that this thread is in, which that thread has made.
    pub fn thread(&mut self, creator: ThreadId) -> ThreadId {
        let threads = &self.builder.profile().threads;
        let Thread { pid, tid: creator_tid, .. } = threads[creator as usize];
        self.builder.add_thread(Thread { pid, tid: threads.len() as u32 + 1, creator_tid, ..Thread::default() })
    }

    pub fn child(&mut self, is_forked: bool) -> ThreadId {
        let pid = self.builder.profile().threads.len() as u32 + 1;
        self.builder.add_thread(Thread { pid, tid: pid, parent_pid: 1, is_forked, ..Thread::default() })
    }

    fn module(&mut self, name: &str) -> ModuleId {
        let kind = if name == "jit" { ModuleKind::Jit } else { ModuleKind::File } as i32;
        let known = self.builder.profile().modules.iter().position(|module| module.path == name.as_bytes());
        known.map_or_else(
            || self.builder.add_module(Module { path: name.into(), kind, ..Module::default() }),
            |id| id as u32,
        )
    }

    fn define(&mut self, text: &str) -> Frame {
        let (text, spawned_at) = text.split_once('^').map_or((text, None), |(text, line)| (text, line.parse().ok()));
        let (text, line) = text.split_once(':').map_or((text, None), |(text, line)| (text, line.parse().ok()));
        let mut function = Function { name: text.into(), file: line.map(|_| 0), ..Function::default() };
        let frame = match (text.split_once('!'), text.split_once('/')) {
            _ if text == "[spinning]" => Frame::Label(Label::Spinning),
            _ if text == "[gap]" => Frame::Gap(Gap::NoUnwindInfo),
            _ if text == "[kernel]" => Frame::Label(Label::Kernel),
            (Some((module, name)), _) => {
                (function.own, function.is_system, function.is_script) =
                    (module == "app", module == "libc.so", module == "jit");
                function.operation = name.strip_suffix("_gen").map(str::to_owned);
                (function.name, function.module) = (name.into(), Some(self.module(module)));
                Frame::Native { module: self.module(module), address: self.frames.len() as u64 }
            }
            (None, package) => {
                if let Some((package, _)) = package {
                    self.names.files.push(SourceFile {
                        path: format!("/env/site-packages/{package}/a.py"),
                        ..SourceFile::default()
                    });
                    function.file = Some(self.names.files.len() as FileId - 1);
                }
                (function.language, function.is_script) = ("python".into(), true);
                Frame::Script {
                    function: self.builder.script(&ScriptFunction::default()),
                    line: self.frames.len() as u32,
                }
            }
        };
        let known = self.names.functions.iter().position(|known| *known == function);
        let place = Place {
            function: known.unwrap_or(self.names.functions.len()) as u32,
            file: function.file,
            line,
            ..Place::default()
        };
        self.names.functions.extend(known.is_none().then_some(function));
        let launch = |line| LaunchLine { line, is_joined: false, first_line: line - 5, last_line: line + 5 };
        let nested = Vec::from_iter(spawned_at.map(|line| Nested { depth: 0, launch: Some(launch(line)) }));
        self.names.frames.push(NamedFrame { places: vec![place], nested, ..NamedFrame::default() });
        frame
    }

    pub fn stack(&mut self, text: &str) -> StackId {
        text.split_whitespace().fold(EMPTY_STACK, |parent, text| {
            let frame = self.frames.get(text).copied().unwrap_or_else(|| self.define(text));
            self.frames.insert(text.to_owned(), frame);
            self.builder.child(parent, frame)
        })
    }

    pub fn observe(&mut self, time: u64, thread: ThreadId, stack: &str, fact: Fact) {
        let stack = self.stack(stack);
        self.observations.push(Observation { time_ns: time * MS, thread, stack, fact });
    }

    pub fn run(&mut self, thread: ThreadId, times: Range<u64>, stack: &str) {
        for time in times {
            self.observe(time, thread, stack, Fact::Sampled { sample_type: SampleType::Cpu, weight: MS, count: 1 });
        }
    }

    /// It is looked at a millisecond after it has blocked.
    pub fn wait_for(&mut self, thread: ThreadId, times: Range<u64>, stack: &str, reason: WaitReason) {
        self.wait_as(thread, times, stack, Wait { reason: Some(reason), ..Wait::default() });
    }

    pub fn wait_as(&mut self, thread: ThreadId, times: Range<u64>, stack: &str, wait: Wait) {
        let wait = Wait { waited_ns: MS, ..wait };
        self.observe(times.start, thread, "", Fact::Switched(State::Blocked));
        self.observe(times.start + 1, thread, stack, Fact::Waiting(wait));
        self.observe(times.end, thread, "", Fact::Switched(State::Running));
    }

    pub fn wait(&mut self, thread: ThreadId, times: Range<u64>, stack: &str) {
        self.wait_for(thread, times, stack, WaitReason::Lock);
    }

    /// Through a file, which ends at this time. `is_whole` is whether it has its end mark.
    pub fn join_until(mut self, end: u64, is_whole: bool) -> Joined {
        let mut writer = Writer::new(Vec::new());
        writer.begin(&self.builder.profile().meta);
        let lead_ns = |fact: Fact| if fact.may_be_stored_early() { self.lag_ns } else { 0 };
        self.observations.sort_by_key(|observation| observation.time_ns.saturating_sub(lead_ns(observation.fact)));
        for observation in self.observations.into_iter().filter(|observation| observation.time_ns <= end * MS) {
            self.builder.observe(observation);
        }
        self.builder.summary_mut().duration_ns = end * MS;
        self.builder.flush(&mut writer);
        writer.finish(&Profile { whole: is_whole, ..self.builder.finish(self.names) }).unwrap();
        let file = &writer.output[..];
        let join = || {
            let profile = read(file, Detail::Times).unwrap();
            let path = scoville_join::critical_path(&profile, observations(file).flatten());
            scoville_join::join(profile, observations(file).flatten(), path, Detail::Times)
        };
        let profile = join();
        assert!(profile == join(), "equal facts gave two profiles");
        Joined(profile)
    }

    pub fn join(self) -> Joined {
        let end_ns = self.observations.iter().map(|observation| observation.time_ns).max().unwrap();
        self.join_until(end_ns / MS, true)
    }
}

pub struct Joined(pub Profile);

impl Joined {
    /// The weights of one type, in millions, by their stacks. The system's frames are left out.
    pub fn of(&self, sample_type: SampleType) -> BTreeMap<String, u64> {
        let (names, mut sums) = (&self.0.names, BTreeMap::<String, u64>::new());
        for sample in self.0.samples.iter().filter(|sample| sample.sample_type == sample_type) {
            let places = self.0.frames_of(sample.stack).map(|frame| names.frames[frame as usize].places[0]);
            let shown = places
                .map(|place| (&names.functions[place.function as usize], place.line))
                .filter(|(it, _)| !it.is_system);
            let mut frames: Vec<_> =
                shown.map(|(it, line)| line.map_or(it.name.clone(), |line| format!("{}:{line}", it.name))).collect();
            frames.reverse();
            *sums.entry(frames.join(" ")).or_default() += sample.weight;
        }
        sums.into_iter().map(|(stack, weight)| (stack, weight / MS)).collect()
    }

    /// Checks the CPU time of a whole stack, to within two samples at each end of a stretch.
    #[track_caller]
    pub fn assert_cpu(&self, stack: &str, expected: u64) {
        let all = self.of(SampleType::Cpu);
        let found = all.get(stack).copied().unwrap_or(0);
        assert!(found.abs_diff(expected) <= expected.min(4), "{stack}: {found}, not {expected}, in {all:#?}");
    }

    /// Checks that no stack has both of these parts.
    #[track_caller]
    pub fn assert_apart(&self, line: &str, work: &str) {
        let all = self.of(SampleType::Cpu);
        let wrong: u64 =
            all.iter().filter(|(stack, _)| stack.contains(line) && stack.contains(work)).map(|(_, time)| time).sum();
        assert!(wrong <= 1, "{line} has {work} in {all:#?}");
    }
}
