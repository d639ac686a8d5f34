//! The most that a file may hold. docs/limits.md lists the same figures.
//!
//! A few bytes of Protocol Buffers can decode to a hundred times their size, so a message's entries
//! are counted before it is decoded.

use crate::Profile;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// The deepest stack that is recorded or read.
pub const MAX_STACK_DEPTH: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub what: &'static str,
    pub most: usize,
}

pub const THREADS: Limit = Limit { what: "threads", most: 4_000_000 };
pub const MODULES: Limit = Limit { what: "modules", most: 4_000_000 };
pub const FUNCTIONS: Limit = Limit { what: "functions", most: 4_000_000 };
pub const FILES: Limit = Limit { what: "source files", most: 4_000_000 };
pub const ATTRIBUTES: Limit = Limit { what: "attributes", most: 4_000_000 };
pub const TEXTS: Limit = Limit { what: "names", most: 4_000_000 };
pub const FRAMES: Limit = Limit { what: "frames", most: 20_000_000 };
pub const LINES: Limit = Limit { what: "lines and instructions", most: 20_000_000 };
pub const STACKS: Limit = Limit { what: "stacks", most: 50_000_000 };
pub const RECORDS: Limit = Limit { what: "samples, observations, spans or counters in one chunk", most: 20_000_000 };
pub const EVENTS: Limit = Limit { what: "sample types", most: 10_000 };
pub const FINDINGS: Limit = Limit { what: "findings", most: 10_000 };
pub const DEPTH: Limit = Limit { what: "frames in one stack", most: MAX_STACK_DEPTH };
/// A report takes time in proportion to this.
pub const TOTAL_DEPTH: Limit = Limit { what: "frames in all its distinct stacks together", most: 1_000_000_000 };

#[derive(Debug, thiserror::Error)]
#[error("it holds more than {} {}, which is scoville's limit; record a shorter run or fewer processes", .0.most, .0.what)]
pub struct OverLimit(pub Limit);

impl Limit {
    pub fn check(self, count: usize) -> Result<(), OverLimit> {
        if count > self.most { Err(OverLimit(self)) } else { Ok(()) }
    }
}

/// A repeated field of a message.
pub struct Repeated {
    pub tag: u32,
    pub limit: Limit,
    pub entries: Entries,
}

pub enum Entries {
    /// Varints, packed or not.
    Numbers,
    /// Strings, or messages with these repeated fields of their own.
    Messages(&'static [Repeated]),
}

impl Repeated {
    pub const fn numbers(tag: u32, limit: Limit) -> Self {
        Self { tag, limit, entries: Entries::Numbers }
    }

    pub const fn messages(tag: u32, limit: Limit, fields: &'static [Self]) -> Self {
        Self { tag, limit, entries: Entries::Messages(fields) }
    }
}

/// Fails if any of a message's repeated fields is over its limit. A nested field is counted over all its parents.
pub fn check_message(message: &[u8], fields: &'static [Repeated]) -> Result<(), OverLimit> {
    let mut counts = Vec::new();
    count_entries(message, fields, &mut counts)
}

/// It stops quietly at a malformed field, which the decoder then reports.
fn count_entries(
    mut message: &[u8],
    fields: &'static [Repeated],
    counts: &mut Vec<(&'static Repeated, usize)>,
) -> Result<(), OverLimit> {
    while let Some((tag, contents)) = next_field(&mut message) {
        let Some(field) = fields.iter().find(|field| field.tag == tag) else { continue };
        let added = match (&field.entries, contents) {
            (Entries::Numbers, Some(packed)) => packed.iter().filter(|&&byte| byte < 0x80).count(),
            (Entries::Messages(inner @ [_, ..]), Some(entry)) => {
                count_entries(entry, inner, counts)?;
                1
            }
            _ => 1,
        };
        let index = counts.iter().position(|&(known, _)| std::ptr::eq(known, field)).unwrap_or_else(|| {
            counts.push((field, 0));
            counts.len() - 1
        });
        counts[index].1 += added;
        field.limit.check(counts[index].1)?;
    }
    Ok(())
}

/// A field's tag, and its contents if it has a length.
fn next_field<'a>(message: &mut &'a [u8]) -> Option<(u32, Option<&'a [u8]>)> {
    if message.is_empty() {
        return None;
    }
    let (tag, wire_type) = decode_key(message).ok()?;
    if wire_type != WireType::LengthDelimited {
        skip_field(wire_type, tag, message, DecodeContext::default()).ok()?;
        return Some((tag, None));
    }
    let length = usize::try_from(decode_varint(message).ok()?).ok()?;
    Some((tag, Some(message.split_off(..length)?)))
}

impl Profile {
    /// Checks the tables that grow through a whole file.
    pub fn check_sizes(&self) -> Result<(), OverLimit> {
        THREADS.check(self.threads.len())?;
        MODULES.check(self.modules.len())?;
        FUNCTIONS.check(self.scripts.len())?;
        ATTRIBUTES.check(self.attributes.len())?;
        TEXTS.check(self.span_names.len())?;
        FRAMES.check(self.frames.len())?;
        STACKS.check(self.stacks.len())?;
        EVENTS.check(self.events.len())?;
        FINDINGS.check(self.findings.len())
    }

    /// Checks the depth of the stacks that have samples. It goes over all of them, so it is for a whole profile.
    pub fn check_depths(&self) -> Result<(), OverLimit> {
        let mut depths = vec![0u32; self.stacks.len()];
        for (id, node) in self.stacks.iter().enumerate().skip(1) {
            depths[id] = depths[node.parent as usize] + 1;
            DEPTH.check(depths[id] as usize)?;
        }
        let mut total = 0;
        for sample in self.samples.iter().chain(&self.observed) {
            total += std::mem::take(&mut depths[sample.stack as usize]) as usize;
        }
        TOTAL_DEPTH.check(total)
    }
}
