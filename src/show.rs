//! Puts a table or the summary together as the options ask.

use crate::console::Stream;
use crate::options::{DEFAULT_PROFILE, Showing};
use anyhow::Result;
use scoville_profile::Profile;
use scoville_profile::text::from_path;
use scoville_report::summary::Screen;
use scoville_report::text::Printer;
use scoville_report::{Combined, Ranks, View, json, table};
use std::path::Path;
use std::sync::LazyLock;

static FOLDER: LazyLock<String> = LazyLock::new(|| from_path(&std::env::current_dir().unwrap_or_default()));

/// A file or a pipe gets whole paths and lines.
pub fn printer(stream: Stream) -> Printer<'static> {
    Printer { folder: &FOLDER, columns: stream.width().unwrap_or(usize::MAX) }
}

pub fn summary(profile: &Profile, showing: &Showing, saved: Option<&Path>, columns: usize) -> Result<String> {
    let query = showing.query()?;
    let screen = Screen {
        columns,
        folder: &FOLDER,
        saved: saved.map(from_path).as_deref(),
        is_default_path: saved == Some(Path::new(DEFAULT_PROFILE)),
        own_rows: showing.num_lines.map(|rows| if rows == 0 { usize::MAX } else { rows }),
    }
    .summary(profile, &query, &scoville_explain::causes(profile, &query)?);
    Ok(screen?)
}

pub fn rows(combined: &Combined, showing: &Showing, stream: Stream) -> Result<String> {
    let (profile, query) = (&combined.profile, showing.query()?);
    let (first, ranks) = (table(profile, &query)?, Ranks::of(combined, &query)?);
    if showing.json {
        return Ok(json::to_line(&json::of_table(&first, ranks.as_ref())));
    }
    let (printer, ranks) = (printer(stream), ranks.map(|ranks| ranks.text()).unwrap_or_default());
    let findings = match query.view == View::Mine || query.is_own_only {
        true => printer.findings_of_own_code(profile, &first.findings),
        false => printer.findings(&first.findings),
    };
    Ok(printer.rows(&first) + &printer.footer(&first) + &ranks + &findings)
}
