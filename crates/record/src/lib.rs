//! Connects a source, the pipeline, the file, symbolization and the join: for a live recording, and for a file.
//!
//! Internal to scoville: this API may change in any release.

mod destination;
mod dump;
mod import;
mod journal;
mod kept;
mod output;
mod recording;
mod replace;
mod saved;
mod windows;

pub use dump::dump;
pub use import::read_perf_data;
pub use output::{OutputError, is_being_recorded, save_profile, suits_windows};
pub use recording::{RecordError, Recorded, Recording, Request};
pub use replace::Draft;
pub use saved::{join, note_still_recording, symbolize_later};
#[cfg(target_os = "linux")]
pub use scoville_capture::family_of;
pub use scoville_capture::perf_data::is_perf_data;
pub use scoville_capture::{Counter, Options as SamplingOptions, Sampler};
pub use scoville_events::MOST_COUNTERS;
#[cfg(target_os = "linux")]
pub use scoville_launch::linux::{die_of_an_interrupt, leave_parent};
pub use scoville_launch::{Ending, Launch, StartError, Target, signal_name};
pub use windows::Cutting;
