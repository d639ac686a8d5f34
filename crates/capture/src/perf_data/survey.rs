//! The first pass over a file's records.

use super::Error;
use super::header::Header;
use super::records::{PERF_RECORD_USER_TYPE_START, Records};
use crate::perf_record::*;
use scoville_events::Fields;
use scoville_profile::limits::Limit;
use std::fs::File;
use std::io;

/// The second pass reads this many records between two sortings.
pub const BLOCK_RECORDS: usize = 1024;
const RECORDS: Limit = Limit { what: "records", most: 500_000_000 };

#[derive(Default)]
pub struct Survey {
    /// For each block, the earliest time of any record in it or after it.
    pub earliest_ns: Vec<u64>,
    /// Of the records that have a time.
    pub first_ns: Option<u64>,
    pub last_ns: u64,
    /// Where the kernel's `_text` symbol lay.
    pub kernel_text: Option<u64>,
    pub damage: Option<io::Error>,
}

impl Survey {
    /// Also completes the header of a file that came through a pipe.
    pub fn of(file: &File, header: &mut Header) -> Result<Self, Error> {
        let (mut survey, mut count) = (Self::default(), 0);
        let mut records = Records::new(file, header.data.clone())?;
        while let Some(record) = records.next() {
            if count % BLOCK_RECORDS == 0 {
                RECORDS.check(count)?;
                survey.earliest_ns.push(u64::MAX);
            }
            count += 1;
            if record.kind >= PERF_RECORD_USER_TYPE_START {
                header.add_record(record)?;
            } else if let Some(identity) =
                header.attr_of(record).and_then(|attr| header.attrs[attr].layout.identity(record))
            {
                survey.note(record, identity.time_ns);
            }
        }
        for index in (1..survey.earliest_ns.len()).rev() {
            survey.earliest_ns[index - 1] = survey.earliest_ns[index - 1].min(survey.earliest_ns[index]);
        }
        Ok(Self { damage: records.damage, ..survey })
    }

    fn note(&mut self, record: RawRecord, time_ns: u64) {
        if time_ns != 0 {
            self.first_ns = Some(self.first_ns.map_or(time_ns, |first_ns| first_ns.min(time_ns)));
            self.last_ns = self.last_ns.max(time_ns);
        }
        // perf ends a file with some of these, which have no time and give no event.
        if let Some(earliest_ns) = self.earliest_ns.last_mut().filter(|_| record.kind != PERF_RECORD_LOST_SAMPLES) {
            *earliest_ns = time_ns.min(*earliest_ns);
        }
        if self.kernel_text.is_none() {
            self.kernel_text = kernel_text_in(record);
        }
    }
}

/// perf describes the kernel as a mapping whose offset is the address of the symbol that ends its name.
fn kernel_text_in(record: RawRecord) -> Option<u64> {
    const NAME: &[u8] = b"[kernel.kallsyms]_text\0";
    if ![PERF_RECORD_MMAP, PERF_RECORD_MMAP2].contains(&record.kind) || record.cpu_mode() != PERF_RECORD_MISC_KERNEL {
        return None;
    }
    let mut fields = Fields(record.body);
    let (_ids, _start, _length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
    fields.0.windows(NAME.len()).any(|bytes| bytes == NAME).then_some(offset)
}
