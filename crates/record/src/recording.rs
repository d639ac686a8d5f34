//! The recording loop.

use crate::output::{Output as OutputFile, OutputError};
use scoville_events::{Arch, Command};
use scoville_launch::{Ending, StartError, Target};
use scoville_pipeline::{Output, Pipeline, Setup};
use scoville_profile::{
    Builder, Detail, Discard, Finding, HEAP_STILL_IN_USE, INCOMPLETE, Meta, Profile, Sink, Writer, text,
};
use scoville_runtimes::Settings;
use scoville_sources::{Session, machine};
use scoville_symbolize::{Progress, symbolize};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

/// A killed profiler loses no more than this.
const FLUSH_EVERY_NS: u64 = 400_000_000;

pub struct Request {
    pub target: Target,
    pub sampling: scoville_sources::Options,
    pub lookup: scoville_symbolize::Options,
    /// It may hold `%p`, `%h` and `%r`. Without it, nothing is saved.
    pub output: Option<PathBuf>,
    /// How much of the samples the returned profile holds. The file holds them all.
    pub detail: Detail,
    /// Whether a JIT may make other code than it would, in return for its lines.
    pub wants_jit_lines: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Output(#[from] OutputError),
}

pub struct Recorded {
    pub profile: Profile,
    pub ending: Ending,
    /// `None` when the file could not be finished.
    pub path: Option<PathBuf>,
    /// Whether a fault of scoville's own cut the sampling short.
    pub has_failed: bool,
}

pub struct Recording {
    lookup: scoville_symbolize::Options,
    session: Session,
    pipeline: Pipeline,
    settings: Settings,
    sink: Box<dyn Sink>,
    output: Option<OutputFile>,
    /// A line for the user that has not been passed on yet.
    notice: Option<String>,
    flushed_ns: u64,
}

/// Gives a program that we start what its runtime needs in its environment.
fn apply_settings(target: &mut Target, wants_jit_lines: bool) -> Settings {
    let Target::Launch(launch) = target else { return Settings::new(None) };
    let settings = Settings::new(Some(&scoville_runtimes::Command { program: &launch.program, wants_jit_lines }));
    launch.environment.extend(settings.environment());
    settings
}

impl Recording {
    /// Starts the program, or attaches. Call it before this process has other threads.
    /// `warn` gets what the user must be told before the program is touched.
    pub fn start(mut request: Request, warn: fn(&str)) -> Result<Self, RecordError> {
        let output = request.output.as_deref().map(OutputFile::reserve).transpose()?;
        let settings = apply_settings(&mut request.target, request.wants_jit_lines);
        request.sampling.hidden_option = settings.hidden_option();
        let started_unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
        let session = scoville_sources::start(&request.target, request.sampling, warn)?;
        let started = &session.started;
        log::info!("recording process {} with the {} sampler", started.pid, started.sampler);
        let meta = Meta {
            command: started.command.iter().map(|word| text::from_bytes(word.as_encoded_bytes())).collect(),
            sampler: started.sampler.to_owned(),
            period_ns: started.period_ns,
            host: machine::host_name(),
            started_unix_ns,
            working_dir: started.working_dir.to_string_lossy().into_owned(),
            rank: crate::rank::rank(),
            boot_id: machine::boot_id(),
            has_waits: request.sampling.waits,
            has_tasks_and_holders: request.sampling.waits,
            // Where nothing could be measured, an empty table still shows the finding that says why.
            has_heap: started.counts_heap || (request.sampling.heap && !started.counts_touched),
            has_heap_history: started.counts_heap,
            has_touched: started.counts_touched,
            ..Meta::default()
        };
        let (mut output, file) = output.unzip();
        let mut sink: Box<dyn Sink> = match file {
            Some(file) => Box::new(Writer::new(file)),
            None => Box::new(Discard),
        };
        sink.begin(&meta);
        let notice = output.as_mut().and_then(|output| output.commit(started.pid));
        let setup = Setup {
            arch: Arch::HOST,
            start_ns: started.start_ns,
            debug_dirs: request.lookup.debug_dirs.clone(),
            counts_heap: started.counts_heap,
            is_same_boot: true,
            kernel_text: scoville_binary::kernel::text_address(),
        };
        let pipeline = Pipeline::new(Builder::new(meta, request.detail), setup);
        Ok(Self { lookup: request.lookup, session, pipeline, settings, sink, output, notice, flushed_ns: 0 })
    }

