//! What the pipeline has learnt that its caller should act on.

use scoville_events::Command;

#[derive(Debug)]
pub enum Output {
    Command(Command),
    Notice(String),
    /// With its index among the runtimes.
    RuntimeLoaded {
        runtime: usize,
        pid: u32,
    },
    ProcessEnded(u32),
}
