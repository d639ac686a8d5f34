//! Questions about a profile, and their answers as text and JSON. It reads nothing but the profile.
//!
//! Internal to scoville: this API may change in any release.

mod annotate;
mod assembly;
mod callers;
mod cause;
mod caveats;
mod charge;
mod combined;
mod diff;
mod dump;
pub mod findings;
pub mod fit;
pub mod identity;
pub mod json;
pub mod layout;
pub mod markup;
mod measure;
mod name;
pub mod phases;
pub mod processes;
mod query;
mod ranks;
mod recursion;
mod select;
mod spans;
mod stacks;
pub mod summary;
mod table;
mod tally;
pub mod text;
pub mod waits;

pub use annotate::{Annotation, is_file};
pub use assembly::Flow;
pub use cause::{Cause, ListedInstruction};
pub use combined::Combined;
pub use diff::{Change, Diff, Scale};
pub use dump::Standings;
pub use measure::{Measure, MeasureName};
pub use name::Name;
pub use query::{Filter, Query, QueryError, Sort, View};
pub use ranks::{Rank, Ranks};
pub use select::Selection;
pub use stacks::{Entry, Stacks};
pub use table::{Amount, Callee, Extra, Lengths, Row, Site, Table, Total};
pub use tally::{findings_of, table};
