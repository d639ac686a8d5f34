//! Decodes the kernel's perf records, from a live buffer or from a file.
//!
//! The names are those of <https://github.com/torvalds/linux/blob/master/include/uapi/linux/perf_event.h>.

pub mod event_kinds;
mod sample;

pub use sample::SampleRecord;

use crate::mapping;
use scoville_events::{Arch, Event, EventKind, Fields, Mapping, State};

pub const PERF_RECORD_MMAP: u32 = 1;
pub const PERF_RECORD_LOST: u32 = 2;
const PERF_RECORD_COMM: u32 = 3;
const PERF_RECORD_EXIT: u32 = 4;
pub const PERF_RECORD_THROTTLE: u32 = 5;
pub const PERF_RECORD_UNTHROTTLE: u32 = 6;
const PERF_RECORD_FORK: u32 = 7;
pub const PERF_RECORD_SAMPLE: u32 = 9;
pub const PERF_RECORD_MMAP2: u32 = 10;
pub const PERF_RECORD_LOST_SAMPLES: u32 = 13;
const PERF_RECORD_SWITCH: u32 = 14;

const PERF_RECORD_MISC_CPUMODE_MASK: u16 = 7;
pub const PERF_RECORD_MISC_KERNEL: u16 = 1;
pub const PERF_RECORD_MISC_USER: u16 = 2;
/// One bit, with a meaning for each kind of record.
const PERF_RECORD_MISC_MMAP_DATA: u16 = 1 << 13;
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;
const PERF_RECORD_MISC_SWITCH_OUT: u16 = 1 << 13;
const PERF_RECORD_MISC_FORK_EXEC: u16 = 1 << 13;
const PERF_RECORD_MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;
const PERF_RECORD_MISC_MMAP_BUILD_ID: u16 = 1 << 14;

pub const PERF_SAMPLE_IP: u64 = 1 << 0;
pub const PERF_SAMPLE_TID: u64 = 1 << 1;
pub const PERF_SAMPLE_TIME: u64 = 1 << 2;
pub const PERF_SAMPLE_ADDR: u64 = 1 << 3;
pub const PERF_SAMPLE_READ: u64 = 1 << 4;
pub const PERF_SAMPLE_CALLCHAIN: u64 = 1 << 5;
pub const PERF_SAMPLE_ID: u64 = 1 << 6;
pub const PERF_SAMPLE_CPU: u64 = 1 << 7;
pub const PERF_SAMPLE_PERIOD: u64 = 1 << 8;
pub const PERF_SAMPLE_STREAM_ID: u64 = 1 << 9;
pub const PERF_SAMPLE_RAW: u64 = 1 << 10;
pub const PERF_SAMPLE_BRANCH_STACK: u64 = 1 << 11;
pub const PERF_SAMPLE_REGS_USER: u64 = 1 << 12;
pub const PERF_SAMPLE_STACK_USER: u64 = 1 << 13;
pub const PERF_SAMPLE_IDENTIFIER: u64 = 1 << 16;

/// The fields of `struct sample_id`, which ends every record but a sample.
const SAMPLE_ID_FIELDS: u64 = PERF_SAMPLE_TID
    | PERF_SAMPLE_TIME
    | PERF_SAMPLE_ID
    | PERF_SAMPLE_STREAM_ID
    | PERF_SAMPLE_CPU
    | PERF_SAMPLE_IDENTIFIER;

/// The fields of `perf_event_attr` that decide how an event's records are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub arch: Arch,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_id_all: bool,
    pub exclude_callchain_user: bool,
}

/// `struct perf_event_header`, and the bytes that follow it.
#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

/// Whose a record is. A field that was not recorded is 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    /// Tells which event wrote it.
    pub id: u64,
}

/// What else a record says of a mapped file. The kernel gives either a build id or an inode's generation.
#[derive(Clone, Copy, Default)]
pub struct FileId<'a> {
    pub build_id: &'a [u8],
    pub generation: u64,
}

