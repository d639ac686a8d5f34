//! Reads a profile file, keeping all that comes before any damage.

use crate::chunk::{self, Next};
use crate::wire::{Batch, SampleKeeper};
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
}

/// Whether a file that begins with these bytes claims to be a profile.
pub fn is_profile(start: &[u8]) -> bool {
    start.starts_with(chunk::MAGIC)
}

/// Reads a profile. One that was cut short comes back with a finding, and perhaps without names.
pub fn read(mut input: impl Read, detail: Detail) -> Result<Profile, ReadError> {
    let meta = read_start(&mut input)?;
    let mut loader = Loader { profile: Profile::new(meta), keeper: SampleKeeper::new(detail), depths: vec![0] };
    let fault = loop {
        let loaded = match chunk::next(&mut input)? {
            Next::Chunk { kind: chunk::END, .. } => return Ok(Profile { whole: true, ..loader.profile }),
            Next::Chunk { kind: chunk::BATCH, body } => {
                Batch::decode(&*body).ok().and_then(|batch| loader.add_batch(batch))
            }
            Next::Chunk { kind: chunk::NAMES, body } => {
                Names::decode(&*body).ok().and_then(|names| loader.set_names(names))
            }
            Next::Chunk { .. } => Some(()),
            Next::CutShort => break "ends early, as when scoville is killed or the disk fills",
            Next::Damaged => None,
        };
        if loaded.is_none() {
            break "is damaged";
        }
    };
    let mut profile = loader.profile;
    let seconds = profile.summary.duration_ns as f64 / 1e9;
    let message = format!("The profile {fault}. Its first {seconds:.1} s are shown.");
    profile.findings.push(Finding::new("incomplete-profile", message).with_fix("Record again if you need the rest."));
    Ok(profile)
}

fn read_start(input: &mut impl Read) -> Result<Meta, ReadError> {
    let header = chunk::read_up_to(input, chunk::header().len())?;
    let Some(version) = header.strip_prefix(chunk::MAGIC) else {
        let is_cut = chunk::MAGIC.starts_with(&header);
        return Err(if is_cut { ReadError::NoRecords } else { ReadError::NotAProfile });
    };
    let version = u32::from_le_bytes(version.try_into().map_err(|_| ReadError::NoRecords)?);
    if version > FORMAT_VERSION {
        return Err(ReadError::Newer(version));
    }
    match chunk::next(input)? {
        Next::Chunk { kind: chunk::META, body } => Meta::decode(&*body).map_err(|_| ReadError::NoRecords),
        _ => Err(ReadError::NoRecords),
    }
}

/// Admits an entry only when all that it refers to is defined. `None` means damage.
struct Loader {
    profile: Profile,
    keeper: SampleKeeper,
    depths: Vec<u32>,
}

fn within<T>(id: u32, table: &[T]) -> bool {
    (id as usize) < table.len()
}

/// Times and weights stay far enough below the integer limit to be added to each other.
const MAX_AMOUNT: u64 = 1 << 60;

impl Loader {
    fn add_batch(&mut self, mut batch: Batch) -> Option<()> {
        let profile = &mut self.profile;
        profile.modules.append(&mut batch.modules);
        profile.scripts.append(&mut batch.scripts);
        for frame in batch.frames() {
            let is_defined = match frame {
                Frame::Native { module, .. } => within(module, &profile.modules),
                Frame::Script { function, .. } => within(function, &profile.scripts),
                Frame::Gap(_) | Frame::Label(_) => true,
            };
            is_defined.then(|| profile.frames.push(frame))?;
        }
        for node in batch.stacks(profile.stacks.len() as StackId) {
            let node = node.filter(|node| within(node.frame, &profile.frames))?;
            let depth = self.depths.get(node.parent as usize)? + 1;
            (depth as usize <= MAX_STACK_DEPTH).then(|| self.depths.push(depth))?;
            profile.stacks.push(node);
        }
        for entry in batch.threads.drain(..) {
            if entry.id as usize == profile.threads.len() {
                profile.threads.push(entry.thread);
            } else {
                *profile.threads.get_mut(entry.id as usize)? = entry.thread;
            }
        }
        for sample in batch.samples() {
            let is_sound = within(sample.thread, &profile.threads)
                && within(sample.stack, &profile.stacks)
                && sample.stack != EMPTY_STACK
                && sample.time_ns.max(sample.weight) < MAX_AMOUNT;
            is_sound.then(|| self.keeper.keep(&mut profile.samples, sample))?;
        }
        profile.span_names.append(&mut batch.span_names);
        for span in &batch.spans {
            let is_sound = within(span.thread, &profile.threads)
                && within(span.name, &profile.span_names)
                && span.start_ns.max(span.duration_ns) < MAX_AMOUNT;
            is_sound.then(|| profile.spans.extend((self.keeper.detail == Detail::Times).then_some(*span)))?;
        }
        profile.counters.append(&mut batch.counters);
        profile.findings.append(&mut batch.findings);
        profile.summary = batch.summary.unwrap_or(profile.summary);
        Some(())
    }

    fn set_names(&mut self, names: Names) -> Option<()> {
        let is_file = |file: Option<FileId>| file.is_none_or(|file| within(file, &names.files));
        let is_place = |place: &Place| within(place.function, &names.functions) && is_file(place.file);
        let is_sound = names.frames.len() == self.profile.frames.len()
            && names.frames.iter().all(|frame| !frame.places.is_empty() && frame.places.iter().all(is_place))
            && names.functions.iter().all(|function| {
                is_file(function.file) && function.module.is_none_or(|module| within(module, &self.profile.modules))
            })
            && names.listings.iter().all(|listing| {
                within(listing.function, &names.functions) && listing.instructions.iter().all(|one| is_file(one.file))
            });
        is_sound.then(|| self.profile.names = names)
    }
}
