//! A `perf.data` file as a source.
//!
//! The format is described in
//! <https://github.com/torvalds/linux/blob/master/tools/perf/Documentation/perf.data-file-format.txt>.
//!
//! It is not read with the linux-perf-data crate, whose release 0.13 cannot open the file of a perf that was killed, or
//! one that is cut short. That crate also allocates whatever size a file claims, and needs C for zstd.
//!
//! The file is read twice. perf writes each CPU's buffer in turn, so records are out of order, and it writes what
//! it knows of the binaries last. The first pass finds that, and for each block of records the earliest time that
//! is still to come. The second can then give events in order while it holds few of them.

mod attr;
mod binaries;
mod error;
mod header;
mod records;
mod source;
mod survey;

pub use error::Error;
pub use source::PerfData;

/// Whether a file that begins with these bytes claims to be one.
pub fn is_perf_data(start: &[u8]) -> bool {
    start.starts_with(header::MAGIC) || start.starts_with(header::BIG_ENDIAN_MAGIC)
}
