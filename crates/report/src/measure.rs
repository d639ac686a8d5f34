//! What a sample weighs: which types of sample count, and in what unit.

use crate::QueryError;
use crate::text::{bytes, duration};
use scoville_profile::{EventId, HEAP_UNAVAILABLE, Profile, SampleType, Unit};

const EVENT_PREFIX: &str = "event:";

/// A measure as the user names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MeasureName {
    Cpu,
    Elapsed,
    Wait,
    Wall,
    Await,
    Blocking,
    Alloc,
    Peak,
    Leak,
    Touched,
    Event(String),
}

impl MeasureName {
    pub const BUILT_IN: [Self; 10] = [
        Self::Cpu,
        Self::Elapsed,
        Self::Wait,
        Self::Wall,
        Self::Await,
        Self::Blocking,
        Self::Alloc,
        Self::Peak,
        Self::Leak,
        Self::Touched,
    ];

    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix(EVENT_PREFIX) {
            Some("") => None,
            Some(event) => Some(Self::Event(event.to_owned())),
            None => Self::BUILT_IN.into_iter().find(|known| known.word() == text),
        }
    }

    fn word(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Elapsed => "elapsed",
            Self::Wait => "wait",
            Self::Wall => "wall",
            Self::Await => "await",
            Self::Blocking => "blocking",
            Self::Alloc => "alloc",
            Self::Peak => "peak",
            Self::Leak => "leak",
            Self::Touched => "touched",
            Self::Event(name) => name,
        }
    }

    /// perf appends terms and modifiers to an event's name, as in `cycles:u` and `cycles/period=9/`.
    pub fn is_stem_of(&self, event: &str) -> bool {
        [event.rsplit_once(':'), event.split_once('/')].into_iter().flatten().any(|(stem, _)| stem == self.word())
    }

    pub fn needs_waits(&self) -> bool {
        matches!(self, Self::Wait | Self::Wall | Self::Await | Self::Blocking)
    }

    pub fn shows_waits(&self) -> bool {
        self.needs_waits() || *self == Self::Elapsed
    }

    pub fn needs_frees(&self) -> bool {
        matches!(self, Self::Peak | Self::Leak)
    }

    pub fn needs_heap(&self) -> bool {
        matches!(self, Self::Alloc | Self::Peak | Self::Leak)
    }
}

impl std::fmt::Display for MeasureName {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let prefix = if matches!(self, Self::Event(_)) { EVENT_PREFIX } else { "" };
        write!(out, "{prefix}{}", self.word())
    }
}

/// A measure that one profile holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    pub name: MeasureName,
    pub unit: Unit,
    pub types: Vec<SampleType>,
}

impl Measure {
    /// Every measure of a profile. The first is its default, unless that is an empty one of an imported file.
    pub fn all_in(profile: &Profile) -> Vec<Self> {
        let meta = &profile.meta;
        let built_in = [
            (MeasureName::Cpu, !meta.lacks_cpu, vec![SampleType::Cpu]),
            (MeasureName::Elapsed, meta.has_elapsed, vec![SampleType::Elapsed, SampleType::ElapsedBlocked]),
            (MeasureName::Wait, meta.has_waits, vec![SampleType::Blocked]),
            (MeasureName::Wall, meta.has_waits, vec![SampleType::Cpu, SampleType::Ready, SampleType::Blocked]),
            (MeasureName::Await, meta.has_tasks_and_holders, vec![SampleType::Awaiting]),
            (MeasureName::Blocking, meta.has_tasks_and_holders, vec![SampleType::Blocking]),
            (MeasureName::Alloc, meta.has_heap, vec![SampleType::Allocated]),
            (MeasureName::Peak, meta.has_heap, vec![SampleType::AtPeak]),
            (MeasureName::Leak, meta.has_heap, vec![SampleType::NeverFreed]),
            (MeasureName::Touched, meta.has_touched, vec![SampleType::Touched]),
        ];
        let mut measures = Vec::new();
        for (name, _, types) in built_in.into_iter().filter(|&(_, is_held, _)| is_held) {
            measures.push(Self { name, unit: profile.unit_of(types[0]), types });
        }
        for (id, event) in profile.events.iter().enumerate() {
            // Our own pprof export calls its sample type `wait`, `alloc` and so on.
            let free_name = MeasureName::parse(&event.name).filter(|name| measures.iter().all(|one| one.name != *name));
            let name = free_name.unwrap_or_else(|| MeasureName::Event(event.name.clone()));
            measures.push(Self { name, unit: event.unit(), types: vec![SampleType::Event(id as EventId)] });
        }
        measures
    }

