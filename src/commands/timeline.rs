//! `scoville timeline`

use crate::console::Stream;
use crate::load::{self, Loaded};
use crate::options::Lookup;
use crate::{save, show};
use scoville_profile::Detail;
use scoville_report::{Query, Ranks, json};
use scoville_timeline::{Summary, svg, text};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Timeline {
    /// Profiles to show together, or one from libvips [default: profile.scov, or else vips-profile.txt]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Also draw the threads and memory over time
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// The most waits and operations to list; 0 for all, and for short threads too
    #[arg(short, long, value_name = "N", default_value_t = 10)]
    num_lines: usize,
    #[command(flatten)]
    lookup: Lookup,
}

pub fn main(options: Timeline) -> anyhow::Result<ExitCode> {
    let query = Query::default();
    let (timeline, ranks) = match load::any(&options.profiles, Detail::Times, &options.lookup)? {
        Loaded::Recorded(sum) => (scoville_timeline::Timeline::of(&sum, &query)?, Ranks::of(&sum, &query)?),
        Loaded::Vips(timeline) => (timeline, None),
    };
    if let Some(path) = &options.svg {
        save::to(path, svg::draw(&timeline).as_bytes())?;
        if path == Path::new("-") {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let summary = Summary::of(&timeline);
    Stream::Out.print(&if options.json {
        let mut object = summary.json();
        ranks.inspect(|ranks| ranks.add_to(&mut object));
        json::to_line(&object)
    } else {
        let limit = Some(options.num_lines).filter(|&limit| limit > 0);
        text::of(&show::printer(Stream::Out), &summary, limit) + &ranks.map(|ranks| ranks.text()).unwrap_or_default()
    })?;
    Ok(ExitCode::SUCCESS)
}
