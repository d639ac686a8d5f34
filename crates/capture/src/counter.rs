//! An event to sample beside the clock, from its name as perf spells it.

use crate::perf_record::event_kinds::*;
use scoville_profile::{EventType, Unit};
use std::io;

const UNITS: &str = "/sys/bus/event_source/devices";
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// For each kind of access, its plural and its singular.
const ACCESSES: [(&str, &str); 3] = [("loads", "load"), ("stores", "store"), ("prefetches", "prefetch")];
const ALIASES: [(&str, &str); 7] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub name: String,
    pub(crate) kind: u32,
    pub(crate) config: [u64; 3],
    pub(crate) period: Option<u64>,
    /// With neither, it counts wherever it may.
    pub(crate) in_user: bool,
    pub(crate) in_kernel: bool,
    pub(crate) precision: u64,
}

/// The files in which the kernel describes its events.
struct Catalogue<'a> {
    /// Takes a path under the folder of performance monitoring units.
    unit: &'a dyn Fn(&str) -> io::Result<String>,
    /// Takes a path in tracefs.
    tracing: &'a dyn Fn(&str) -> io::Result<String>,
}

fn number(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    parsed.map_err(|error| format!("`{text}` is no number: {error}"))
}

/// The kind and the config of an event that has the same name on every CPU, or of a raw one.
fn generic(name: &str) -> Option<(u32, u64)> {
    let name = ALIASES.iter().find(|&&(alias, _)| alias == name).map_or(name, |&(_, name)| name);
    let among = |kind, names: &[&str]| Some((kind, names.iter().position(|known| *known == name)? as u64));
    let of_cache = |(cache, index): (&&str, u64)| {
        let rest = name.strip_prefix(cache)?.strip_prefix('-')?;
        let missed = rest.strip_suffix("-misses");
        let access = ACCESSES.iter().position(|&(plural, singular)| rest == plural || missed == Some(singular))?;
        Some((PERF_TYPE_HW_CACHE, index | (access as u64) << 8 | u64::from(missed.is_some()) << 16))
    };
    among(PERF_TYPE_HARDWARE, &HARDWARE_NAMES)
        .or_else(|| among(PERF_TYPE_SOFTWARE, &SOFTWARE_NAMES))
        .or_else(|| CACHES.iter().zip(0..).find_map(of_cache))
        .or_else(|| Some((PERF_TYPE_RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?)))
}

impl Counter {
    pub fn named(name: &str) -> Result<Self, String> {
        #[cfg(target_os = "linux")]
        let tracing = &crate::linux::read_tracefs;
        #[cfg(not(target_os = "linux"))]
        let tracing = &|_: &str| Err(io::ErrorKind::Unsupported.into());
        Self::parse(name, &Catalogue { unit: &|path| std::fs::read_to_string(format!("{UNITS}/{path}")), tracing })
    }

