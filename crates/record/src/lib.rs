//! The recording loop: joins capture, stack walking, the profile file and naming.
//!
//! Internal to scoville: this API may change in any release.

mod jit;
mod modules;
mod output;
mod probes;
mod sampling;
mod scripts;
mod switches;
mod tracker;
mod waits;

pub use output::OutputError;
pub use scoville_capture::{CaptureError, Ending, Launch, Options as CaptureOptions, Sampler, Target, signal_name};

use output::Output;
use probes::Probes;
use scoville_capture::Session;
use scoville_profile::{Builder, Detail, Finding, Meta, Profile, Sink, Writer, text};
use scoville_symbolize::{Inputs, Progress};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};
use tracker::Tracker;

/// A killed profiler loses no more than this.
const FLUSH_EVERY_NS: u64 = 400_000_000;

pub struct Request {
    pub target: Target,
    pub capture: CaptureOptions,
    pub naming: scoville_symbolize::Options,
    /// Whether to record allocations.
    pub heap: bool,
    /// May hold `%p`, `%h` and `%r`.
    pub output: PathBuf,
    /// How much of the samples the returned profile holds. The file holds them all.
    pub detail: Detail,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error(transparent)]
    Output(#[from] OutputError),
}

pub struct Recorded {
    pub profile: Profile,
    pub ending: Ending,
    /// `None` when the file could not be finished.
    pub path: Option<PathBuf>,
}

pub struct Recording {
    request: Request,
    session: Session,
    tracker: Tracker,
    probes: Probes,
    sink: Box<dyn Sink>,
    path: PathBuf,
    flushed_ns: u64,
}

impl Recording {
    /// Starts the program, or attaches. Call it before this process has other threads.
    pub fn start(mut request: Request) -> Result<Self, RecordError> {
        let (output, file) = Output::reserve(&request.output)?;
        let switches = switches::Switches::set(&mut request.target);
        let started_unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
        let (mut probes, target) = Probes::prepare(&request.target, request.heap);
        let session = scoville_capture::start(&target, request.capture)?;
        let (command, working_dir) = scoville_capture::describe(&request.target);
        let meta = Meta {
            command: command.iter().map(|word| text::from_bytes(word.as_encoded_bytes())).collect(),
            sampler: session.sampler.to_owned(),
            period_ns: request.capture.period_ns(),
            host: scoville_capture::host_name(),
            started_unix_ns,
            working_dir: working_dir.to_string_lossy().into_owned(),
            rank: output::rank(),
            boot_id: scoville_capture::boot_id(),
            has_waits: request.capture.waits,
            has_heap: request.heap,
            ..Meta::default()
        };
        let mut sink = Box::new(Writer::new(file));
        sink.begin(&meta);
        let writer = Builder::new(meta, request.detail);
        let path = output.commit(session.pid);
        let mut tracker = Tracker::new(writer, switches, session.start_ns, request.naming.debug_dirs.clone());
        probes.begin(session.start_ns, &mut tracker);
        Ok(Self { request, session, tracker, probes, sink, path, flushed_ns: 0 })
    }

    /// Records for some milliseconds, and passes on any line for the user. False once the recording has ended.
    pub fn advance(&mut self, mut notice: impl FnMut(&str)) -> bool {
        let Some((events, until_ns)) = self.session.next_events() else { return false };
        self.tracker.poll_jits();
        for mut event in events {
            self.probes.before(&mut event, &mut self.tracker);
            self.tracker.handle(event, &self.session, &mut notice);
        }
        self.probes.catch_up(until_ns, &mut self.tracker);
        let writer = &mut self.tracker.writer;
        let elapsed_ns = until_ns.saturating_sub(self.session.start_ns).max(writer.profile().summary.duration_ns);
        writer.summary_mut().duration_ns = elapsed_ns;
        if elapsed_ns - self.flushed_ns >= FLUSH_EVERY_NS {
            writer.flush(&mut *self.sink);
            self.flushed_ns = elapsed_ns;
        }
        true
    }

    /// Ends the recording early, and leaves the program running. Go on calling [`Recording::advance`].
    pub fn stop(&self) {
        self.session.send(scoville_capture::Command::Stop);
    }

    /// A named copy of what has been recorded so far.
    pub fn snapshot(&self) -> Profile {
        let mut profile = self.tracker.writer.profile().clone();
        profile.names = scoville_symbolize::symbolize(
            &profile,
            &self.tracker.modules.materials,
            &self.request.naming,
            &|_, _, _| (),
        );
        profile
    }

    /// Names the frames and closes the file, once [`Recording::advance`] has returned false.
    pub fn finish(mut self, progress: Progress) -> Recorded {
        self.tracker.close_waits();
        self.probes.finish(&mut self.tracker);
        let Tracker { mut writer, modules, switches, .. } = self.tracker;
        switches.clean_up();
        writer.flush(&mut *self.sink);
        let ending = self.session.finish();
        let names = scoville_symbolize::symbolize(writer.profile(), &modules.materials, &self.request.naming, progress);
        let mut profile = writer.finish(names);
        let failure = self.sink.finish(&profile).err();
        if let Some(error) = &failure {
            let message = format!(
                "{} could not be written to its end: {error}. This table is whole; the file is not.",
                text::from_path(&self.path)
            );
            profile.findings.push(
                Finding::new("incomplete-profile", message)
                    .with_fix("Free some space, or choose another place with --output."),
            );
        }
        Recorded { profile, ending, path: failure.is_none().then_some(self.path) }
    }
}

/// Names a profile that was cut short, from the binaries that are still as they were.
pub fn name_later(profile: &mut Profile, options: &scoville_symbolize::Options, progress: Progress) {
    let mut materials =
        Inputs { is_same_boot: profile.meta.boot_id == scoville_capture::boot_id(), ..Inputs::default() };
    materials.images.extend(modules::vdso_of(profile));
    profile.names = scoville_symbolize::symbolize(profile, &materials, options, progress);
}
