//! What to ask of a profile.

use scoville_profile::{Detail, SampleKind};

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
}

/// What a sample weighs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    #[default]
    Cpu,
    Wait,
    Wall,
    Alloc,
    Peak,
    Leak,
}

impl Measure {
    pub const NAMES: [(&str, Self); 6] = [
        ("cpu", Self::Cpu),
        ("wait", Self::Wait),
        ("wall", Self::Wall),
        ("alloc", Self::Alloc),
        ("peak", Self::Peak),
        ("leak", Self::Leak),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|&&(_, measure)| measure == self).map_or("", |&(name, _)| name)
    }

    pub fn counts(self, kind: SampleKind) -> bool {
        match self {
            Self::Cpu => kind == SampleKind::Cpu,
            Self::Wait => kind.is_blocked(),
            Self::Wall => kind.lasts() || kind == SampleKind::Cpu,
            Self::Alloc => kind == SampleKind::Allocated,
            Self::Peak => kind == SampleKind::AtPeak,
            Self::Leak => kind == SampleKind::NeverFreed,
        }
    }

    /// Follows an amount, as in "1.2 s of CPU time".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Cpu => "of CPU time",
            Self::Wait => "of waiting",
            Self::Wall => "of thread time",
            Self::Alloc => "allocated",
            Self::Peak => "at the peak",
            Self::Leak => "never freed",
        }
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::Alloc | Self::Peak | Self::Leak)
    }
}

/// Each list that is not empty must have a match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Names or ids.
    pub threads: Vec<String>,
    pub processes: Vec<String>,
    /// Functions, of which a stack must hold one.
    pub focus: Vec<String>,
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.threads.is_empty() && self.processes.is_empty() && self.focus.is_empty() && self.detail() == Detail::Totals
    }

    /// How much of the samples this filter needs.
    pub fn detail(&self) -> Detail {
        if self.from_ns.or(self.to_ns).is_some() { Detail::Times } else { Detail::Totals }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub view: View,
    pub measure: Measure,
    pub filter: Filter,
    /// Keeps the plumbing frames of runtimes.
    pub raw: bool,
    /// Globs that replace the rule for what is the user's own code.
    pub own: Vec<String>,
    pub limit: Option<usize>,
}

impl Query {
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
}
