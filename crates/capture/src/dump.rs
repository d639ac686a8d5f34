//! What a dump exchanges with its consumer.

use scoville_events::{Command, Event, Host, Standing, Tasks};

/// Takes events, and gives the commands that they led to.
pub type Consume<'a> = &'a mut dyn FnMut(Vec<Event>, &dyn Host) -> Vec<Command>;

pub struct Dumped {
    pub threads: Vec<Standing>,
    /// Each after its process.
    pub tasks: Vec<(u32, Tasks)>,
    pub working_dir: std::path::PathBuf,
    pub host: Box<dyn Host>,
}

#[cfg(not(target_os = "linux"))]
pub fn dump(_: u32, _: bool, _: Consume) -> Result<Dumped, scoville_launch::StartError> {
    Err(scoville_launch::StartError::Failed(
        "dump works only on Linux; record with `scoville attach` instead".to_owned(),
    ))
}
