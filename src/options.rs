//! The groups of options that several commands share.

use crate::arguments::Misuse;
use crate::continuous::Continuous;
use clap::builder::{OsStringValueParser, PossibleValue, PossibleValuesParser, StringValueParser, TypedValueParser};
use clap::{Arg, ArgGroup, Args, Command, value_parser};
use scoville_profile::{Detail, text};
use scoville_record::{Counter, MOST_COUNTERS, Request, Sampler, SamplingOptions, Target};
use scoville_report::{Filter, MeasureName, Query, Sort, View};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

pub const DEFAULT_PROFILE: &str = "profile.scov";
const DEFAULT_WINDOWS: &str = "profile.%t.scov";
pub const SAMPLERS: [(&str, Sampler); 5] = [
    ("auto", Sampler::Auto),
    ("perf", Sampler::Perf),
    ("agent", Sampler::Agent),
    ("bpf", Sampler::Bpf),
    ("pause", Sampler::Pause),
];

const SORTS: [(&str, Sort); 2] = [("self", Sort::BySelf), ("total", Sort::ByTotal)];
const DEFAULT_ROWS: usize = 30;
/// The first four may go with `--mine`.
const ALL_BUT_MINE: [&str; 13] = [
    "callers",
    "procedures",
    "regions",
    "stacks",
    "lines",
    "addresses",
    "modules",
    "threads",
    "processes",
    "phases",
    "tasks",
    "compiled",
    "spans",
];

/// Accepts one of a few words, each standing for a value.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let value = move |word: String| {
        choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or("no such choice")
    };
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(value)
}

#[derive(Clone)]
struct MeasureParser;

impl TypedValueParser for MeasureParser {
    type Value = MeasureName;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, word: &OsStr) -> clap::error::Result<MeasureName> {
        let parse = |word: String| {
            // That is what libvips calls its CPU time.
            MeasureName::parse(if word == "work" { "cpu" } else { &word })
                .ok_or("give cpu, elapsed, wait, wall, await, blocking, alloc, peak, leak, touched or event:NAME")
        };
        StringValueParser::new().try_map(parse).parse_ref(command, argument, word)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        let words =
            ["cpu", "elapsed", "wait", "wall", "await", "blocking", "alloc", "peak", "leak", "touched", "event:NAME"];
        Some(Box::new(words.into_iter().map(PossibleValue::new)))
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale));
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a time in seconds, such as 1.5 or 200ms")
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..f64::INFINITY).contains(number)).ok_or("give a percentage of 0 or more, such as 5")
}

fn old_and_new(pair: OsString) -> Result<(PathBuf, PathBuf), &'static str> {
    let bytes = pair.as_encoded_bytes();
    let split = bytes.iter().position(|&byte| byte == b'=').ok_or("give two folders as OLD=NEW")?;
    Ok((text::to_path(&bytes[..split]), text::to_path(&bytes[split + 1..])))
}

fn folder(path: OsString) -> Result<PathBuf, &'static str> {
    std::path::absolute(path).ok().filter(|path| path.is_dir()).ok_or("there is no such folder")
}

#[derive(Args, Default)]
#[command(next_help_heading = "Finding debug info and sources")]
pub struct Lookup {
    /// Another folder to look in for debug files
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, value_parser = OsStringValueParser::new().try_map(folder))]
    debug_dir: Vec<PathBuf>,
    /// Look under NEW for sources that were built under OLD
    #[arg(long, value_name = "OLD=NEW", value_parser = OsStringValueParser::new().try_map(old_and_new))]
    source_map: Vec<(PathBuf, PathBuf)>,
}

impl Lookup {
    pub fn is_given(&self) -> bool {
        !(self.debug_dir.is_empty() && self.source_map.is_empty())
    }

