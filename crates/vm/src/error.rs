//! Why a walk failed.

use crate::{Fault, ReadError};
use core::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkError {
    /// This says nothing about the layout.
    Read(ReadError),
    /// Memory was read, and does not hold the structure that the layout promises there.
    Mismatch(&'static str),
    /// The frames do not fit their buffer, which then holds the innermost. Or a list has a cycle.
    TooDeep,
}

impl WalkError {
    /// Whether an object that was freed after its frame had been copied explains it.
    pub fn is_of_freed_code(self) -> bool {
        self.is_bad_data() || matches!(self, Self::Read(ReadError { fault: Fault::Replaced, .. }))
    }

    /// Whether a bad pointer or a wrong type explains it, rather than a process that cannot be read at all.
    pub(crate) fn is_bad_data(self) -> bool {
        matches!(self, Self::Mismatch(_) | Self::Read(ReadError { fault: Fault::Unmapped | Fault::NotCopied, .. }))
    }
}

impl From<ReadError> for WalkError {
    fn from(error: ReadError) -> Self {
        Self::Read(error)
    }
}

impl fmt::Display for WalkError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Read(error) => error.fmt(out),
            Self::Mismatch(expected) => write!(out, "found no {expected} where one should be"),
            Self::TooDeep => write!(out, "the stack is too deep"),
        }
    }
}

impl core::error::Error for WalkError {}

/// For a structure that may be half built, or an address that is only a candidate. Bad data is then an answer.
pub(crate) fn if_valid<T, E: Into<WalkError>>(result: Result<T, E>) -> Result<Option<T>, WalkError> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_bad_data() => Ok(None),
        Err(error) => Err(error),
    }
}
