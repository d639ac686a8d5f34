//! The bytes of a profile that is being recorded. The join reads them again, from the file where that is possible.

use scoville_profile::{Builder, Names, Profile, Writer};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

/// Writing to it never fails. What the file does not take, or cannot give back, stays in memory.
#[derive(Default)]
pub struct Journal {
    file: Option<File>,
    /// False for a pipe or a device.
    is_regular: bool,
    /// How many of the first bytes are in the file.
    written: u64,
    rest: Vec<u8>,
    pub failure: Option<io::Error>,
}

impl Journal {
    pub fn to(file: File) -> Self {
        Self { is_regular: file.metadata().is_ok_and(|file| file.is_file()), file: Some(file), ..Self::default() }
    }

    fn reader(&self) -> io::Result<impl Read> {
        let start: Box<dyn Read> = match self.file.as_ref().filter(|_| self.written > 0) {
            Some(mut file) => Box::new(BufReader::new(file.rewind().map(|()| file)?.take(self.written))),
            None => Box::new(io::empty()),
        };
        Ok(start.chain(&*self.rest))
    }
}

impl Write for Journal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let (Some(file), None) = (&mut self.file, &self.failure) {
            self.failure = file.write_all(bytes).err();
        }
        match self.is_regular && self.failure.is_none() {
            true => self.written += bytes.len() as u64,
            false => self.rest.extend(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Names and closes a profile, and joins it as a reader of its file would. Also returns whether that file is whole.
pub fn close(
    mut writer: Writer<Journal>,
    mut builder: Builder,
    is_whole: bool,
    symbolize: impl FnOnce(&Profile) -> Names,
) -> (Profile, io::Result<()>) {
    builder.flush(&mut writer);
    let (names, detail) = (symbolize(builder.profile()), builder.detail());
    let mut profile = Profile { whole: is_whole, ..builder.finish(names) };
    let written = writer.finish(&profile).and(writer.output.failure.take().map_or(Ok(()), Err));
    let read = crate::saved::join(&mut profile, || writer.output.reader(), detail);
    (profile, written.and(read))
}