#[allow(clippy::large_enum_variant, reason = "it lives only until its event is made")]
pub enum Record<'a> {
    Sample(SampleRecord<'a>),
    Map(Mapping, FileId<'a>),
    Comm {
        name: &'a [u8],
        is_exec: bool,
    },
    Fork {
        parent_pid: u32,
        parent_tid: u32,
    },
    Exit,
    Switch(#[cfg_attr(not(target_os = "linux"), allow(dead_code))] State),
    Lost(u64),
    Throttle,
    Unthrottle,
    /// A record that says nothing that we use.
    Other,
}

impl<'a> RawRecord<'a> {
    pub const HEADER_BYTES: usize = 8;

    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, misc, _size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        Some(Self { kind, misc, body: fields.0 })
    }

    /// Takes one from a run of records.
    pub fn take(records: &mut Fields<'a>) -> Option<Self> {
        Self::new(records.bytes(Self::size_in(records.0)?)?)
    }

    /// The size of the record that begins with these bytes, header included.
    pub fn size_in(start: &[u8]) -> Option<usize> {
        let &[.., low, high] = start.first_chunk::<8>()?;
        Some(u16::from_le_bytes([low, high]).into())
    }

    pub fn cpu_mode(&self) -> u16 {
        self.misc & PERF_RECORD_MISC_CPUMODE_MASK
    }

    fn has(&self, bit: u16) -> bool {
        self.misc & bit != 0
    }
}

impl Layout {
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// Takes a 64-bit field, if this layout has it. Otherwise the field is 0.
    fn word(&self, field: u64, fields: &mut Fields) -> Option<u64> {
        if self.has(field) { fields.u64() } else { Some(0) }
    }

    /// It costs far less than [`Layout::parse`].
    pub fn identity(&self, record: RawRecord) -> Option<Identity> {
        let is_sample = record.kind == PERF_RECORD_SAMPLE;
        let mut fields = Fields(record.body);
        if is_sample {
            self.word(PERF_SAMPLE_IDENTIFIER, &mut fields)?;
            self.word(PERF_SAMPLE_IP, &mut fields)?;
        } else if self.sample_id_all {
            let length = 8 * (self.sample_type & SAMPLE_ID_FIELDS).count_ones() as usize;
            fields.bytes(record.body.len().checked_sub(length)?)?;
        } else {
            return Some(Identity::default());
        }
        let (ids, time_ns) = (self.word(PERF_SAMPLE_TID, &mut fields)?, self.word(PERF_SAMPLE_TIME, &mut fields)?);
        if is_sample {
            self.word(PERF_SAMPLE_ADDR, &mut fields)?;
        }
        let id = self.word(PERF_SAMPLE_ID, &mut fields)?;
        Some(Identity { pid: ids as u32, tid: (ids >> 32) as u32, time_ns, id })
    }

    /// Which event wrote a record. The events of one file either share a layout or have an identifier in a fixed place.
    pub fn event_id(&self, record: RawRecord) -> Option<u64> {
        if !self.has(PERF_SAMPLE_IDENTIFIER) {
            return self.identity(record).map(|identity| identity.id);
        }
        let word = if record.kind == PERF_RECORD_SAMPLE { record.body.first_chunk() } else { record.body.last_chunk() };
        word.map(|&word| u64::from_le_bytes(word))
    }

    /// `None` for a malformed record. The identity becomes that of the thread which the record is about.
    pub fn parse<'a>(&self, record: RawRecord<'a>, identity: &mut Identity) -> Option<Record<'a>> {
        let mut fields = Fields(record.body);
        Some(match record.kind {
            PERF_RECORD_SAMPLE => Record::Sample(SampleRecord::parse(self, record)?),
            PERF_RECORD_MMAP | PERF_RECORD_MMAP2 if !record.has(PERF_RECORD_MISC_MMAP_DATA) => {
                (identity.pid, identity.tid) = (fields.u32()?, fields.u32()?);
                parse_map(record, fields)?
            }
            PERF_RECORD_COMM => {
                (identity.pid, identity.tid) = (fields.u32()?, fields.u32()?);
                Record::Comm { name: fields.text()?, is_exec: record.has(PERF_RECORD_MISC_COMM_EXEC) }
            }
            PERF_RECORD_FORK | PERF_RECORD_EXIT => {
                let (pid, parent_pid, tid, parent_tid) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
                (identity.pid, identity.tid) = (pid, tid);
                match record.kind {
                    PERF_RECORD_EXIT => Record::Exit,
                    // perf marks the forks that it makes up for running processes, which have mappings of their own.
                    _ if record.has(PERF_RECORD_MISC_FORK_EXEC) => Record::Fork { parent_pid: pid, parent_tid: 0 },
                    _ => Record::Fork { parent_pid, parent_tid },
                }
            }
            PERF_RECORD_SWITCH if !record.has(PERF_RECORD_MISC_SWITCH_OUT) => Record::Switch(State::Running),
            PERF_RECORD_SWITCH if record.has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) => Record::Switch(State::Ready),
            PERF_RECORD_SWITCH => Record::Switch(State::Blocked),
            PERF_RECORD_LOST => {
                let (_id, lost) = (fields.u64()?, fields.u64()?);
                Record::Lost(lost)
            }
            // perf ends a file with these to repeat the losses by event, and gives them no time.
            PERF_RECORD_LOST_SAMPLES if identity.time_ns != 0 => Record::Lost(fields.u64()?),
            PERF_RECORD_THROTTLE => Record::Throttle,
            PERF_RECORD_UNTHROTTLE => Record::Unthrottle,
            _ => Record::Other,
        })
    }
}

fn parse_map<'a>(record: RawRecord<'a>, mut fields: Fields<'a>) -> Option<Record<'a>> {
    const LONGEST_BUILD_ID: usize = 20;
    let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let (mut inode, mut id) = (0, FileId::default());
    if record.kind == PERF_RECORD_MMAP2 {
        if record.has(PERF_RECORD_MISC_MMAP_BUILD_ID) {
            let size = fields.u32()? as u8;
            id.build_id = fields.bytes(LONGEST_BUILD_ID)?.get(..size.into())?;
        } else {
            let _device = fields.u64()?;
            (inode, id.generation) = (fields.u64()?, fields.u64()?);
        }
        let (_prot, _flags) = (fields.u32()?, fields.u32()?);
    }
    Some(Record::Map(mapping::named(start..start.saturating_add(length), file_offset, inode, fields.text()?), id))
}

impl Identity {
    pub fn event(&self, kind: EventKind) -> Event {
        Event::new(self.time_ns, self.pid, self.tid, kind)
    }
}

impl Record<'_> {
    /// Appends what any record means but a sample, a switch or throttling, which each source treats in its own way.
    pub fn append_events(self, identity: Identity, cpu: Option<u32>, out: &mut Vec<Event>) {
        let kind = match self {
            Self::Map(mapping, _) => EventKind::Map(mapping.into()),
            Self::Comm { name, is_exec } => {
                if is_exec {
                    out.push(identity.event(EventKind::Exec));
                }
                EventKind::Name(name.to_vec())
            }
            Self::Fork { parent_pid, parent_tid } => EventKind::Start { parent_pid, parent_tid },
            Self::Exit => EventKind::Exit,
            Self::Lost(records) => EventKind::Lost { cpu, records },
            Self::Sample(_) | Self::Switch(_) | Self::Throttle | Self::Unthrottle | Self::Other => return,
        };
        out.push(identity.event(kind));
    }
}