    /// The measure of that name, or with none the profile's default.
    pub fn of(profile: &Profile, wanted: Option<&MeasureName>) -> Result<Self, QueryError> {
        let held = Self::all_in(profile);
        let Some(wanted) = wanted else {
            let has_samples = |measure: &&Self| profile.samples.iter().any(|sample| measure.counts(sample.sample_type));
            let filled = held.iter().filter(|_| profile.meta.is_imported()).find(has_samples);
            return filled.or(held.first()).cloned().ok_or(QueryError::NoCommonMeasure);
        };
        let exact = held.iter().find(|measure| measure.name.word() == wanted.word());
        let is_stem = |measure: &&Self| wanted.is_stem_of(measure.name.word());
        let has_fallen_back =
            profile.meta.has_touched && profile.findings.iter().any(|finding| finding.code == HEAP_UNAVAILABLE);
        match (exact, &held.iter().filter(is_stem).collect::<Vec<_>>()[..]) {
            (Some(found), _) | (None, &[found]) => Ok(found.clone()),
            _ if *wanted == MeasureName::Elapsed && !profile.meta.is_imported() => {
                Err(QueryError::NotRecorded("this release"))
            }
            _ if wanted.needs_waits() && !profile.meta.is_imported() => Err(QueryError::NotRecorded("--waits")),
            _ if wanted.needs_frees() && has_fallen_back => Err(QueryError::OnlyFaults),
            _ if wanted.needs_heap() && has_fallen_back => Self::of(profile, Some(&MeasureName::Touched)),
            _ if *wanted == MeasureName::Touched && !profile.meta.is_imported() => {
                Err(QueryError::NotRecorded("--measure touched"))
            }
            _ if matches!(wanted, MeasureName::Event(_))
                && !profile.meta.is_imported()
                && profile.events.is_empty() =>
            {
                Err(QueryError::NotRecorded("--event"))
            }
            _ if wanted.needs_heap() && !profile.meta.is_imported() => Err(QueryError::NotRecorded("--heap")),
            _ => {
                let names: Vec<String> = held.iter().map(|measure| measure.name.to_string()).collect();
                Err(QueryError::NoSuchMeasure { wanted: wanted.to_string(), held: names.join(", ") })
            }
        }
    }

    pub fn counts(&self, sample_type: SampleType) -> bool {
        self.types.contains(&sample_type)
    }

    /// Its name without `event:`, as other formats call a sample type.
    pub fn type_name(&self) -> &str {
        self.name.word()
    }

    /// Follows an amount, as in "1.2 s of CPU time".
    pub fn describe(&self) -> String {
        let phrase = match &self.name {
            MeasureName::Cpu => "of CPU time",
            MeasureName::Elapsed => "of elapsed time",
            MeasureName::Wait => "of waiting",
            MeasureName::Wall => "of thread time",
            MeasureName::Await => "of suspended tasks",
            MeasureName::Blocking => "of blocking other threads",
            MeasureName::Alloc => "allocated",
            MeasureName::Peak => "at the peak",
            MeasureName::Leak => "never freed",
            MeasureName::Touched => "first touched",
            MeasureName::Event(name) if self.unit == Unit::Count => name,
            MeasureName::Event(name) => return format!("of {name}"),
        };
        phrase.to_owned()
    }

    /// A weight in this measure's unit.
    pub fn amount(&self, weight: u64) -> String {
        match self.unit {
            Unit::Nanoseconds => duration(weight),
            Unit::Bytes => bytes(weight),
            Unit::Count => weight.to_string(),
        }
    }

    /// The heading of a column of weights.
    pub fn heading(&self) -> &'static str {
        match self.unit {
            Unit::Nanoseconds => "time",
            Unit::Bytes => "bytes",
            Unit::Count => "count",
        }
    }
}

impl serde::Serialize for Measure {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.name)
    }
}
