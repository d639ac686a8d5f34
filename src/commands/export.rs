//! `scoville export`

use crate::arguments::Misuse;
use crate::load::{self, Loaded};
use crate::options::{Lookup, Narrowing, one_of};
use crate::save;
use anyhow::bail;
use scoville_export::{Format, html, trace};
use scoville_profile::Unit;
use scoville_report::{Measure, MeasureName};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Export {
    /// The profiles to add up, or for html and trace one from libvips [default: profile.scov]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_parser = one_of(&Format::NAMES))]
    format: Format,
    /// Where to write it; - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    narrowing: Narrowing,
    #[command(flatten)]
    lookup: Lookup,
}

pub fn main(export: Export) -> anyhow::Result<ExitCode> {
    let (query, format) = (export.narrowing.query()?, export.format);
    if format == Format::Html && !query.filter.is_empty() {
        bail!(Misuse("the HTML report holds the whole profile; choose threads and times in the page".into()));
    }
    if format == Format::Scov
        && !(query.filter.is_empty() && query.measure.is_none() && !query.raw && query.own.is_empty())
    {
        bail!(Misuse("a .scov file holds the whole profile; narrow it when you read it".into()));
    }
    let is_not_time = || {
        Misuse("a trace shows time; export other measures as pprof, speedscope, firefox, flamegraph or folded".into())
    };
    if format == Format::Trace && query.measure.as_ref().is_some_and(MeasureName::needs_heap) {
        bail!(is_not_time());
    }
    let paths = load::named_or_found(&export.profiles);
    let contents = match (load::any(&paths, format.detail(&query), &export.lookup)?, format) {
        (Loaded::Recorded(sum), Format::Trace) if sum.profile.meta.lacks_times => {
            bail!("this file holds totals, and a trace needs times; export it in another format")
        }
        (Loaded::Recorded(sum), Format::Trace)
            if Measure::of(&sum.profile, query.measure.as_ref())?.unit != Unit::Nanoseconds =>
        {
            bail!(is_not_time())
        }
        (Loaded::Recorded(sum), Format::Html) => html::of_profile(&sum, &query, html::Opening::default())?.into(),
        (Loaded::Recorded(sum), _) => scoville_export::export(format, &sum, &query)?,
        (Loaded::Vips(_), _) if !query.filter.is_empty() || query.raw || !query.own.is_empty() => {
            bail!("a libvips profile cannot be narrowed; export it whole")
        }
        (Loaded::Vips(timeline), Format::Html) => html::of_timeline(&timeline, query.measure.as_ref())?.into(),
        (Loaded::Vips(_), Format::Trace) if query.measure.is_some() => {
            bail!("a libvips trace holds both work and waits; leave out --measure")
        }
        (Loaded::Vips(timeline), Format::Trace) => trace::of_timeline(&timeline).into(),
        (Loaded::Vips(_), _) => bail!("a libvips profile has no stacks; export it as html or trace"),
    };
    if format == Format::Scov {
        scoville_record::save_profile(&export.output, &contents)?.inspect(|notice| crate::console::say(notice));
        return Ok(ExitCode::SUCCESS);
    }
    save::to(&export.output, &contents).map(|()| ExitCode::SUCCESS)
}
