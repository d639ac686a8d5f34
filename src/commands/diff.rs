//! `scoville diff`

use crate::console::{self, Stream};
use crate::options::{Lookup, Showing, percent};
use crate::{load, show};
use anyhow::bail;
use scoville_profile::Detail;
use scoville_report::{Scale, json};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Diff {
    /// The profile from before the change
    old: PathBuf,
    /// The profile from after it
    new: PathBuf,
    /// Exit with 1 if the total grew by more than this, and by more than sampling noise
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Divide each side by its count of this span, for a program that runs for a fixed time
    #[arg(long, value_name = "SPAN")]
    per: Option<String>,
    /// Compare each row's share of its side's total
    #[arg(long, conflicts_with_all = ["per", "fail_above"])]
    shares: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    lookup: Lookup,
}

pub fn main(options: Diff) -> anyhow::Result<ExitCode> {
    let query = options.showing.query()?;
    let (scale, detail) = match options.per {
        Some(span) => (Scale::Per(span), Detail::Times),
        None => (if options.shares { Scale::Shares } else { Scale::Nothing }, query.detail()),
    };
    let [old, new] = [&options.old, &options.new].map(|path| load::profile(path, detail, &options.lookup));
    let (old, new) = (old?, new?);
    let mut diff = scoville_report::Diff::new(&old, &new, &query, scale)?;
    if let Some(limit) = options.fail_above {
        diff.check_resolution(limit);
    }
    Stream::Out.print(&match options.showing.json {
        true => json::to_line(&diff.json()),
        false => diff.text(&show::printer(Stream::Out)),
    })?;
    let Some(limit) = options.fail_above else { return Ok(ExitCode::SUCCESS) };
    if !(old.whole && new.whole) {
        bail!("--fail-above cannot judge a profile that was cut short; record it again");
    }
    if diff.total.grew_more_than(limit) {
        let growth = diff.total.percent().map_or("from nothing".to_owned(), |percent| format!("by {percent:.1}%"));
        console::say(&format!("the total grew {growth}, which is above the limit of {limit}%"));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
