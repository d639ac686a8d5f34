//! Puts a table or the summary together as the options ask.

use crate::options::{DEFAULT_PROFILE, Showing};
use anyhow::Result;
use scoville_profile::Profile;
use scoville_profile::text::from_path;
use scoville_report::summary::Screen;
use scoville_report::text::{self, Printer};
use scoville_report::{Combined, Ranks, json, table};
use std::path::Path;

pub fn current_folder() -> String {
    from_path(&std::env::current_dir().unwrap_or_default())
}

pub fn summary(profile: &Profile, showing: &Showing, saved: Option<&Path>, columns: usize) -> Result<String> {
    let query = showing.query()?;
    let screen = Screen {
        columns,
        folder: &current_folder(),
        saved: saved.map(from_path).as_deref(),
        is_default_path: saved == Some(Path::new(DEFAULT_PROFILE)),
        own_rows: showing.num_lines.map(|rows| if rows == 0 { usize::MAX } else { rows }),
    }
    .summary(profile, &query, &scoville_explain::causes(profile, &query)?);
    Ok(screen?)
}

pub fn rows(combined: &Combined, showing: &Showing) -> Result<String> {
    let (profile, query) = (&combined.profile, showing.query()?);
    let (first, ranks) = (table(profile, &query)?, Ranks::of(combined, &query)?);
    if showing.json {
        return Ok(json::to_line(&json::of_table(&first, ranks.as_ref())));
    }
    let out = Printer { folder: &current_folder() }.rows(&first);
    let ranks = ranks.map(|ranks| ranks.text()).unwrap_or_default();
    Ok(out + &text::footer(&first) + &ranks + &text::findings(&first.findings))
}
