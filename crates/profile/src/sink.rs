//! Where a profile goes while it is recorded.

use crate::{Batch, Meta, Profile, chunk};
use prost::Message;
use std::io::{self, Write};

/// It gets the start, any number of batches, and then the finished profile.
///
/// A sink that fails must not end the recording, so only the last call returns its error.
pub trait Sink {
    fn begin(&mut self, meta: &Meta);
    fn append(&mut self, batch: &Batch);
    /// The profile is named, and all its samples have come in batches.
    fn finish(&mut self, profile: &Profile) -> io::Result<()>;
}

/// For a profile that is only shown.
pub struct Discard;

impl Sink for Discard {
    fn begin(&mut self, _: &Meta) {}

    fn append(&mut self, _: &Batch) {}

    fn finish(&mut self, _: &Profile) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the file format. Each batch goes to the operating system at once, where it survives this process.
pub struct Writer<W> {
    output: W,
    failure: Option<io::Error>,
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Self { output, failure: None }
    }

    fn write(&mut self, bytes: io::Result<Vec<u8>>) {
        if self.failure.is_none() {
            self.failure = bytes.and_then(|bytes| self.output.write_all(&bytes)).err();
        }
    }
}

impl Profile {
    /// Writes a named profile that holds every sample's time.
    pub fn write(&self, output: impl Write) -> io::Result<()> {
        const IN_ONE_BATCH: usize = 1 << 16;
        let mut writer = Writer::new(output);
        writer.begin(&self.meta);
        writer.append(&Batch::of_tables(self));
        for samples in self.samples.chunks(IN_ONE_BATCH) {
            let mut batch = Batch::default();
            batch.set_samples(samples);
            writer.append(&batch);
        }
        for spans in self.spans.chunks(IN_ONE_BATCH) {
            let mut batch = Batch::default();
            batch.spans = spans.to_vec();
            writer.append(&batch);
        }
        writer.finish(self)
    }
}

impl<W: Write> Sink for Writer<W> {
    fn begin(&mut self, meta: &Meta) {
        self.write(chunk::encode(chunk::META, &meta.encode_to_vec()).map(|meta| [chunk::header(), meta].concat()));
    }

    fn append(&mut self, batch: &Batch) {
        self.write(chunk::encode(chunk::BATCH, &batch.encode_to_vec()));
    }

    fn finish(&mut self, profile: &Profile) -> io::Result<()> {
        self.write(chunk::encode(chunk::NAMES, &profile.names.encode_to_vec()));
        if profile.whole {
            self.write(chunk::encode(chunk::END, &[]));
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}
