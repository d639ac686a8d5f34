//! Whether one command is faster than another, and on which lines. It starts no process: a [`Runner`] does.
//!
//! The two commands run in pairs, in random order. So whatever the machine does meanwhile hits either side by chance,
//! and the differences within the pairs are all the evidence. Runs without sampling give the totals, and recorded runs
//! give the rows.
//!
//! Internal to scoville: this API may change in any release.

mod causes;
mod comparison;
mod estimate;
mod outputs;
mod pairs;
mod rows;
mod show;
mod tally;

pub use comparison::{Comparison, Gate};
pub use estimate::{Change, Verdict};
pub use outputs::{Output, Outputs};
pub use pairs::{Cost, Pairs, Plan, Runner, Stopped};
pub use rows::Row;
pub use tally::{Entry, Tally};

/// An index into the arrays that hold something of both commands.
pub type Side = usize;
pub const OLD: Side = 0;
pub const NEW: Side = 1;
pub const SIDE_NAMES: [&str; 2] = ["old", "new"];
