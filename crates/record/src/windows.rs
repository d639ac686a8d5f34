//! Cuts a recording into whole profiles. A thread of its own finishes them, so the samples keep flowing.

use crate::destination::Destination;
use crate::kept::Kept;
use crate::output::stamp;
use scoville_profile::{Builder, Profile, text};
use scoville_symbolize::{Cache, Inputs, Options, symbolize_window};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

/// With this many windows still to be named, the pipeline waits, and the sampler counts what it must drop.
const MOST_WAITING: usize = 16;

pub struct Cutting {
    pub every: Duration,
    /// How many finished files stay. Without it, as many as fit a bound.
    pub keep: Option<usize>,
    /// The user has asked for one profile. Windows after the first then go beside its file, for the caller to add up.
    pub is_for_one_file: bool,
    /// Gets each finished profile, the last one too.
    pub on_window: Box<dyn FnMut(&Profile) + Send>,
}

pub struct Ended {
    pub builder: Builder,
    pub inputs: Inputs,
    pub destination: Destination,
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Finished {
    /// The last window of some length, and its file.
    pub last: Option<(Profile, Option<PathBuf>)>,
    /// Those that are left, oldest first.
    pub files: Vec<PathBuf>,
    pub has_failed_to_save: bool,
}

pub struct Windows {
    every: Duration,
    started: SystemTime,
    /// When the current window was due to begin.
    began_ns: u64,
    /// The recording's own end, which needs no cut.
    deadline_ns: u64,
    ended: SyncSender<Ended>,
    finisher: JoinHandle<Finished>,
}

/// The pattern for windows that lie beside a file, such as `profile.scov.20261229T225022Z.part`.
pub fn beside(file: &Path) -> PathBuf {
    let escaped = file.as_os_str().as_encoded_bytes().split(|&byte| byte == b'%').collect::<Vec<_>>().join(&b"%%"[..]);
    text::to_path(&escaped).with_added_extension("%t.part")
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
    pub fn close(self) -> Result<Finished, String> {
        drop(self.ended);
        self.finisher.join().map_err(|panic| text::from_panic(&*panic))
    }
}

fn finish_each(waiting: &Receiver<Ended>, mut cutting: Cutting, lookup: &Options, warn: fn(&str)) -> Finished {
    let (mut cache, mut kept, mut is_failing) = (Cache::default(), Kept::new(cutting.keep), false);
    let mut finished = Finished::default();
    for Ended { builder, inputs, destination, is_whole } in waiting {
        let (file, is_wanted) = (destination.file(), destination.has_file());
        let (profile, path) =
            destination.finish(builder, is_whole, |profile| symbolize_window(profile, &inputs, lookup, &mut cache));
        let was_failing = std::mem::replace(&mut is_failing, is_wanted && path.is_none());
        finished.has_failed_to_save |= is_failing;
        if let Some(finding) = profile.findings.last().filter(|_| is_failing && !was_failing) {
            warn(finding.message.split_inclusive(". ").next().unwrap_or_default().trim_end());
        }
        match path.clone().or(file) {
            Some(file) if cutting.is_for_one_file && finished.last.is_none() => finished.files.push(file),
            Some(file) => _ = kept.add(file).inspect(|line| warn(line)),
            None => {}
        }
        (cutting.on_window)(&profile);
        // The scrap at the end of a recording says little, unless it says that something failed.
        if finished.last.is_none()
            || profile.summary.duration_ns >= nanoseconds(cutting.every) / 2
            || !is_whole
            || is_failing
        {
            finished.last = Some((profile, path));
        }
    }
    finished.last.iter_mut().for_each(|(_, path)| _ = path.take_if(|path| !path.is_file() && cutting.keep.is_some()));
    finished.files.extend(kept.files());
    finished
}
