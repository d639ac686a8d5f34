//! Writes the file format: the start, any number of batches, and then the names.

use crate::{Batch, Meta, ModuleId, Profile, chunk};
use prost::Message;
use std::io::{self, Write};

/// Each batch goes to its output at once. A failure must not end a recording, so only the last call returns it.
pub struct Writer<W> {
    pub output: W,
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

    pub fn begin(&mut self, meta: &Meta) {
        self.write(chunk::encode(chunk::META, &meta.encode_to_vec()).map(|meta| [chunk::header(), meta].concat()));
    }

    pub fn append(&mut self, batch: &Batch) {
        self.write(chunk::encode(chunk::BATCH, &batch.encode_to_vec()));
    }

    /// The module has come in a batch.
    pub fn append_jit_object(&mut self, module: ModuleId, object: &[u8]) {
        self.write(chunk::encode(chunk::JIT_OBJECT, &[&module.to_le_bytes(), object].concat()));
    }

    /// The profile is named, and all the rest of it has come in batches.
    pub fn finish(&mut self, profile: &Profile) -> io::Result<()> {
        self.write(chunk::encode(chunk::NAMES, &profile.names.encode_to_vec()));
        if profile.whole {
            self.write(chunk::encode(chunk::END, &[]));
        }
        self.failure.take().map_or(Ok(()), Err)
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
