//! Puts a table together as the options ask.

use crate::options::Showing;
use anyhow::Result;
use scoville_profile::{Profile, text::from_path};
use scoville_report::text::{self, Printer};
use scoville_report::{Query, View, json, moved_share, table};

/// With this much of the time in other rows, `--mine` tells a different story from `--lines`.
const WORTH_A_SECOND_TABLE: f64 = 0.1;

pub fn current_folder() -> String {
    from_path(&std::env::current_dir().unwrap_or_default())
}

/// With `may_add_mine`, a table that nobody chose is followed by `--mine` where that helps.
pub fn tables(profile: &Profile, showing: &Showing, may_add_mine: bool) -> Result<String> {
    let query = showing.query()?;
    let first = table(profile, &query)?;
    if showing.json {
        return Ok(json::to_line(&json::of_table(&first)));
    }
    let printer = Printer { folder: &current_folder() };
    let mut out = printer.rows(&first);
    if may_add_mine && showing.views.named().is_none() && moved_share(profile, &query)? >= WORTH_A_SECOND_TABLE {
        out += &format!("\n{}\n", text::paint(text::HEADING, "The same, charged to your own lines (--mine):"));
        out += &printer.rows(&table(profile, &Query { view: View::Mine, ..query })?);
    }
    Ok(out + &text::footer(&first) + &text::findings(&first.findings))
}
