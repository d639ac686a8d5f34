//! A system on which scoville only reads profiles.

use crate::{Options, Session};
use scoville_launch::{StartError, Target};
use std::env::consts::{ARCH, OS};

pub fn start(_: &Target, _: Options) -> Result<Session, StartError> {
    Err(StartError::Failed(format!(
        "recording is not supported on {OS} ({ARCH}); record on Linux or Windows, and read the profile here"
    )))
}
