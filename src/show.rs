//! Puts a table together as the options ask.

use crate::options::Showing;
use anyhow::Result;
use scoville_profile::text::from_path;
use scoville_report::text::{self, Printer};
use scoville_report::{Combined, Query, Ranks, View, json, moved_share, table};

/// With this much of the time in other rows, `--mine` tells a different story from `--lines`.
const WORTH_A_SECOND_TABLE: f64 = 0.1;

pub fn current_folder() -> String {
    from_path(&std::env::current_dir().unwrap_or_default())
}

/// With `may_add_mine`, a table that nobody chose is followed by `--mine` where that helps.
pub fn tables(combined: &Combined, showing: &Showing, may_add_mine: bool) -> Result<String> {
    let (profile, query) = (&combined.profile, showing.query()?);
    let (first, ranks) = (table(profile, &query)?, Ranks::of(combined, &query)?);
    if showing.json {
        let mut object = json::of_table(&first);
        ranks.inspect(|ranks| ranks.add_to(&mut object));
        return Ok(json::to_line(&object));
    }
    let printer = Printer { folder: &current_folder() };
    let mut out = printer.rows(&first);
    if may_add_mine && showing.views.named().is_none() && moved_share(profile, &query)? >= WORTH_A_SECOND_TABLE {
        out += &format!("\n{}\n", text::paint(text::HEADING, "The same, charged to your own lines (--mine):"));
        out += &printer.rows(&table(profile, &Query { view: View::Mine, ..query })?);
    }
    let ranks = ranks.map(|ranks| ranks.text()).unwrap_or_default();
    Ok(out + &text::footer(&first) + &ranks + &text::findings(&first.findings))
}