    fn parse(name: &str, catalogue: &Catalogue) -> Result<Self, String> {
        let mut counter = Self { name: name.to_owned(), ..Self::default() };
        let (stem, terms, modifiers) = match name.split_once('/') {
            Some((stem, rest)) => {
                let (terms, modifiers) = rest.rsplit_once('/').ok_or("its terms must end with `/`")?;
                (stem, Some(terms), modifiers.trim_start_matches(':'))
            }
            None => match name.rsplit_once(':') {
                Some((stem, modifiers)) if generic(stem).is_some() || stem.contains(':') => (stem, None, modifiers),
                _ => (name, None, ""),
            },
        };
        if let Some(found) = generic(stem) {
            (counter.kind, counter.config[0]) = found;
        } else if let Some((group, point)) = stem.split_once(':') {
            let id =
                (catalogue.tracing)(&format!("events/{group}/{point}/id")).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => {
                        "this kernel has no such tracepoint; `perf list` shows those it has".into()
                    }
                    _ => format!("tracepoints cannot be read ({error}); they need root"),
                })?;
            (counter.kind, counter.config[0]) = (PERF_TYPE_TRACEPOINT, number(&id)?);
        } else if terms.is_some() {
            let kind = (catalogue.unit)(&format!("{stem}/type"));
            counter.kind =
                number(&kind.map_err(|error| format!("this machine has no counters in `{stem}` ({error})"))?)? as u32;
        } else {
            return Err("give a name such as cycles, cache-misses, branch-misses, LLC-load-misses or page-faults. \
                        Give an event of one CPU model by its numbers, as in cpu/event=0xd1,umask=0x20/"
                .into());
        }
        counter.apply_terms(stem, terms.unwrap_or_default(), catalogue)?;
        for modifier in modifiers.chars() {
            match modifier {
                'u' => counter.in_user = true,
                'k' => counter.in_kernel = true,
                'p' => counter.precision = (counter.precision + 1).min(3),
                _ => return Err(format!("the modifier `{modifier}` is not supported; give u, k or p")),
            }
        }
        Ok(counter)
    }

    fn apply_terms(&mut self, unit: &str, terms: &str, catalogue: &Catalogue) -> Result<(), String> {
        for term in terms.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let read = |folder, name| (catalogue.unit)(&format!("{unit}/{folder}/{name}"));
            match term.split_once('=').unwrap_or((term, "1")) {
                ("name", name) => self.name = name.trim_matches('\'').to_owned(),
                ("period", period) => self.period = Some(number(period)?.clamp(1, i64::MAX as u64)),
                ("config", value) => self.config[0] = number(value)?,
                (key, value) if let Ok(format) = read("format", key) => self.set_field(&format, number(value)?)?,
                _ if let Ok(terms) = read("events", term) => self.apply_terms(unit, &terms, catalogue)?,
                _ => return Err(format!("`{unit}` has no term or event `{term}`; `perf list` shows those it has")),
            }
        }
        Ok(())
    }

    /// A format such as `config:0-7,32-35` says which bits take the value's, from its lowest on.
    fn set_field(&mut self, format: &str, mut value: u64) -> Result<(), String> {
        let unknown = || format!("the kernel describes a term as `{}`, which is not supported", format.trim());
        let (field, spans) = format.trim().split_once(':').ok_or_else(unknown)?;
        let index = ["config", "config1", "config2"].iter().position(|known| *known == field).ok_or_else(unknown)?;
        for span in spans.split(',') {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            for bit in number(first)?..=number(last)?.min(63) {
                self.config[index] = self.config[index] & !(1 << bit) | (value & 1) << bit;
                value >>= 1;
            }
        }
        if value == 0 { Ok(()) } else { Err(format!("a value is too large for the bits {spans} of its term")) }
    }

    pub(crate) fn is_software(&self, names: &[&str]) -> bool {
        let name = SOFTWARE_NAMES.get(self.config[0] as usize).filter(|_| self.kind == PERF_TYPE_SOFTWARE);
        name.is_some_and(|name| names.contains(name))
    }

    pub(crate) fn is_clock(&self) -> bool {
        self.is_software(&["cpu-clock", "task-clock"])
    }

    pub fn event_type(&self) -> EventType {
        let unit = if self.is_clock() { Unit::Nanoseconds } else { Unit::Count };
        EventType { name: self.name.clone(), unit: unit as i32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str) -> Result<Counter, String> {
        let read = |path: &str| {
            let text = match path {
                "cpu/type" => "4\n",
                "cpu/format/event" => "config:0-7,32-35\n",
                "cpu/format/umask" => "config:8-15\n",
                "cpu/format/edge" => "config:18\n",
                "cpu/format/ldlat" => "config1:0-15\n",
                "cpu/events/mem-loads" => "event=0xcd,umask=0x1,ldlat=3\n",
                "events/sched/sched_switch/id" => "372\n",
                _ => return Err(io::ErrorKind::NotFound.into()),
            };
            Ok(text.to_owned())
        };
        Counter::parse(name, &Catalogue { unit: &read, tracing: &read })
    }

    #[test]
    fn names_get_the_numbers_that_perf_gives_them() {
        for (name, kind, config) in [
            ("cpu-cycles", 0, [0, 0, 0]),
            ("branch-misses:u", 0, [5, 0, 0]),
            ("cs", 1, [3, 0, 0]),
            ("sched:sched_switch", 2, [372, 0, 0]),
            ("sched:sched_switch:k", 2, [372, 0, 0]),
            ("LLC-load-misses", 3, [0x10002, 0, 0]),
            ("dTLB-stores", 3, [0x103, 0, 0]),
            ("r20d1", 4, [0x20d1, 0, 0]),
            ("cpu/event=0x1c2,umask=3,edge/", 4, [0x1_0004_03c2, 0, 0]),
            ("cpu/mem-loads,ldlat=30/pp", 4, [0x1cd, 30, 0]),
        ] {
            assert_eq!(parse(name).map(|it| (it.kind, it.config)), Ok((kind, config)), "{name}");
        }
        let counter = parse("cycles/period=1000,name=ticks/upp").unwrap();
        assert_eq!((&*counter.name, counter.period, counter.precision), ("ticks", Some(1000), 2));
        assert!(counter.in_user && !counter.in_kernel);
    }

    #[test]
    fn a_bad_name_is_told_what_is_wrong() {
        for (name, cause) in [
            ("", "give a name"),
            ("cache-miss", "give a name"),
            ("cycles:x", "modifier `x`"),
            ("sched:nothing", "no such tracepoint"),
            ("gpu/busy/", "no counters in `gpu`"),
            ("cpu/event=1", "must end with"),
            ("cpu/umask=0x100/", "too large"),
            ("cpu/colour=1/", "no term or event"),
            ("cycles/period=often/", "no number"),
        ] {
            assert!(parse(name).unwrap_err().contains(cause), "{name}");
        }
    }
}
