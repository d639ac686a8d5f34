//! Cuts a recording into whole profiles. A thread of its own finishes them, so the samples keep flowing.

use crate::destination::Destination;
use scoville_profile::{Builder, Profile, text};
use scoville_symbolize::{Cache, Inputs, Options, symbolize_window};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

/// With this many windows still to be named, the pipeline waits, and the sampler counts what it must drop.
const MOST_WAITING: usize = 16;

pub struct Cutting {
    pub every: Duration,
    /// How many finished files stay.
    pub keep: Option<usize>,
    /// Gets each finished profile, the last one too.
    pub on_window: Box<dyn FnMut(&Profile) + Send>,
}

pub struct Ended {
    pub builder: Builder,
    pub inputs: Inputs,
    pub destination: Destination,
    pub is_whole: bool,
}

/// The last window of some length, and its file.
type Last = Option<(Profile, Option<PathBuf>)>;

pub struct Windows {
    every: Duration,
    started: SystemTime,
    /// When the current window was due to begin.
    began_ns: u64,
    /// The recording's own end, which needs no cut.
    deadline_ns: u64,
    ended: SyncSender<Ended>,
    finisher: JoinHandle<Last>,
}

/// `20261229T225022Z`, with milliseconds where windows may share a second.
pub fn stamp(time: SystemTime, every: Option<Duration>) -> String {
    let text = match every.is_some_and(|every| every < Duration::from_secs(1)) {
        true => humantime::format_rfc3339_millis(time),
        false => humantime::format_rfc3339_seconds(time),
    };
    text.to_string().replace(['-', ':'], "")
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Windows {
    pub fn start(
        cutting: Cutting,
        (started, duration): (SystemTime, Option<Duration>),
        lookup: Options,
        warn: fn(&str),
    ) -> std::io::Result<Self> {
        let (every, (ended, waiting)) = (cutting.every, sync_channel(MOST_WAITING));
        let thread = std::thread::Builder::new().name("windows".into()).stack_size(8 << 20);
        let finisher = thread.spawn(move || finish_each(&waiting, cutting, &lookup, warn))?;
        Ok(Self { every, started, began_ns: 0, deadline_ns: duration.map_or(u64::MAX, nanoseconds), ended, finisher })
    }

    /// If a window is due to begin by this time, the text for its `%t`. They keep to one beat, however late a cut comes.
    pub fn next(&mut self, reached_ns: u64) -> Option<String> {
        let due_ns = reached_ns - reached_ns % nanoseconds(self.every).max(1);
        if due_ns <= self.began_ns || reached_ns >= self.deadline_ns {
            return None;
        }
        self.began_ns = due_ns;
        Some(stamp(self.started + Duration::from_nanos(due_ns), Some(self.every)))
    }

    /// False if a fault has ended the thread. [`Windows::close`] tells which.
    pub fn finish(&self, window: Ended) -> bool {
        self.ended.send(window).is_ok()
    }

    /// Waits until every window is finished.
    pub fn close(self) -> Result<(Profile, Option<PathBuf>), String> {
        drop(self.ended);
        self.finisher.join().map_err(|panic| text::from_panic(&*panic))?.ok_or_else(|| "no window came".to_owned())
    }
}

fn finish_each(waiting: &Receiver<Ended>, mut cutting: Cutting, lookup: &Options, warn: fn(&str)) -> Last {
    let (mut cache, mut files, mut last, mut is_failing) = (Cache::default(), VecDeque::new(), None, false);
    for Ended { builder, inputs, destination, is_whole } in waiting {
        let file = destination.file();
        let (profile, path) =
            destination.finish(builder, is_whole, |profile| symbolize_window(profile, &inputs, lookup, &mut cache));
        let was_failing = std::mem::replace(&mut is_failing, file.is_some() && path.is_none());
        if let Some(finding) = profile.findings.last().filter(|_| is_failing && !was_failing) {
            warn(finding.message.split_inclusive(". ").next().unwrap_or_default().trim_end());
        }
        if let Some(keep) = cutting.keep {
            files.extend(path.clone().or(file).filter(|path| path.is_file()));
            for old in files.drain(..files.len().saturating_sub(keep)) {
                if let Err(error) = std::fs::remove_file(&old) {
                    log::info!("cannot remove {}: {error}", text::from_path(&old));
                }
            }
        }
        (cutting.on_window)(&profile);
        // The scrap at the end of a recording says little, unless it says that something failed.
        if last.is_none() || profile.summary.duration_ns >= nanoseconds(cutting.every) / 2 || !is_whole || is_failing {
            last = Some((profile, path));
        }
    }
    last.map(|(profile, path)| (profile, path.filter(|path| path.is_file())))
}
