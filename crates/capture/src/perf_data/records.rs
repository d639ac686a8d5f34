//! The records of a file's data section: first the plain ones, then those that `perf record -z` compressed.

use crate::perf_record::RawRecord;
use ruzstd::decoding::StreamingDecoder;
use scoville_events::Fields;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

/// Each of these two is followed by data that its size does not count.
const PERF_RECORD_HEADER_TRACING_DATA: u32 = 66;
const PERF_RECORD_AUXTRACE: u32 = 71;
const PERF_RECORD_COMPRESSED: u32 = 81;
const PERF_RECORD_COMPRESSED2: u32 = 83;
/// The kinds from here up are perf's own, not the kernel's.
pub const PERF_RECORD_USER_TYPE_START: u32 = 64;
/// perf compresses a whole recording as one zstd frame, and never ends it. This empty block does.
const LAST_BLOCK: &[u8] = &[1, 0, 0];
const BUFFER_BYTES: usize = 256 << 10;

fn malformed(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

/// Cuts a stream of bytes into records.
struct Splitter {
    input: Box<dyn BufRead>,
    bytes: Vec<u8>,
}

impl Splitter {
    fn new(input: impl Read + 'static) -> Self {
        Self { input: Box::new(BufReader::with_capacity(BUFFER_BYTES, input)), bytes: Vec::new() }
    }

    fn of_file(file: &File, data: &Range<u64>) -> io::Result<Self> {
        let mut file = file.try_clone()?;
        file.seek(SeekFrom::Start(data.start))?;
        Ok(Self::new(file.take(data.end - data.start)))
    }

    fn current(&self) -> io::Result<RawRecord<'_>> {
        RawRecord::new(&self.bytes).ok_or_else(|| malformed("a record is shorter than its header"))
    }

    /// False at the end.
    fn advance(&mut self) -> io::Result<bool> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut header = [0; RawRecord::HEADER_BYTES];
        self.input.read_exact(&mut header)?;
        self.bytes.resize(RawRecord::size_in(&header).unwrap_or(0), 0);
        header.as_slice().chain(&mut self.input).read_exact(&mut self.bytes)?;
        let record = self.current()?;
        let trailing = match record.kind {
            PERF_RECORD_HEADER_TRACING_DATA => Fields(record.body).u32().map(u64::from),
            PERF_RECORD_AUXTRACE => Fields(record.body).u64(),
            _ => None,
        };
        if let Some(length) = trailing {
            io::copy(&mut self.input.by_ref().take(length), &mut io::sink())?;
        }
        Ok(true)
    }
}

fn compressed_part(record: RawRecord<'_>) -> Option<&[u8]> {
    let mut fields = Fields(record.body);
    match record.kind {
        PERF_RECORD_COMPRESSED => Some(record.body),
        PERF_RECORD_COMPRESSED2 => fields.u64().and_then(|size| fields.bytes(size as usize)),
        _ => None,
    }
}

/// The contents of all compressed records, as one stream.
struct Compressed {
    records: Splitter,
    part: io::Cursor<Vec<u8>>,
}

impl Read for Compressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.part.fill_buf()?.is_empty() && self.records.advance()? {
            self.part = io::Cursor::new(compressed_part(self.records.current()?).unwrap_or_default().to_vec());
        }
        self.part.read(buffer)
    }
}

/// It moves the file's position, so only one may be in use at a time.
pub struct Records {
    file: File,
    data: Range<u64>,
    splitter: Splitter,
    has_compressed_ahead: bool,
    /// What ended the records before their end.
    pub damage: Option<io::Error>,
}

impl Records {
    pub fn new(file: &File, data: Range<u64>) -> io::Result<Self> {
        let splitter = Splitter::of_file(file, &data)?;
        Ok(Self { file: file.try_clone()?, data, splitter, has_compressed_ahead: false, damage: None })
    }

    pub fn next(&mut self) -> Option<RawRecord<'_>> {
        loop {
            match self.splitter.advance() {
                Ok(true) if self.splitter.current().ok().and_then(compressed_part).is_some() => {
                    self.has_compressed_ahead = !self.data.is_empty();
                    continue;
                }
                Ok(true) => return self.splitter.current().ok(),
                Ok(false) => {}
                Err(error) => self.damage = Some(error),
            }
            self.splitter = Splitter::new(io::empty());
            if !std::mem::take(&mut self.has_compressed_ahead) {
                return None;
            }
            match self.unpack() {
                Ok(splitter) => self.splitter = splitter,
                Err(error) => self.damage = Some(error),
            }
        }
    }

    /// It takes the range of the data, so that it is done only once.
    fn unpack(&mut self) -> io::Result<Splitter> {
        let records = Splitter::of_file(&self.file, &std::mem::take(&mut self.data))?;
        let frame = Compressed { records, part: io::Cursor::default() }.chain(LAST_BLOCK);
        Ok(Splitter::new(StreamingDecoder::new(frame).map_err(malformed)?))
    }
}
