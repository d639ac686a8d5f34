//! Reads a profile file, keeping all that comes before any damage.

use crate::aggregate::Aggregator;
use crate::chunk::{self, Next};
use crate::limits::{OverLimit, check_message};
use crate::wire::{BATCH_LIMITS, META_LIMITS, NAMES_LIMITS};
use crate::*;
use prost::Message;
use std::io::{self, Read};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a scoville profile; record one with `scoville PROGRAM`")]
    NotAProfile,
    #[error("it has format version {0}, and this scoville reads up to {FORMAT_VERSION}; install a newer scoville")]
    Newer(u32),
    #[error("it is cut short or damaged before its first record; record it again")]
    NoRecords,
    #[error(transparent)]
    OverLimit(#[from] OverLimit),
}

/// Whether a file that begins with these bytes claims to be a profile.
pub fn is_profile(start: &[u8]) -> bool {
    start.starts_with(chunk::MAGIC)
}

/// Reads a profile. One that was cut short comes back with a finding, and perhaps without names.
/// Its observations are only counted; [`observations`] gives them.
pub fn read(mut input: impl Read, detail: Detail) -> Result<Profile, ReadError> {
    let (version, meta) = read_start(&mut input)?;
    let mut loader = Loader {
        profile: Profile::new(meta),
        aggregator: Aggregator::new(detail),
        observed: Aggregator::new(Detail::Totals),
        version,
    };
    if version == 1 {
        loader.profile.attributes = version1::attributes();
    }
    let fault = loop {
        let loaded = match chunk::next(&mut input)? {
            Next::Chunk { kind: chunk::END, .. } => break None,
            Next::Chunk { kind: chunk::BATCH, body } => {
                check_message(&body, &BATCH_LIMITS)?;
                loader.add_batch(&body)
            }
            Next::Chunk { kind: chunk::NAMES, body } => {
                check_message(&body, &NAMES_LIMITS)?;
                loader.set_names(&body)
            }
            Next::Chunk { .. } => Ok(()),
            Next::CutShort => break Some("ends early, as when scoville is killed or the disk fills".to_owned()),
            Next::Damaged => Err(Damage::Checksum),
        };
        loader.profile.check_sizes()?;
        if let Err(damage) = loaded {
            break Some(format!("is damaged: {damage}"));
        }
    };
    let mut profile = loader.profile;
    profile.check_depths()?;
    profile.whole = fault.is_none();
    if !profile.whole {
        held::recover(&mut profile);
    }
    if detail == Detail::Totals {
        profile.samples.retain(|sample| !sample.sample_type.is_change());
    }
    // A recording that failed has said why itself.
    if let Some(fault) = fault.filter(|_| profile.findings.iter().all(|finding| finding.code != INCOMPLETE)) {
        let seconds = profile.summary.duration_ns as f64 / 1e9;
        let message = format!("The profile {fault}. Its first {seconds:.1} s are shown.");
        profile.findings.push(Finding::new(INCOMPLETE, message).with_fix("Record again if you need the rest."));
    }
    Ok(profile)
}

/// Goes over a file that has been [`read`] once more, for its observations. It holds one batch at a time, and ends at
/// any damage, which the first reading has reported. The caller checks that each [fits](Observation::fits).
pub fn observations(mut input: impl Read) -> impl Iterator<Item = io::Result<Observation>> {
    let mut is_started = false;
    let mut next_batch = move || {
        if !std::mem::replace(&mut is_started, true) {
            chunk::read_up_to(&mut input, chunk::header().len())?;
        }
        while let Next::Chunk { kind, body } = chunk::next(&mut input)? {
            if kind == chunk::BATCH {
                let batch = check_message(&body, &BATCH_LIMITS).ok().and_then(|()| Batch::decode(&*body).ok());
                return Ok(batch.map(|batch| batch.observations.unwrap_or_default()));
            }
        }
        Ok(None)
    };
    std::iter::from_fn(move || next_batch().transpose()).flat_map(|batch| {
        let (columns, error) = match batch {
            Ok(columns) => (columns, None),
            Err(error) => (Default::default(), Some(Err(error))),
        };
        columns.decoded().map(Ok).chain(error)
    })
}

/// Goes over a file that has been [`read`] once more, for the object files of JITs, each with its module.
pub fn jit_objects(mut input: impl Read) -> io::Result<Vec<(ModuleId, Vec<u8>)>> {
    let (mut objects, mut bytes) = (Vec::new(), 0);
    chunk::read_up_to(&mut input, chunk::header().len())?;
    while let Next::Chunk { kind, body } = chunk::next(&mut input)? {
        if let (chunk::JIT_OBJECT, Some((module, object))) = (kind, body.split_first_chunk()) {
            bytes += body.len();
            if bytes > chunk::MAX_CHUNK_BYTES {
                break;
            }
            objects.push((ModuleId::from_le_bytes(*module), object.to_vec()));
        }
    }
    Ok(objects)
}

fn read_start(input: &mut impl Read) -> Result<(u32, Meta), ReadError> {
    let header = chunk::read_up_to(input, chunk::header().len())?;
    let Some(version) = header.strip_prefix(chunk::MAGIC) else {
        let is_cut = chunk::MAGIC.starts_with(&header);
        return Err(if is_cut { ReadError::NoRecords } else { ReadError::NotAProfile });
    };
    let version = u32::from_le_bytes(version.try_into().map_err(|_| ReadError::NoRecords)?);
    if version > FORMAT_VERSION {
        return Err(ReadError::Newer(version));
    }
    let Next::Chunk { kind: chunk::META, body } = chunk::next(input)? else { return Err(ReadError::NoRecords) };
    check_message(&body, &META_LIMITS)?;
    Ok((version, Meta::decode(&*body).map_err(|_| ReadError::NoRecords)?))
}

