//! Cython commands for a stock gdb: a script that runs inside gdb, and the line map and the frames that it asks us for.
//!
//! Internal to scoville: this API may change in any release.

mod frames;
mod launch;
mod map;

pub use frames::python_frames;
pub use launch::gdb_with_commands;
pub use map::map_of;