    /// Records for some milliseconds, and passes on any line for the user. False once the recording has ended.
    pub fn advance(&mut self, mut notice: impl FnMut(&str)) -> bool {
        if let Some(line) = self.notice.take() {
            notice(&line);
        }
        let Some((events, until_ns)) = self.session.next_events() else { return false };
        let mut script_warning = self.session.started.script_warning.take();
        self.pipeline.consume(events, until_ns, &*self.session.host, &mut |output| match output {
            Output::Command(command) => {
                if matches!(command, Command::ReadScripts { .. })
                    && let Some(line) = script_warning.take()
                {
                    notice(&line);
                }
                self.session.send(command);
            }
            Output::Notice(line) => notice(&line),
            Output::RuntimeLoaded { runtime, pid } => {
                if let Some(line) = self.settings.on_load(runtime, pid) {
                    notice(&line);
                }
            }
            Output::ProcessEnded(pid) => self.settings.on_process_end(pid),
        });
        self.session.started.script_warning = script_warning;
        let elapsed_ns = self.pipeline.builder.profile().summary.duration_ns;
        if elapsed_ns - self.flushed_ns >= FLUSH_EVERY_NS {
            self.pipeline.builder.flush(&mut *self.sink);
            self.flushed_ns = elapsed_ns;
        }
        true
    }

    /// Ends the recording early, and leaves the program running. Go on calling [`Recording::advance`].
    pub fn stop(&self) {
        self.session.send(Command::Stop);
    }

    /// For [`Target::Guest`]: the paths of the agent's library and of its channel.
    pub fn agent_paths(&self) -> Option<[String; 2]> {
        self.session.started.agent_paths.clone()
    }

    pub fn name_cells(&mut self, cells: Vec<scoville_symbolize::Cell>) {
        self.lookup.cells = cells;
    }

    /// A symbolized copy of what has been recorded so far.
    pub fn snapshot(&self) -> Profile {
        let mut profile = self.pipeline.builder.profile().clone();
        profile.names = symbolize(&profile, self.pipeline.inputs(), &self.lookup, &|_, _, _| ());
        profile
    }

    /// Symbolizes the frames and closes the file, once [`Recording::advance`] has returned false.
    pub fn finish(mut self, progress: Progress) -> Recorded {
        let (pid, outcome) = (self.session.started.pid, self.session.finish());
        let (mut builder, inputs) = self.pipeline.finish();
        self.settings.clean_up();
        if let Some(cause) = &outcome.failure {
            let message =
                format!("Sampling stopped early, so the rest of the run is missing. scoville failed: {cause}.");
            builder.add_finding(
                Finding::new(INCOMPLETE, message).with_fix("This is a bug in scoville. Please report it."),
            );
        }
        if let (Ending::Signalled(signal), true) = (outcome.ending, builder.profile().meta.has_heap_history) {
            let name = scoville_launch::signal_name(signal);
            let message = format!("The program was ended by {name}, so never-freed bytes are those that it held then.");
            builder.add_finding(Finding::new(HEAP_STILL_IN_USE, message));
        }
        builder.flush(&mut *self.sink);
        let names = symbolize(builder.profile(), &inputs, &self.lookup, progress);
        let has_failed = outcome.failure.is_some();
        let mut profile = Profile { whole: !has_failed, ..builder.finish(names) };
        let written = self.sink.finish(&profile);
        if let Some(output) = &mut self.output
            && let Err(error) = written.and_then(|()| output.confirm(pid))
        {
            let path = text::from_path(&output.path);
            let message =
                format!("{path} could not be written to its end: {error}. This table is whole; the file is not.");
            self.output = None;
            let fix = match error.kind() {
                std::io::ErrorKind::NotFound => "Choose a folder that the program does not remove, with --output.",
                _ => "Free some space, or choose another place with --output.",
            };
            profile.findings.push(Finding::new(INCOMPLETE, message).with_fix(fix));
        }
        Recorded { profile, ending: outcome.ending, path: self.output.map(|output| output.path), has_failed }
    }
}
