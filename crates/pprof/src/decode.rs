//! From a file's bytes, gzipped or not, to its message.

use crate::{Error, proto};
use prost::Message;
use scoville_profile::limits::*;
use std::io::{BufRead, BufReader, Read};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const BYTES: Limit = Limit { what: "bytes once unpacked", most: 256 << 20 };
const SAMPLES: Limit = Limit { what: "samples", most: 4_000_000 };
const LOCATIONS: Limit = Limit { what: "locations", most: 4_000_000 };
const LOCATION_IDS: Limit = Limit { what: "frames in all its samples together", most: 50_000_000 };

static SAMPLE_LIMITS: [Repeated; 3] =
    [Repeated::numbers(1, LOCATION_IDS), Repeated::numbers(2, RECORDS), Repeated::messages(3, RECORDS, &[])];
static LOCATION_LIMITS: [Repeated; 1] = [Repeated::messages(4, LINES, &[])];
static LIMITS: [Repeated; 6] = [
    Repeated::messages(1, EVENTS, &[]),
    Repeated::messages(2, SAMPLES, &SAMPLE_LIMITS),
    Repeated::messages(3, MODULES, &[]),
    Repeated::messages(4, LOCATIONS, &LOCATION_LIMITS),
    Repeated::messages(5, FUNCTIONS, &[]),
    Repeated::messages(6, TEXTS, &[]),
];

/// The format has no mark of its own. A plain file begins with one of the fields that writers put first.
pub fn may_be_pprof(start: &[u8]) -> bool {
    const SAMPLE_TYPE: u8 = 1 << 3 | 2;
    const STRING_TABLE: u8 = 6 << 3 | 2;
    const TIME_NANOS: u8 = 9 << 3;
    const PERIOD_TYPE: u8 = 11 << 3 | 2;
    start.starts_with(GZIP_MAGIC) || matches!(start, [SAMPLE_TYPE | STRING_TABLE | TIME_NANOS | PERIOD_TYPE, ..])
}

pub fn decode(input: impl Read) -> Result<proto::Profile, Error> {
    let mut input = BufReader::new(input);
    let input: Box<dyn Read> = if input.fill_buf()?.starts_with(GZIP_MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(input))
    } else {
        Box::new(input)
    };
    let mut bytes = Vec::new();
    input.take(BYTES.most as u64 + 1).read_to_end(&mut bytes)?;
    BYTES.check(bytes.len())?;
    check_message(&bytes, &LIMITS)?;
    let mut message = proto::Profile::default();
    match message.merge(&*bytes) {
        Err(error) if !message.sample_type.is_empty() && !message.sample.is_empty() => {
            Err(Error::Damaged(error.to_string()))
        }
        Ok(()) if !message.sample_type.is_empty() && message.string_table.first().is_some_and(Vec::is_empty) => {
            Ok(message)
        }
        _ => Err(Error::NotPprof),
    }
}
