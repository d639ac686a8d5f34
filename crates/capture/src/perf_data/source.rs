//! The second pass: from a file's records to events.

use super::Error;
use super::attr::Attr;
use super::binaries::Binaries;
use super::header::Header;
use super::records::{PERF_RECORD_USER_TYPE_START, Records};
use super::survey::{BLOCK_RECORDS, Survey};
use crate::perf_record::*;
use rustc_hash::FxHashMap;
use scoville_events::{Arch, Event, EventKind, Host, Origin, Progress, Sample, Sampled, Source};
use scoville_profile::{EventId, EventType, Finding, INCOMPLETE, MAX_AMOUNT, Meta, Profile, Unit, text};
use std::fs::File;
use std::time::Duration;

pub struct PerfData {
    pub arch: Arch,
    /// On the recording's clock.
    pub start_ns: u64,
    pub end_ns: u64,
    pub is_same_boot: bool,
    pub kernel_text: Option<u64>,
    /// The types of sample besides CPU time, in the order of their ids.
    pub events: Vec<EventType>,
    records: Records,
    survey: Survey,
    blocks_read: usize,
    converter: Converter,
}

struct Converter {
    header: Header,
    binaries: Binaries,
    /// By attribute, what its samples count.
    sampled: Vec<Option<Sampled>>,
    /// By event id and thread, the last reading of each counter in a group.
    counters: FxHashMap<(u64, u32), u64>,
    end_ns: u64,
    malformed: u64,
    has_idle_samples: bool,
    has_kernel_frames: bool,
}

/// The first clock is the profile's CPU time, and every other event is a type of its own.
fn sample_types(attrs: &[Attr]) -> (Vec<Option<Sampled>>, Vec<EventType>) {
    let clock = attrs.iter().position(Attr::is_clock);
    let (mut sampled, mut events) = (Vec::new(), Vec::<EventType>::new());
    for (index, attr) in attrs.iter().enumerate() {
        if attr.is_dummy() || Some(index) == clock {
            sampled.push((!attr.is_dummy()).then_some(Sampled::Cpu));
            continue;
        }
        let mut name = attr.name();
        let is_other_kind = |other: &Attr| other.name() != name && other.name_on_any_core() == attr.name_on_any_core();
        if let Some(common) = attr.name_on_any_core().filter(|_| attrs.iter().any(is_other_kind)) {
            if let Some(first) = attrs[..index].iter().position(is_other_kind) {
                sampled.push(sampled[first]);
                continue;
            }
            name = common;
        }
        if events.iter().any(|event| event.name == name) {
            name = format!("{name}#{}", index + 1);
        }
        sampled.push(Some(Sampled::Event(events.len() as EventId)));
        events.push(EventType { name, unit: if attr.is_clock() { Unit::Nanoseconds } else { Unit::Count } as i32 });
    }
    (sampled, events)
}

impl PerfData {
    pub fn open(file: &File) -> Result<Self, Error> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Error::Unsupported("perf.data cannot be read from a pipe; save it to a file first".into()));
        }
        let mut header = Header::read(file)?;
        let survey = Survey::of(file, &mut header)?;
        let arch = header.arch()?;
        for attr in &mut header.attrs {
            attr.layout.arch = arch;
        }
        let (sampled, events) = sample_types(&header.attrs);
        if sampled.iter().all(Option::is_none) {
            return Err(Error::Unsupported(
                "it holds no event that is sampled; choose one with `perf record -e`".into(),
            ));
        }
        let start_ns = survey.first_ns.unwrap_or(0);
        let end_ns = survey.last_ns.min(start_ns.saturating_add(MAX_AMOUNT - 1));
        let binaries = Binaries::new(&header, metadata.modified()?, Duration::from_nanos(end_ns - start_ns));
        Ok(Self {
            arch,
            start_ns,
            end_ns,
            is_same_boot: binaries.is_same_boot(survey.kernel_text),
            kernel_text: survey.kernel_text.filter(|&address| address != 0),
            events,
            records: Records::new(file, header.data.clone())?,
            survey,
            blocks_read: 0,
            converter: Converter {
                header,
                binaries,
                sampled,
                counters: FxHashMap::default(),
                end_ns,
                malformed: 0,
                has_idle_samples: false,
                has_kernel_frames: false,
            },
        })
    }

    pub fn meta(&self) -> Meta {
        let header = &self.converter.header;
        let clock = header.attrs.iter().find(|attr| attr.is_clock());
        Meta {
            command: scoville_profile::secrets::mask_words(&header.command),
            sampler: Meta::PERF_DATA.to_owned(),
            period_ns: clock.map_or(0, Attr::period),
            host: header.host.clone().unwrap_or_default(),
            lacks_cpu: clock.is_none(),
            lacks_times: self.survey.first_ns.is_none(),
            ..Meta::default()
        }
    }

    pub fn is_whole(&self) -> bool {
        self.converter.header.is_finished && self.survey.damage.is_none()
    }

    /// What limits the profile that was made from all of this file's events.
    pub fn findings(&self, profile: &Profile) -> Vec<Finding> {
        let Converter { header, binaries, malformed, .. } = &self.converter;
        let mut findings = Vec::new();
        if !self.is_whole() {
            let fault = match &self.survey.damage {
                Some(error) if header.is_finished => format!("is damaged: {error}"),
                _ => "ends early, as when perf is killed or the disk fills".to_owned(),
            };
            let message = format!("The perf.data file {fault}. The records before that are shown.");
            findings.push(Finding::new(INCOMPLETE, message).with_fix("Record again if you need the rest."));
        }
        if *malformed > 0 {
            let message = format!("{malformed} records of the perf.data file are malformed, and were left out.");
            findings.push(Finding::new(INCOMPLETE, message));
        }
        for attr in header.attrs.iter().filter(|attr| !attr.is_dummy()) {
            let (code, place) = match (attr.excludes_kernel(), attr.excludes_user()) {
                (true, _) => ("kernel-not-recorded", "the kernel"),
                (_, true) => ("user-not-recorded", "the program's own code"),
                _ => continue,
            };
            findings.push(Finding::new(
                code,
                format!("perf did not sample {} in {place}, so its total leaves that out.", attr.name()),
            ));
        }
        if self.converter.has_kernel_frames && !self.is_same_boot {
            let message = "Kernel functions are not named: the recording is from another boot or machine, \
                           or this user may not see the kernel's symbols.";
            findings.push(Finding::new("kernel-not-named", message));
        }
        if self.converter.has_idle_samples {
            findings.push(Finding::new("idle-left-out", "Samples of idle CPUs are left out."));
        }
        let used =
            profile.modules_in_stacks().filter(|module| binaries.unverified.contains(&text::to_path(&module.path)));
        let names: Vec<String> = used.map(|module| module.name()).collect();
        if !names.is_empty() {
            let message = format!(
                "perf recorded no build id for {}. Only a file's inode and time show that it is the recorded build.",
                names.join(", ")
            );
            findings.push(
                Finding::new("unverified-build", message)
                    .with_fix("Link with `--build-id`, and record with `perf record --buildid-mmap`."),
            );
        }
        findings
    }
}

