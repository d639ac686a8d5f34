//! From pprof's message to a profile. Each location becomes one frame.

use crate::{Error, proto};
use rustc_hash::FxHashMap;
use scoville_profile::limits::{ATTRIBUTES, DEPTH};
use scoville_profile::*;
use std::sync::Arc;

/// The labels in which scoville's own export keeps a sample's thread.
const THREAD: &str = "thread";
const PROCESS: &str = "process";
/// One text may be used any number of times, and each use is a copy.
const LONGEST_TEXT: usize = 4096;

struct Converter<'a> {
    message: &'a proto::Profile,
    strings: Vec<Arc<str>>,
    profile: Profile,
    places: Vec<Vec<GivenPlace>>,
    /// By the id of a location.
    frames: FxHashMap<u64, FrameId>,
    stacks: FxHashMap<StackNode, StackId>,
    /// By the labels for the thread and the process.
    threads: Numbered<(u64, u64)>,
    attributes: FxHashMap<Vec<(u64, u64, i64)>, AttributesId>,
}

/// What each of a sample's values is.
struct Columns {
    /// The one that counts samples.
    counts: Option<usize>,
    /// The others, the default first.
    types: Vec<(usize, SampleType)>,
}

fn undefined(what: &str) -> Error {
    Error::Damaged(format!("it refers to a {what} that it does not have"))
}

pub fn convert(message: &proto::Profile) -> Result<(Profile, Vec<Vec<GivenPlace>>), Error> {
    let meta = Meta {
        sampler: Meta::PPROF.to_owned(),
        started_unix_ns: message.time_nanos,
        lacks_cpu: true,
        lacks_times: true,
        ..Meta::default()
    };
    let mut converter = Converter {
        message,
        strings: message
            .string_table
            .iter()
            .map(|bytes| text::from_bytes(&bytes[..bytes.len().min(LONGEST_TEXT)]).into())
            .collect(),
        profile: Profile { whole: true, ..Profile::new(meta) },
        places: Vec::new(),
        frames: FxHashMap::default(),
        stacks: FxHashMap::default(),
        threads: Numbered::default(),
        attributes: FxHashMap::from_iter([(Vec::new(), NO_ATTRIBUTES)]),
    };
    converter.profile.summary.duration_ns = message.duration_nanos.min(MAX_AMOUNT - 1);
    converter.add_frames()?;
    converter.add_samples()?;
    converter.add_threads()?;
    converter.profile.check_sizes()?;
    converter.profile.check_depths()?;
    Ok((converter.profile, converter.places))
}

/// scoville's own export has these as functions.
fn frame_named(name: &str) -> Option<Frame> {
    if !name.starts_with('[') {
        return None;
    }
    let gaps = (0..).map_while(|number| Gap::try_from(number).ok()).map(|gap| (gap.name(), Frame::Gap(gap)));
    let labels = (0..).map_while(|number| Label::try_from(number).ok());
    let mut known = gaps.chain(labels.map(|label| (label.name().to_owned(), Frame::Label(label))));
    known.find(|(known, _)| known == name).map(|(_, frame)| frame)
}