#[derive(Debug, thiserror::Error)]
enum Damage {
    #[error("a chunk does not fit its length or its checksum")]
    Checksum,
    #[error("a chunk cannot be decoded")]
    Encoding(#[from] prost::DecodeError),
    #[error("{0} is out of range")]
    OutOfRange(&'static str),
}

fn require(is_sound: bool, what: &'static str) -> Result<(), Damage> {
    if is_sound { Ok(()) } else { Err(Damage::OutOfRange(what)) }
}

fn within<T>(id: u32, table: &[T]) -> bool {
    (id as usize) < table.len()
}

/// Admits an entry only when all that it refers to is defined.
struct Loader {
    profile: Profile,
    aggregator: Aggregator,
    observed: Aggregator,
    version: u32,
}

impl Loader {
    fn add_batch(&mut self, body: &[u8]) -> Result<(), Damage> {
        let mut batch = Batch::decode(body)?;
        if self.version == 1 {
            version1::upgrade(&mut batch);
        }
        self.add_definitions(&mut batch)?;
        let profile = &mut self.profile;
        for sample in batch.samples() {
            let is_defined = within(sample.thread, &profile.threads)
                && within(sample.stack, &profile.stacks)
                && sample.stack != EMPTY_STACK
                && within(sample.attributes, &profile.attributes)
                && profile.has_type(sample.sample_type);
            require(is_defined && sample.time_ns.max(sample.weight) < MAX_AMOUNT, "a sample")?;
            // A file that is cut short needs its changes for its peak.
            match sample.sample_type.is_change() {
                true => profile.samples.push(sample),
                false => self.aggregator.record(profile, sample),
            }
        }
        for observation in batch.observations.take().unwrap_or_default().decoded() {
            require(observation.fits(profile), "an observation")?;
            profile.count(&observation, &mut self.observed);
        }
        for &span in &batch.spans {
            let is_defined = within(span.thread, &profile.threads) && within(span.name, &profile.span_names);
            require(is_defined && span.start_ns.max(span.duration_ns) < MAX_AMOUNT, "a span")?;
            if self.aggregator.detail != Detail::Totals {
                profile.spans.push(span);
            }
        }
        profile.counters.append(&mut batch.counters);
        profile.findings.append(&mut batch.findings);
        profile.summary = batch.summary.unwrap_or(profile.summary);
        Ok(())
    }

    fn add_definitions(&mut self, batch: &mut Batch) -> Result<(), Damage> {
        let profile = &mut self.profile;
        profile.modules.append(&mut batch.modules);
        profile.scripts.append(&mut batch.scripts);
        profile.pools.append(&mut batch.pools);
        profile.events.append(&mut batch.events);
        profile.attributes.append(&mut batch.attributes);
        profile.span_names.append(&mut batch.span_names);
        for frame in batch.frames() {
            let is_defined = match frame {
                Frame::Native { module, .. } => within(module, &profile.modules),
                Frame::Script { function, .. } => within(function, &profile.scripts),
                Frame::Handover { to, .. } => within(to, &profile.pools),
                Frame::Gap(_) | Frame::Label(_) => true,
            };
            require(is_defined, "a frame")?;
            profile.frames.push(frame);
        }
        for node in batch.stacks(profile.stacks.len() as StackId) {
            let node = node.ok_or(Damage::OutOfRange("a stack's parent"))?;
            require(within(node.frame, &profile.frames), "a stack's frame")?;
            profile.stacks.push(node);
        }
        for entry in batch.threads.drain(..) {
            if entry.id as usize == profile.threads.len() {
                profile.threads.push(entry.thread);
            } else {
                *profile.threads.get_mut(entry.id as usize).ok_or(Damage::OutOfRange("a thread"))? = entry.thread;
            }
        }
        Ok(())
    }

    fn set_names(&mut self, body: &[u8]) -> Result<(), Damage> {
        let names = Names::decode(body)?;
        let is_file = |file: Option<FileId>| file.is_none_or(|file| within(file, &names.files));
        let is_place = |place: &Place| within(place.function, &names.functions) && is_file(place.file);
        require(names.frames.len() == self.profile.frames.len(), "the number of named frames")?;
        for frame in &names.frames {
            let is_filled =
                !frame.places.is_empty() && frame.by_caller.iter().all(|variant| !variant.places.is_empty());
            let has_callee = frame.tail_called.is_none_or(|module| within(module, &self.profile.modules));
            require(is_filled && has_callee && frame.all_places().all(is_place), "a named frame")?;
        }
        for function in &names.functions {
            let has_module = function.module.is_none_or(|module| within(module, &self.profile.modules));
            require(has_module && is_file(function.file), "a function")?;
        }
        for listing in &names.listings {
            let has_files = listing.instructions.iter().all(|instruction| is_file(instruction.file));
            let has_module = listing.module.is_none_or(|module| within(module, &self.profile.modules));
            require(has_files && has_module && within(listing.function, &names.functions), "a listing")?;
        }
        self.profile.names = names;
        Ok(())
    }
}
