//! What each thread did over time: one model for scoville's profiles and libvips's, and its table and picture.
//!
//! Internal to scoville: this API may change in any release.

mod model;
pub mod nesting;
pub mod pixels;
mod recorded;
mod summary;
pub mod svg;
pub mod text;
pub mod vips;

pub use model::{Basis, Curve, Interval, Kind, Lane, Timeline};
pub use summary::{Operation, Overlap, Summary, ThreadRow};
