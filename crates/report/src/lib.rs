//! Questions about a profile, and their answers as text and JSON. It reads nothing but the profile.
//!
//! Internal to scoville: this API may change in any release.

mod caveats;
pub mod json;
mod query;
mod recursion;
mod select;
mod stacks;
mod table;
pub mod text;

pub use query::{Filter, Measure, Query, QueryError, View};
pub use select::Selection;
pub use stacks::{Entry, Stacks};
pub use table::{Amount, Callee, Extra, Row, Site, Table, Total, moved_share, table};
