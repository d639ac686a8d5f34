//! What JITs say about the code that they make: through gdb's interface, a jitdump or a perf map.

pub mod dump;
pub mod gdb;
pub mod perf_map;
mod table;

pub use table::Table;

use scoville_binary::Image;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

/// The most code that one entry may claim.
const LARGEST_CODE: u64 = 256 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Symbol {
    pub name: Vec<u8>,
    /// From each offset on, its file and line.
    pub lines: Vec<(u64, PathBuf, u32)>,
}

#[derive(Clone)]
pub enum Description {
    Object(Arc<Image>),
    Symbol(Arc<Symbol>),
}

pub struct Change {
    /// On the monotonic clock, from a source that tells.
    pub time_ns: Option<u64>,
    pub range: Range<u64>,
    /// `None` when the code is gone.
    pub code: Option<Description>,
}

/// What one reading of a source found.
#[derive(Default)]
pub struct Changes {
    pub list: Vec<Change>,
    /// How many entries were passed over.
    pub damaged: usize,
}

fn code_range(start: u64, size: u64) -> Option<Range<u64>> {
    Some(start..start.checked_add(size)?).filter(|_| size <= LARGEST_CODE)
}