impl Converter<'_> {
    fn string(&self, index: u64) -> Result<&Arc<str>, Error> {
        usize::try_from(index).ok().and_then(|index| self.strings.get(index)).ok_or_else(|| undefined("string"))
    }

    fn add_frames(&mut self) -> Result<(), Error> {
        let mut modules = FxHashMap::default();
        for mapping in &self.message.mapping {
            let module = match &**self.string(mapping.filename)? {
                "" => continue,
                name => Module { path: name.into(), kind: ModuleKind::Unreadable as i32, ..Module::default() },
            };
            modules.insert(mapping.id, self.profile.modules.len() as ModuleId);
            self.profile.modules.push(module);
        }
        // Go puts the program first.
        self.profile.meta.command.extend(self.profile.modules.first().map(|module| text::from_bytes(&module.path)));
        let unmapped = self.profile.modules.len() as ModuleId;
        self.profile.modules.push(Module {
            path: "[unknown]".into(),
            kind: ModuleKind::Unreadable as i32,
            ..Module::default()
        });

        let functions: FxHashMap<_, _> = self.message.function.iter().map(|function| (function.id, function)).collect();
        for location in &self.message.location {
            let mut places = Vec::new();
            for line in location.line.iter().rev() {
                let function = functions.get(&line.function_id).ok_or_else(|| undefined("function"))?;
                places.push(GivenPlace {
                    name: self.string(function.name)?.clone(),
                    file: self.string(function.filename)?.clone(),
                    first_line: function.start_line.try_into().unwrap_or(0),
                    line: line.line.try_into().unwrap_or(0),
                });
            }
            let module = modules.get(&location.mapping_id).copied().unwrap_or(unmapped);
            let address = if location.address == 0 { UNKNOWN_ADDRESS } else { location.address };
            let frame = places.first().and_then(|place| frame_named(&place.name));
            let id = self.add_frame(frame.unwrap_or(Frame::Native { module, address }), places);
            self.frames.insert(location.id, id);
        }
        Ok(())
    }

    fn add_frame(&mut self, frame: Frame, places: Vec<GivenPlace>) -> FrameId {
        self.profile.frames.push(frame);
        self.places.push(places);
        self.profile.frames.len() as FrameId - 1
    }

    fn columns(&mut self) -> Result<Columns, Error> {
        let message = self.message;
        let mut order: Vec<usize> = (0..message.sample_type.len()).collect();
        let default = message.sample_type.iter().position(|kind| kind.name == message.default_sample_type);
        order[..=default.unwrap_or(message.sample_type.len() - 1)].rotate_right(1);
        let (mut counts, mut types) = (None, Vec::new());
        for column in order {
            let kind = &message.sample_type[column];
            let (name, unit) = (self.string(kind.name)?.clone(), self.string(kind.unit)?.clone());
            let (name, unit) = match (&*name, &*unit) {
                ("samples", "count") if message.sample_type.len() > 1 && counts.is_none() => {
                    counts = Some(column);
                    continue;
                }
                ("cpu", "nanoseconds") if self.profile.meta.lacks_cpu => {
                    (self.profile.meta.lacks_cpu, self.profile.meta.period_ns) = (false, message.period);
                    types.push((column, SampleType::Cpu));
                    continue;
                }
                (name, "nanoseconds") => (name.to_owned(), Unit::Nanoseconds),
                (name, "bytes") => (name.to_owned(), Unit::Bytes),
                (name, "count" | "") => (name.to_owned(), Unit::Count),
                (name, unit) => (format!("{name}-{unit}"), Unit::Count),
            };
            types.push((column, SampleType::Event(self.profile.events.len() as EventId)));
            self.profile.events.push(EventType { name, unit: unit as i32 });
        }
        Ok(Columns { counts, types })
    }

    fn add_samples(&mut self) -> Result<(), Error> {
        let Columns { counts, types } = self.columns()?;
        let no_stack = self.add_frame(Frame::Label(Label::UnknownCode), Vec::new());
        for sample in &self.message.sample {
            if sample.value.len() != self.message.sample_type.len() {
                return Err(Error::Damaged("a sample has the wrong number of values".to_owned()));
            }
            let value = |column: usize| u64::try_from(sample.value[column]).map_err(|_| Error::Negative);
            let count = counts.map_or(Ok(1), value)?.min(u32::MAX.into()) as u32;
            let stack = self.stack(&sample.location_id, no_stack)?;
            let (thread, attributes) = self.labels(&sample.label)?;
            for &(column, sample_type) in &types {
                let weight = value(column)?.min(MAX_AMOUNT - 1);
                if weight > 0 {
                    self.profile.samples.push(Sample {
                        time_ns: 0,
                        weight,
                        thread,
                        stack,
                        count,
                        sample_type,
                        attributes,
                    });
                }
            }
        }
        Ok(())
    }

    fn stack(&mut self, locations: &[u64], no_stack: FrameId) -> Result<StackId, Error> {
        DEPTH.check(locations.len())?;
        let mut stack = if locations.is_empty() { self.child(EMPTY_STACK, no_stack) } else { EMPTY_STACK };
        let mut places = 0;
        for id in locations.iter().rev() {
            let frame = *self.frames.get(id).ok_or_else(|| undefined("location"))?;
            places += self.places[frame as usize].len();
            stack = self.child(stack, frame);
        }
        DEPTH.check(places)?;
        Ok(stack)
    }

    fn child(&mut self, parent: StackId, frame: FrameId) -> StackId {
        *self.stacks.entry(StackNode { parent, frame }).or_insert_with_key(|&node| {
            self.profile.stacks.push(node);
            self.profile.stacks.len() as StackId - 1
        })
    }

    fn labels(&mut self, labels: &[proto::Label]) -> Result<(ThreadId, AttributesId), Error> {
        let (mut thread, mut process, mut others) = (0, 0, Vec::new());
        for label in labels {
            match &**self.string(label.key)? {
                THREAD => thread = label.str,
                PROCESS => process = label.str,
                _ => others.push((label.key, label.str, label.num)),
            }
        }
        others.sort_by_key(|&(key, ..)| key);
        others.dedup_by_key(|&mut (key, ..)| key);
        if !self.attributes.contains_key(&others) {
            let mut entries = Vec::new();
            for &(key, text, number) in &others {
                let value = if text == 0 { number.to_string() } else { self.string(text)?.to_string() };
                entries.push(Attribute { key: self.string(key)?.to_string(), value });
            }
            ATTRIBUTES.check(self.attributes.len() + 1)?;
            self.attributes.insert(others.clone(), self.profile.attributes.len() as AttributesId);
            self.profile.attributes.push(Attributes { entries });
        }
        Ok((self.threads.id((thread, process)), self.attributes[&others]))
    }

    /// The format has no threads of its own. Samples with no label for one share a thread whose number is 0.
    fn add_threads(&mut self) -> Result<(), Error> {
        let program = self.profile.modules[0].name();
        for &(thread, process) in &self.threads.items {
            let label = self.string(thread)?;
            let numbered =
                label.rsplit_once(' ').and_then(|(name, tid)| Some((name, tid.parse().ok()?))).filter(|_| process != 0);
            let (name, tid) = numbered.unwrap_or((if label.is_empty() { "all threads" } else { label }, 0));
            let process_name = if process == 0 { program.clone() } else { self.string(process)?.to_string() };
            let thread = Thread { pid: 0, tid, name: name.to_owned(), process_name, ..Thread::default() };
            self.profile.threads.push(thread);
        }
        Ok(())
    }
}