    pub fn options(&self) -> scoville_symbolize::Options {
        scoville_symbolize::Options {
            debug_dirs: self.debug_dir.clone(),
            source_map: self.source_map.clone(),
            cells: Vec::new(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Recording")]
pub struct Recording {
    /// Where the profile goes; %p, %h, %r and %t stand for the pid, the host name, the MPI or Slurm rank and the start in
    /// UTC. With --every, the default is profile.%t.scov
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PROFILE)]
    #[arg(default_value_if("every", clap::builder::ArgPredicate::IsPresent, DEFAULT_WINDOWS))]
    pub output: PathBuf,
    /// Samples per CPU second of each thread
    #[arg(short, long, value_name = "N", default_value_t = SamplingOptions::default().rate)]
    #[arg(value_parser = value_parser!(u32).range(1..=50_000))]
    rate: u32,
    /// `auto` never stops a thread; `pause` uses ptrace, which can change what a program does
    #[arg(long, default_value = "auto", value_parser = one_of(&SAMPLERS))]
    sampler: Sampler,
    /// Stop recording after this long, and leave the program running
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// For `compare`, whose timed runs wait for no process in the background either
    #[arg(long, hide = true)]
    until_exit: bool,
    /// Also record when and where threads block
    #[arg(long)]
    waits: bool,
    /// Also record allocations
    #[arg(long)]
    heap: bool,
    /// Like --heap, and count Ruby's objects one by one too, which is slower
    #[arg(long)]
    objects: bool,
    /// Also sample this perf event, such as cache-misses or page-faults; read it with --measure event:NAME
    #[arg(long, value_name = "NAME", value_parser = Counter::named)]
    event: Vec<Counter>,
    /// Get lines for Numba's code, which makes it compile that code differently
    #[arg(long)]
    jit_lines: bool,
    /// Also write the HTML report
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub continuous: Continuous,
    #[command(flatten)]
    lookup: Lookup,
}

impl Recording {
    /// The events of `--event`, and that of `--measure` if it is none of them.
    pub fn counters(&self, measure: Option<&MeasureName>) -> Result<Vec<Counter>, Misuse> {
        let mut counters: Vec<Counter> = Vec::new();
        for counter in &self.event {
            match counters.iter().find(|known| known.name == counter.name) {
                Some(known) if known == counter => {}
                Some(_) => return Err(Misuse(format!("two events are named {}; rename one", counter.name))),
                None => counters.push(counter.clone()),
            }
        }
        if let Some(measure @ MeasureName::Event(name)) = measure
            && !counters.iter().any(|counter| counter.name == *name || measure.is_stem_of(&counter.name))
        {
            counters.push(Counter::named(name).map_err(|error| Misuse(format!("{name} is no event: {error}")))?);
        }
        if counters.len() > MOST_COUNTERS {
            return Err(Misuse(format!("one run can sample at most {MOST_COUNTERS} events; record the others apart")));
        }
        Ok(counters)
    }

    pub fn request(&self, target: Target, detail: Detail) -> Request {
        let sampling = SamplingOptions {
            rate: self.rate,
            sampler: self.sampler,
            duration: self.duration,
            ends_with_program: self.until_exit,
            waits: self.waits,
            heap: self.heap || self.objects,
            objects: self.objects,
            ..SamplingOptions::default()
        };
        let (lookup, output) = (self.lookup.options(), Some(self.output.clone()));
        Request { target, sampling, lookup, output, cutting: None, detail, wants_jit_lines: self.jit_lines }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Views")]
#[group(skip)]
#[command(group = ArgGroup::new("view").args(ALL_BUT_MINE))]
pub struct Views {
    /// One row per source line that was executing (the default of `report`)
    #[arg(short, long)]
    lines: bool,
    /// One row per line of your own code, with what it was calling; with --procedures, per function of yours
    #[arg(short, long, conflicts_with_all = &ALL_BUT_MINE[4..])]
    mine: bool,
    /// One row per function, inlined ones included
    #[arg(short, long)]
    procedures: bool,
    /// One row per function with a real stack frame
    #[arg(long, alias = "frames", short_alias = 'f')]
    regions: bool,
    /// One row per instruction, with its disassembly
    #[arg(short, long)]
    addresses: bool,
    /// One row per whole stack; with --mine, of your own frames only
    #[arg(short, long)]
    stacks: bool,
    /// One row per binary
    #[arg(long)]
    modules: bool,
    /// One row per thread
    #[arg(long)]
    threads: bool,
    /// One row per process, with its command line
    #[arg(long)]
    processes: bool,
    /// One row per phase of a runtime, such as importing, compiling, garbage collection and spinning
    #[arg(long)]
    phases: bool,
    /// One row per asyncio or Julia task, by its root function
    #[arg(long)]
    tasks: bool,
    /// One row per function that a JIT was compiling, split by the compiler's phases
    #[arg(long)]
    compiled: bool,
    /// One row per named span, with its count, its lengths and its hottest line
    #[arg(long)]
    spans: bool,
    /// One row per line that calls this function; with --mine, per nearest line of yours
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// The order of --procedures and --regions [default: self, or total with --mine]
    #[arg(long, value_parser = one_of(&SORTS))]
    sort: Option<Sort>,
}

impl Views {
    pub fn named(&self) -> Option<View> {
        let views = [
            (self.lines, View::Lines),
            (self.callers.is_some(), View::Callers),
            (self.procedures, View::Procedures),
            (self.regions, View::Regions),
            (self.stacks, View::Stacks),
            (self.mine, View::Mine),
            (self.processes, View::Processes),
            (self.addresses, View::Addresses),
            (self.modules, View::Modules),
            (self.threads, View::Threads),
            (self.phases, View::Phases),
            (self.tasks, View::Tasks),
            (self.compiled, View::Compiled),
            (self.spans, View::Spans),
        ];
        views.into_iter().find_map(|(is_named, view)| is_named.then_some(view))
    }

    pub fn shape(&self, query: Query) -> Result<Query, Misuse> {
        let is_of_functions = self.procedures || self.regions;
        if self.sort.is_some() && !is_of_functions {
            return Err(Misuse("--sort orders functions; give it with --procedures or --regions".into()));
        }
        let is_own_only = self.mine && (is_of_functions || self.stacks || self.callers.is_some());
        let sort = self.sort.unwrap_or(if self.mine && is_of_functions { Sort::ByTotal } else { Sort::BySelf });
        Ok(Query { view: self.named().unwrap_or_default(), is_own_only, callee: self.callers.clone(), sort, ..query })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Narrowing")]
pub struct Narrowing {
    /// What a sample weighs [default: elapsed in a summary; otherwise cpu, or an imported file's first event]
    #[arg(long, value_parser = MeasureParser)]
    measure: Option<MeasureName>,
    /// Only this thread, by name or id
    #[arg(long, value_name = "THREAD")]
    thread: Vec<String>,
    /// Only this process, by name or id
    #[arg(long, value_name = "PROCESS")]
    process: Vec<String>,
    /// Only stacks that pass through this function
    #[arg(long, value_name = "FUNCTION")]
    focus: Vec<String>,
    /// Only stacks in this phase of a runtime, such as `gc`
    #[arg(long, value_name = "PHASE")]
    phase: Vec<String>,
    /// Only samples inside a span of this name
    #[arg(long, value_name = "NAME")]
    span: Vec<String>,
    /// Only from this long after the start
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    from: Option<Duration>,
    /// Only up to this long after the start
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    to: Option<Duration>,
    /// Show stacks as they were: with the plumbing of interpreters, and without the lines that launched the work
    #[arg(long)]
    raw: bool,
    /// Count these sources or binaries, and no others, as your own code
    #[arg(long, value_name = "GLOB")]
    own: Vec<String>,
}

impl Narrowing {
    pub fn query(&self) -> Result<Query, Misuse> {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let filter = Filter {
            threads: self.thread.clone(),
            processes: self.process.clone(),
            focus: self.focus.clone(),
            phases: self.phase.clone(),
            spans: self.span.clone(),
            from_ns: self.from.map(nanoseconds),
            to_ns: self.to.map(nanoseconds),
        };
        let query =
            Query { measure: self.measure.clone(), filter, raw: self.raw, own: self.own.clone(), ..Query::default() };
        query.check().map(|()| query).map_err(|error| Misuse(error.to_string()))
    }
}

/// Everything that shapes a table.
#[derive(Args)]
pub struct Showing {
    #[command(flatten)]
    pub views: Views,
    /// The most rows to show; 0 for all [default: 30, or in a summary what fits]
    #[arg(short, long, alias = "numLines", value_name = "N", help_heading = "Views")]
    pub num_lines: Option<usize>,
    /// Print JSON instead of a table
    #[arg(long, help_heading = "Views")]
    pub json: bool,
    #[command(flatten)]
    narrowing: Narrowing,
}

impl Showing {
    pub fn query(&self) -> Result<Query, Misuse> {
        let limit = Some(self.num_lines.unwrap_or(DEFAULT_ROWS)).filter(|&limit| limit > 0);
        self.views.shape(Query { limit, ..self.narrowing.query()? })
    }
}