impl Converter {
    /// `None` for a malformed record.
    fn convert(&mut self, raw: RawRecord, out: &mut Vec<Event>) -> Option<()> {
        let attr = self.header.attr_of(raw)?;
        let layout = self.header.attrs[attr].layout;
        let mut identity = layout.identity(raw)?;
        let mut record = layout.parse(raw, &mut identity)?;
        identity.time_ns = identity.time_ns.min(self.end_ns);
        match &mut record {
            Record::Sample(_) if identity.tid == 0 && layout.has(PERF_SAMPLE_TID) => self.has_idle_samples = true,
            Record::Sample(sample) => {
                for (attr, weight) in self.weights(attr, identity.tid, sample) {
                    let Some(sampled) = self.sampled[attr] else { continue };
                    let mut snapshot = sample.snapshot(layout.arch, Origin::File);
                    snapshot.is_late = self.header.attrs[attr].is_a_timer();
                    self.has_kernel_frames |= !snapshot.kernel.is_empty();
                    let sample = Sample { sampled, weight: weight.min(MAX_AMOUNT - 1), snapshot };
                    out.push(identity.event(EventKind::Sample(sample.into())));
                }
            }
            Record::Map(..) if raw.cpu_mode() != PERF_RECORD_MISC_USER => return Some(()),
            Record::Map(mapping, id) => self.binaries.open(mapping, *id, &self.header),
            _ => {}
        }
        record.append_events(identity, None, out);
        Some(())
    }

    /// Each attribute that a sample counts for, and how much. A group's leader may bring the totals of all its events.
    fn weights(&mut self, attr: usize, tid: u32, sample: &SampleRecord) -> Vec<(usize, u64)> {
        let leader = &self.header.attrs[attr];
        if sample.counters.iter().all(|counter| counter.id == 0) {
            return vec![(attr, sample.period.unwrap_or_else(|| leader.period()))];
        }
        let owner = if leader.is_inherited() { tid } else { 0 };
        let mut weights = Vec::new();
        for counter in &sample.counters {
            let before = self.counters.insert((counter.id, owner), counter.value).unwrap_or(0);
            if let Some(&attr) = self.header.attr_by_id.get(&counter.id).filter(|_| counter.value > before) {
                weights.push((attr, counter.value - before));
            }
        }
        weights
    }
}

impl Source for PerfData {
    fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
        for _ in 0..BLOCK_RECORDS {
            let Some(record) = self.records.next() else { return Progress::Ended };
            if record.kind < PERF_RECORD_USER_TYPE_START && self.converter.convert(record, out).is_none() {
                self.converter.malformed += 1;
            }
        }
        self.blocks_read += 1;
        // Among records of one time, the file's order holds, so those of that very time need not wait.
        Progress::Until(self.survey.earliest_ns.get(self.blocks_read).copied().unwrap_or(u64::MAX))
    }
}

impl Host for PerfData {
    fn perf_map(&self, pid: u32, _: u32) -> Option<File> {
        self.converter.binaries.perf_map(pid)
    }
}
