//! `scoville top`

use super::recording::SamplerFailed;
use crate::arguments::Misuse;
use crate::console::{self, Stream};
use crate::options::{Lookup, Views};
use crate::screen::{Key, Screen};
use crate::show;
use anyhow::{Context, Result, bail};
use scoville_profile::{Detail, Profile, Sample, Summary};
use scoville_record::{Recorded, Recording, Request, SamplingOptions, Target};
use scoville_report::text::{self, FAINT, HEADING, Printer, paint};
use scoville_report::{Query, View, table};
use std::collections::VecDeque;
use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const VIEWS: [(char, &str, View); 10] = [
    ('l', "lines", View::Lines),
    ('m', "mine", View::Mine),
    ('p', "procedures", View::Procedures),
    ('r', "regions", View::Regions),
    ('a', "addresses", View::Addresses),
    ('s', "stacks", View::Stacks),
    ('o', "modules", View::Modules),
    ('t', "threads", View::Threads),
    ('h', "phases", View::Phases),
    ('k', "tasks", View::Tasks),
];
const DEFAULT_RATE: u32 = 250;
const REFRESH: Duration = Duration::from_secs(1);
/// How many refreshes the table looks back over.
const WINDOW: usize = 5;

#[derive(clap::Args)]
pub struct Top {
    /// The process; its threads and its children are shown too
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// Samples per CPU second of each thread [default: 250, or 100 where it must be paused]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=50_000))]
    rate: Option<u32>,
    #[command(flatten)]
    views: Views,
    #[command(flatten)]
    lookup: Lookup,
}

struct Live {
    pid: u32,
    query: Query,
    is_cumulative: bool,
    is_frozen: bool,
    latest: Option<Profile>,
    /// The summary and the totals at earlier refreshes, oldest first.
    earlier: VecDeque<(Summary, Vec<Sample>)>,
}

impl Live {
    fn update(&mut self, profile: Profile) {
        self.earlier.extend(self.latest.replace(profile).map(|before| (before.summary, before.samples)));
        self.earlier.drain(..self.earlier.len().saturating_sub(WINDOW));
    }

    /// False for a key that quits.
    fn press(&mut self, key: Key) -> bool {
        match key {
            Key::Cancel | Key::Char('q') => return false,
            Key::Char('c') => self.is_cumulative ^= true,
            Key::Char(' ') => self.is_frozen ^= true,
            Key::Char(key) => {
                if let Some(&(_, _, view)) = VIEWS.iter().find(|view| view.0 == key) {
                    self.query = Query { view, ..Query::default() };
                }
            }
        }
        true
    }

    /// Totals keep their places as they grow, so the recent part is a subtraction.
    fn shown(&self) -> Option<Profile> {
        let mut profile = self.latest.clone()?;
        if let Some((then, totals)) = self.earlier.front().filter(|_| !self.is_cumulative) {
            profile.summary.duration_ns -= then.duration_ns;
            profile.summary.ready_ns = profile.summary.ready_ns.map(|ready_ns| ready_ns - then.ready_ns.unwrap_or(0));
            for (now, before) in profile.samples.iter_mut().zip(totals) {
                (now.weight, now.count) =
                    (now.weight.saturating_sub(before.weight), now.count.saturating_sub(before.count));
            }
            profile.samples.retain(|sample| sample.weight > 0);
        }
        Some(profile)
    }

    fn text(&self, rows: usize) -> Result<String> {
        let menu = VIEWS.map(|(key, name, view)| {
            paint(if view == self.query.view { HEADING.invert() } else { FAINT }, &format!("{key} {name}"))
        });
        let help = paint(FAINT, "c recent or cumulative  space freeze  q quit");
        let Some(profile) = self.shown() else {
            return Ok(format!("{}: sampling\n{}\n{help}\n", self.pid, menu.join(" ")));
        };
        let table = table(&profile, &Query { limit: Some(rows), ..self.query.clone() })?;
        let duration = profile.summary.duration_ns;
        let status = format!(
            "{}: {:.0}% CPU {} {}{}  {}",
            self.pid,
            table.total.amount.weight as f64 * 100.0 / duration.max(1) as f64,
            if self.is_cumulative { "over all" } else { "in the last" },
            text::duration(duration),
            if self.is_frozen { ", frozen" } else { "" },
            profile.meta.command.join(" "),
        );
        let body = Printer { folder: &show::current_folder() }.rows(&table);
        Ok(format!(
            "{}\n{}\n{help}\n\n{body}\n{}",
            paint(HEADING, &status),
            menu.join(" "),
            text::findings(&table.findings)
        ))
    }
}

/// Shows the table until the recording ends. Returns whether the user ended it.
fn watch(recording: &mut Recording, live: &mut Live, notices: &mut Vec<String>) -> Result<bool> {
    let screen = Screen::enter().context("cannot use the terminal")?;
    let (mut due, mut drawn_for) = (Instant::now() + REFRESH / 2, None);
    while recording.advance(|notice| notices.push(notice.to_owned())) {
        while let Some(key) = screen.key()? {
            if !live.press(key) {
                return Ok(true);
            }
            drawn_for = None;
        }
        let now = Instant::now();
        if now >= due && !live.is_frozen {
            live.update(recording.snapshot());
            // Naming a large program takes a while, and must leave time for its samples.
            (due, drawn_for) = (now + REFRESH.max(now.elapsed() * 4), None);
        }
        let size = screen.size();
        if drawn_for.replace(size) != Some(size) {
            screen.show(&live.text(size.1)?)?;
        }
    }
    Ok(false)
}

pub fn main(top: Top) -> Result<ExitCode> {
    if !(stdin().is_terminal() && stdout().is_terminal()) {
        bail!(Misuse(format!("top needs a terminal; in a script, use `scoville attach {} --duration 5`", top.pid)));
    }
    let query = top.views.shape(Query::default())?;
    if query.view == View::Spans {
        bail!(Misuse("spans are recorded only by `scoville run`; choose another view".into()));
    }
    let request = Request {
        wants_jit_lines: false,
        target: Target::Attach(top.pid),
        sampling: SamplingOptions {
            rate: top.rate.unwrap_or(DEFAULT_RATE),
            is_rate_chosen: top.rate.is_some(),
            ..SamplingOptions::default()
        },
        lookup: top.lookup.options(),
        output: None,
        detail: Detail::Totals,
    };
    let mut recording = Recording::start(request, console::say)?;
    let mut live =
        Live { pid: top.pid, query, is_cumulative: false, is_frozen: false, latest: None, earlier: VecDeque::new() };
    let mut notices = Vec::new();
    let watched = watch(&mut recording, &mut live, &mut notices);
    // However the view ended, the process must be let go.
    recording.stop();
    while recording.advance(|_| ()) {}
    let Recorded { profile, has_failed, .. } = console::with_progress(|progress| recording.finish(progress));
    for notice in notices {
        console::say(&notice);
    }
    if has_failed {
        bail!(SamplerFailed);
    }
    if !watched? {
        let table = table(&profile, &Query { limit: Some(10), ..live.query })?;
        Stream::Out.print(&(Printer { folder: &show::current_folder() }.rows(&table) + &text::footer(&table)))?;
    }
    Ok(ExitCode::SUCCESS)
}
