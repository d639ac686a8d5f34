//! Why a `perf.data` file cannot be read.

use scoville_profile::limits::OverLimit;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its {0} is cut short or damaged; record it again")]
    Damaged(&'static str),
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    OverLimit(#[from] OverLimit),
}
