//! What to ask of a profile.

use crate::MeasureName;
use scoville_profile::Detail;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    #[default]
    Lines,
    Mine,
    Procedures,
    Regions,
    Addresses,
    Stacks,
    Modules,
    Threads,
    Phases,
    Tasks,
    Compiled,
    Processes,
    Spans,
    Callers,
}

/// The order of functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    BySelf,
    ByTotal,
}

/// Each list that is not empty must have a match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Names or ids.
    pub threads: Vec<String>,
    pub processes: Vec<String>,
    /// Functions, of which a stack must hold one.
    pub focus: Vec<String>,
    /// Phases of a runtime, of which a stack must be in one.
    pub phases: Vec<String>,
    /// Names of spans, of which one must hold a sample.
    pub spans: Vec<String>,
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        [&self.threads, &self.processes, &self.focus, &self.phases].iter().all(|list| list.is_empty())
            && self.spans.is_empty()
            && !self.has_range()
    }

    /// Elapsed time is the whole run's, so it is no default for a part of the threads.
    pub fn has_all_threads(&self) -> bool {
        self.threads.is_empty() && self.processes.is_empty()
    }

    pub fn has_range(&self) -> bool {
        self.from_ns.or(self.to_ns).is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub view: View,
    /// `None` stands for the profile's default.
    pub measure: Option<MeasureName>,
    pub filter: Filter,
    /// Keeps the plumbing frames of runtimes, and leaves out logical frames.
    pub raw: bool,
    /// Globs that replace the rule for what is the user's own code.
    pub own: Vec<String>,
    /// For a view of functions: only the user's own, each with the time of the library code that it calls. For
    /// callers: the user's nearest lines. For stacks: only the user's frames.
    pub is_own_only: bool,
    /// For [`View::Callers`].
    pub callee: Option<String>,
    pub sort: Sort,
    pub limit: Option<usize>,
}

impl Query {
    /// How much of the samples it needs.
    pub fn detail(&self) -> Detail {
        let needs_times = self.filter.has_range() || !self.filter.spans.is_empty() || self.view == View::Spans;
        let needs_history = self.measure == Some(MeasureName::Peak) && !self.filter.processes.is_empty();
        if needs_times || needs_history { Detail::Times } else { Detail::Totals }
    }

    /// Finds the faults that show without a profile.
    pub fn check(&self) -> Result<(), QueryError> {
        if self.filter.from_ns.zip(self.filter.to_ns).is_some_and(|(from, to)| from >= to) {
            return Err(QueryError::EmptyRange);
        }
        crate::stacks::own_globs(&self.own).map(drop)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("--own: {0}")]
    Glob(#[from] globset::Error),
    #[error("--from must be earlier than --to")]
    EmptyRange,
    #[error("no {what} matches `{given}`; {listed_by} lists them")]
    NoMatch { what: &'static str, given: String, listed_by: &'static str },
    #[error("this profile does not hold that measure; record it with {0}")]
    NotRecorded(&'static str),
    #[error(
        "this profile knows only page faults, which see no frees, so it has no peak and no leak; give --measure touched"
    )]
    OnlyFaults,
    #[error("this profile does not hold {wanted}; give --measure one of: {held}")]
    NoSuchMeasure { wanted: String, held: String },
    #[error("these profiles have no measure in common, so they cannot be added up; give one at a time")]
    NoCommonMeasure,
    #[error("this file holds totals, and no times; leave out --from and --to")]
    NoTimes,
    #[error("the sum does not fit one file ({0}); add up fewer profiles")]
    TooLarge(std::io::Error),
}
