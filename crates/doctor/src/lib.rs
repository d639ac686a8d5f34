//! How a binary was built, what that costs a profile, and the command that builds it better.
//!
//! Internal to scoville: this API may change in any release.

mod build;
mod checks;
mod checkup;
mod optimization;
mod recipe;
mod targets;

pub use build::Build;
pub use checkup::{Checkup, examine};
pub use optimization::level as optimization_level;
pub use recipe::PYTHON_BUILD_FOR_LINES;
pub use targets::binaries_of;
