//! The answer to a query: its rows and its totals.

use crate::{Entry, Measure, View};
use scoville_profile::text::printable;
use scoville_profile::{Finding, Gap, Place, Profile, Sample, Thread};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount {
    /// In the measure's unit.
    pub weight: u64,
    pub samples: u64,
}

impl Amount {
    pub fn of(sample: &Sample) -> Self {
        Self { weight: sample.weight, samples: sample.count.into() }
    }

    pub fn add(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Total {
    pub amount: Amount,
    pub lost: u64,
    /// The samples whose stack does not reach its root, by reason.
    pub truncated: BTreeMap<Gap, u64>,
    /// Those, and the samples whose stack lacks any other frames.
    pub incomplete: u64,
}

impl Total {
    pub fn percent(&self, weight: u64) -> f64 {
        weight as f64 * 100.0 / self.amount.weight.max(1) as f64
    }

    pub fn truncated_samples(&self) -> u64 {
        self.truncated.values().sum()
    }
}

/// A place in the program. Whatever is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site<'p> {
    pub file: Option<&'p str>,
    pub line: Option<u32>,
    pub function: Option<&'p str>,
    pub module: Option<String>,
    pub language: Option<&'p str>,
    pub text: Option<&'p str>,
    pub inlined: bool,
    /// For a frame of a stack: whether it comes from the thread or the task that launched the work.
    pub logical: bool,
}

impl<'p> Site<'p> {
    pub fn of_entry(profile: &'p Profile, entry: &Entry) -> Self {
        Self { logical: entry.is_logical, ..Self::of(profile, entry.place) }
    }

    pub fn of(profile: &'p Profile, place: Place) -> Self {
        let function = &profile.names.functions[place.function as usize];
        let file = place.file.map(|file| &profile.names.files[file as usize]);
        Self {
            file: file.map(|file| &*file.path),
            line: place.line,
            function: Some(&function.name),
            module: function.module.map(|module| profile.modules[module as usize].name()),
            language: Some(&*function.language).filter(|language| !language.is_empty()),
            text: file.zip(place.line).and_then(|(file, line)| file.text_of(line)).map(str::trim),
            inlined: place.inlined,
            logical: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Callee<'p> {
    pub function: &'p str,
    pub weight: u64,
    /// In a library of tensors, the operators that it ran, heaviest first.
    pub operators: Vec<(&'p str, u64)>,
}

impl Callee<'_> {
    /// Its heaviest operator with that one's weight, after its own name. That is short if the calling line has it.
    pub(crate) fn with_operator(&self, line: Option<&str>) -> Option<(String, u64)> {
        let &(operator, weight) = self.operators.first().filter(|&&(_, weight)| weight >= self.weight / 10)?;
        let operator = operator.rsplit("::").next()?;
        let is_shown = line.is_some_and(|line| crate::charge::is_named_in(line, self.function));
        let name = if is_shown { self.function.rsplit('.').next()? } else { self.function };
        Some((format!("{name} > {operator}"), weight))
    }
}

/// How long the spans of one name lasted, in wall time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lengths {
    pub count: u64,
    pub mean_ns: u64,
    pub p95_ns: u64,
    pub max_ns: u64,
}

/// What a view adds to its rows.
#[derive(Clone, Debug)]
pub enum Extra<'p> {
    Nothing,
    Mine {
        /// Heaviest first.
        callees: Vec<Callee<'p>>,
        /// The part of the row's weight that fell on a pool's threads.
        on_other_threads: u64,
        /// The part that fell on worker processes instead.
        in_other_processes: u64,
    },
    /// The weight of the function with all that it called.
    Total(u64),
    Address {
        address: Option<u64>,
        instruction: Option<&'p str>,
    },
    /// Outermost first.
    Stack {
        frames: Vec<Site<'p>>,
        complete: bool,
    },
    Thread(&'p Thread),
    /// The row's site is the line that `--mine` charges most within the span, with this weight.
    Span {
        name: &'p str,
        hottest: u64,
        lengths: Lengths,
    },
    Process {
        main: &'p Thread,
        /// The part of the row's weight in which it only spun.
        spinning: u64,
    },
    /// The phases in which a function was compiled, heaviest first.
    Compiled(Vec<Callee<'p>>),
    /// With its parts, such as a compiler's passes, heaviest first.
    Phase {
        name: &'p str,
        parts: Vec<Callee<'p>>,
    },
}

#[derive(Clone, Debug)]
pub struct Row<'p> {
    pub amount: Amount,
    pub site: Site<'p>,
    pub extra: Extra<'p>,
    pub is_own: bool,
    /// For a function with no name: the named one under which most of its time falls.
    pub under: Option<&'p str>,
    /// What it waited for, if that was most of its time.
    pub waited_for: Option<&'p str>,
    /// The file, the port or the command that most of that wait was for.
    pub wait_target: Option<String>,
}

impl<'p> Row<'p> {
    /// Such as `[I/O: port 5432]`. A longer target than `longest` loses its middle.
    pub fn wait_note(&self, longest: usize) -> Option<String> {
        let target = self.wait_target.as_ref().filter(|_| longest >= 8);
        let target = target.map(|target| format!(": {}", crate::text::shortened(target, longest))).unwrap_or_default();
        self.waited_for.map(|kind| printable(&format!("[{kind}{target}]")).into_owned())
    }

    /// For a row whose file's text is not to be trusted.
    pub fn without_text(&self) -> Self {
        Self { site: Site { text: None, ..self.site.clone() }, ..self.clone() }
    }

    /// What a line was calling, if that is a real part of its time.
    pub fn main_callee(&self) -> Option<&Callee<'p>> {
        let Extra::Mine { callees, .. } = &self.extra else { return None };
        callees.first().filter(|callee| callee.weight >= self.amount.weight / 10)
    }
}

pub struct Table<'p> {
    pub profile: &'p Profile,
    pub view: View,
    pub measure: Measure,
    pub total: Total,
    pub rows: Vec<Row<'p>>,
    /// How many rows the limit cut off.
    pub hidden_rows: usize,
    pub findings: Vec<Finding>,
}
