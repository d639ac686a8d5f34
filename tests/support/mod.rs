//! What the end-to-end tests share: scratch folders, users, tools and parsed reports.

mod blocks;
mod host;
mod listening;
pub mod made;
pub mod readers;
mod report;
mod scratch;
mod terminal;
mod tools;
mod ways;

pub use blocks::assert_threads_of_a_block;
pub use host::{go_on_alone, in_turn, undisturbed};
pub use listening::Listening;
pub use report::{Report, assert_near};
pub use scratch::{Background, Scratch, User, output_of, text, users, wait_until};
pub use terminal::Terminal;
pub use tools::{installed, on_path, skip};
pub use ways::{Way, as_a_user, each_way};
