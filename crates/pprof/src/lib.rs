//! pprof's format: its messages, which the export also uses, and a reader.
//!
//! Internal to scoville: this API may change in any release.

mod convert;
mod decode;
pub mod proto;

pub use decode::may_be_pprof;

use scoville_profile::limits::OverLimit;
use scoville_profile::{GivenPlace, Profile};
use std::io::{self, Read};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it cannot be unpacked: {0}")]
    Io(#[from] io::Error),
    #[error(
        "it is not a profile of scoville's, a perf.data file or a pprof profile; record one with `scoville PROGRAM`"
    )]
    NotPprof,
    #[error("it is a damaged pprof profile: {0}; save it again")]
    Damaged(String),
    #[error("it has negative values, as `pprof -diff_base` makes; give the two profiles to `scoville diff` instead")]
    Negative,
    #[error(transparent)]
    OverLimit(#[from] OverLimit),
}

/// A profile that has yet to get its names, and by frame the places that the file gave for them.
pub fn read(input: impl Read) -> Result<(Profile, Vec<Vec<GivenPlace>>), Error> {
    convert::convert(&decode::decode(input)?)
}
