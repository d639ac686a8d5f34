//! `scoville top`

use super::recording::Failed;
use crate::arguments::Misuse;
use crate::console::{self, Stream};
use crate::options::{Lookup, SAMPLERS, Views, one_of};
use crate::screen::{Key, Screen};
use crate::{memory, show};
use anyhow::{Context, Result, bail};
use scoville_profile::{Detail, Profile, Sum};
use scoville_record::{Cutting, Recorded, Recording, Request, Sampler, SamplingOptions, Target};
use scoville_report::text::{self, FAINT, HEADING, Printer, paint};
use scoville_report::{Query, View, table};
use std::collections::VecDeque;
use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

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
const REFRESH: Duration = Duration::from_secs(1);
/// How many refreshes the table looks back over.
const RECENT: usize = 5;
/// The cumulative table is thinned to this many distinct stacks once it has half as many again.
const CUMULATIVE_STACKS: usize = 2000;

#[derive(clap::Args)]
pub struct Top {
    /// The process; its threads and its children are shown too
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// Samples per CPU second of each thread
    #[arg(short, long, value_name = "N", default_value_t = 250, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    rate: u32,
    /// `auto` never stops a thread; `pause` uses ptrace, which can change what a program does
    #[arg(long, default_value = "auto", value_parser = one_of(&SAMPLERS))]
    sampler: Sampler,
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
    /// Oldest first.
    recent: VecDeque<Profile>,
    all: Option<Profile>,
    shown: Option<Profile>,
}

fn sum<'a>(mut profiles: impl Iterator<Item = &'a Profile>) -> Option<Profile> {
    let mut sum = Sum::new(profiles.next()?, Detail::Totals);
    profiles.for_each(|profile| sum.add(profile));
    Some(sum.finish().profile)
}

impl Live {
    fn add(&mut self, window: Profile) {
        self.all = sum(self.all.iter().chain([&window]));
        if let Some(all) = &mut self.all {
            let is_large = all.samples.len() > CUMULATIVE_STACKS * 3 / 2;
            all.thin(if is_large { CUMULATIVE_STACKS } else { usize::MAX });
            // The latest window's findings are those that hold now.
            (all.findings, all.names.findings) = (window.findings.clone(), window.names.findings.clone());
        }
        self.recent.push_back(window);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
    }

    fn refresh(&mut self) {
        self.shown = if self.is_cumulative { self.all.clone() } else { sum(self.recent.iter()) };
    }

    /// False for a key that quits.
    fn press(&mut self, key: Key) -> bool {
        match key {
            Key::Cancel | Key::Char('q') => return false,
            Key::Char('c') => {
                self.is_cumulative ^= true;
                self.refresh();
            }
            Key::Char(' ') => self.is_frozen ^= true,
            Key::Char(key) => {
                if let Some(&(_, _, view)) = VIEWS.iter().find(|view| view.0 == key) {
                    self.query = Query { view, ..Query::default() };
                }
            }
        }
        true
    }

    fn text(&self, (columns, rows): (usize, usize)) -> Result<String> {
        let menu = VIEWS.map(|(key, name, view)| {
            paint(if view == self.query.view { HEADING.invert() } else { FAINT }, &format!("{key} {name}"))
        });
        let help = paint(FAINT, "c recent or cumulative  space freeze  q quit");
        let Some(profile) = &self.shown else {
            return Ok(format!("{}: sampling\n{}\n{help}\n", self.pid, menu.join(" ")));
        };
        let table = table(profile, &Query { limit: Some(rows), ..self.query.clone() })?;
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
        let printer = Printer { columns: (columns - 1).max(40), ..show::printer(Stream::Out) };
        let body = printer.rows(&table);
        Ok(format!(
            "{}\n{}\n{help}\n\n{body}\n{}",
            paint(HEADING, &status),
            menu.join(" "),
            printer.findings_of_own_code(profile, &table.findings)
        ))
    }
}

/// Shows the table until the recording ends. Returns whether the user ended it.
fn watch(
    recording: &mut Recording,
    windows: &Receiver<Profile>,
    live: &mut Live,
    notices: &mut Vec<String>,
) -> Result<bool> {
    let screen = Screen::enter().context("cannot use the terminal")?;
    let mut drawn_for = None;
    while recording.advance(|notice| notices.push(notice.to_owned())) {
        while let Some(key) = screen.key()? {
            if !live.press(key) {
                return Ok(true);
            }
            drawn_for = None;
        }
        for window in windows.try_iter() {
            live.add(window);
            if !live.is_frozen {
                live.refresh();
                drawn_for = None;
            }
        }
        let size = screen.size();
        if drawn_for.replace(size) != Some(size) {
            screen.show(&live.text(size)?)?;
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
    let (sender, windows) = channel();
    let on_window = Box::new(move |window: &Profile| {
        _ = sender.send(window.clone());
        memory::give_back();
    });
    let request = Request {
        cutting: Some(Cutting { every: REFRESH, keep: None, is_for_one_file: false, on_window }),
        wants_jit_lines: false,
        target: Target::Attach(vec![top.pid]),
        sampling: SamplingOptions { rate: top.rate, sampler: top.sampler, ..SamplingOptions::default() },
        lookup: top.lookup.options(),
        output: None,
        detail: Detail::Totals,
    };
    let mut recording = Recording::start(request, console::say)?;
    let mut live = Live {
        pid: top.pid,
        query,
        is_cumulative: false,
        is_frozen: false,
        recent: VecDeque::new(),
        all: None,
        shown: None,
    };
    let mut notices = Vec::new();
    let watched = watch(&mut recording, &windows, &mut live, &mut notices);
    // However the view ended, the process must be let go.
    recording.stop();
    while recording.advance(|_| ()) {}
    let Recorded { profile, has_failed, .. } = console::with_progress(|progress| recording.finish(progress));
    for notice in notices {
        console::say(&notice);
    }
    if has_failed {
        bail!(Failed::Sampling);
    }
    if !watched? {
        windows.try_iter().for_each(|window| live.add(window));
        let profile = live.all.unwrap_or(profile);
        let table = table(&profile, &Query { limit: Some(10), ..live.query })?;
        let printer = show::printer(Stream::Out);
        Stream::Out.print(&(printer.rows(&table) + &printer.footer(&table)))?;
    }
    Ok(ExitCode::SUCCESS)
}
