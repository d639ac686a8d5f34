//! `scoville diff`

use crate::console::{self, Stream};
use crate::options::{Lookup, Showing};
use crate::{load, show};
use anyhow::bail;
use scoville_report::json;
use scoville_report::text::Printer;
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
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    lookup: Lookup,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..f64::INFINITY).contains(number)).ok_or("give a percentage of 0 or more, such as 5")
}

pub fn main(options: Diff) -> anyhow::Result<ExitCode> {
    let query = options.showing.query()?;
    let [old, new] = [&options.old, &options.new].map(|path| load::profile(path, query.detail(), &options.lookup));
    let (old, new) = (old?, new?);
    let diff = scoville_report::Diff::new(&old, &new, &query)?;
    Stream::Out.print(&match options.showing.json {
        true => json::to_line(&diff.json()),
        false => diff.text(&Printer { folder: &show::current_folder() }),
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
