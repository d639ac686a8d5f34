//! How a binary was built, what that costs a profile, and the command that builds it better.
//!
//! Internal to scoville: this API may change in any release.

mod checkup;
pub mod findings;
mod optimization;
mod targets;

pub use checkup::{Checkup, examine};
pub use optimization::level as optimization_level;
pub use targets::binaries_of;
