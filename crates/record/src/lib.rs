//! Joins a source, the pipeline, a sink and symbolization: for a live recording, and for a file.
//!
//! Internal to scoville: this API may change in any release.

mod destination;
mod dump;
mod import;
mod kept;
mod output;
mod rank;
mod recording;
mod replace;
mod saved;
mod windows;

pub use dump::dump;
pub use import::read_perf_data;
pub use output::{OutputError, save_profile, suits_windows};
pub use recording::{RecordError, Recorded, Recording, Request};
pub use replace::Draft;
pub use saved::symbolize_later;
#[cfg(target_os = "linux")]
pub use scoville_launch::linux::{die_of_an_interrupt, leave_parent};
pub use scoville_launch::{Ending, Launch, StartError, Target, signal_name};
#[cfg(target_os = "linux")]
pub use scoville_sources::family_of;
pub use scoville_sources::perf_data::is_perf_data;
pub use scoville_sources::{Options as SamplingOptions, Sampler};
pub use windows::Cutting;
