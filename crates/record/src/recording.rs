//! The recording loop.

use crate::destination::Destination;
use crate::output::{self, OutputError};
use crate::windows::{self, Cutting, Ended, Finished, Windows};
use scoville_capture::{Session, machine};
use scoville_events::{Arch, Command, Event};
use scoville_launch::{Ending, StartError, Target};
use scoville_pipeline::{Output, Pipeline, Setup};
use scoville_profile::{
    Builder, Detail, Finding, HEAP_STILL_IN_USE, INCOMPLETE, Meta, ModuleId, Profile, secrets, text,
};
use scoville_runtimes::{Detection, RUNTIMES, Settings};
use scoville_symbolize::{Progress, symbolize};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

/// A killed profiler loses no more than this.
const FLUSH_EVERY_NS: u64 = 400_000_000;

pub struct Request {
    pub target: Target,
    pub sampling: scoville_capture::Options,
    pub lookup: scoville_symbolize::Options,
    /// It may hold `%p`, `%h`, `%r` and `%t`. Without it, nothing is saved.
    pub output: Option<PathBuf>,
    pub cutting: Option<Cutting>,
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
    /// Of a recording that was cut, the last window.
    pub profile: Profile,
    pub ending: Ending,
    /// `None` when the file could not be finished.
    pub path: Option<PathBuf>,
    /// Of a recording that was cut, the files of its windows.
    pub windows: Vec<PathBuf>,
    /// Whether a file that was asked for is missing or cut short.
    pub has_failed_to_save: bool,
    /// Whether a fault of scoville's own cut the sampling short.
    pub has_failed: bool,
}

pub struct Recording {
    lookup: scoville_symbolize::Options,
    session: Session,
    pipeline: Pipeline,
    settings: Settings,
    output: Option<PathBuf>,
    destination: Destination,
    windows: Option<Windows>,
    /// Whether the current window has no file, and the user has been told.
    lacks_file: bool,
    has_lacked_file: bool,
    /// A line for the user that has not been passed on yet.
    notice: Option<String>,
    flushed_ns: u64,
    /// Set while the program has yet to say, or the events to reach, the time at which the profile begins.
    beginning_ns: Option<Arc<OnceLock<u64>>>,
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
    /// `warn` gets the lines for the user that come from another thread.
    pub fn start(mut request: Request, warn: fn(&str)) -> Result<Self, RecordError> {
        let (now, every) = (SystemTime::now(), request.cutting.as_ref().map(|cutting| cutting.every));
        let mut destination = Destination::reserve(request.output.as_deref(), output::stamp(now, every))?;
        let settings = apply_settings(&mut request.target, request.wants_jit_lines);
        request.sampling.hidden_option = settings.hidden_option();
        request.sampling.is_interpreter =
            |image| RUNTIMES.iter().any(|runtime| matches!(runtime.detect(image), Some(Detection::Interpreter(_))));
        let started_unix_ns = now.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
        let session = scoville_capture::start(&request.target, request.sampling)?;
        let started = &session.started;
        log::info!("recording process {} with the {} sampler", started.pid, started.sampler);
        let words: Vec<_> = started.command.iter().map(|word| text::from_bytes(word.as_encoded_bytes())).collect();
        let meta = Meta {
            command: secrets::mask_words(&words),
            sampler: started.sampler.to_owned(),
            period_ns: started.period_ns,
            host: machine::host_name(),
            started_unix_ns,
            working_dir: started.working_dir.to_string_lossy().into_owned(),
            rank: scoville_capture::own_rank(),
            boot_id: machine::boot_id(),
            vector_bytes: machine::vector_bytes(),
            has_elapsed: true,
            has_polled_states: started.polls_states,
            has_waits: request.sampling.waits,
            has_tasks_and_holders: request.sampling.waits,
            // Where nothing could be measured, an empty table still shows the finding that says why.
            has_heap: started.counts_heap || (request.sampling.heap && !started.counts_touched),
            has_heap_history: started.counts_heap,
            has_touched: started.counts_touched,
            recording_id: every.map_or(0, |_| RandomState::new().hash_one(started_unix_ns).max(1)),
            ..Meta::default()
        };
        let notice = destination.begin(&meta, started.pid);
        if request.cutting.as_ref().is_some_and(|cutting| cutting.is_for_one_file) {
            request.output = destination.file().map(|file| windows::beside(&file));
        }
        let times = (now, request.sampling.duration);
        let windows = request.cutting.map(|cutting| Windows::start(cutting, times, request.lookup.clone(), warn));
        let windows = windows.transpose().unwrap_or_else(|error| {
            warn(&format!("the recording stays in one piece: cannot start a thread: {error}"));
            None
        });
        let setup = Setup {
            arch: Arch::HOST,
            start_ns: started.start_ns,
            debug_dirs: request.lookup.debug_dirs.clone(),
            counts_heap: started.counts_heap,
            is_same_boot: true,
            kernel_text: scoville_binary::kernel::text_address(),
        };
        let mut builder = Builder::new(meta, request.detail);
        for counter in request.sampling.counters {
            builder.add_event(counter.event_type());
        }
        let pipeline = Pipeline::new(builder, setup);
        let Request { lookup, output, .. } = request;
        Ok(Self {
            lookup,
            session,
            pipeline,
            settings,
            output,
            destination,
            windows,
            lacks_file: false,
            has_lacked_file: false,
            notice,
            flushed_ns: 0,
            beginning_ns: None,
        })
    }

    /// Records for some milliseconds, and passes on any line for the user. False once the recording has ended.
    pub fn advance(&mut self, mut notice: impl FnMut(&str)) -> bool {
        if let Some(line) = self.notice.take() {
            notice(&line);
        }
        let Some((mut events, until_ns)) = self.session.next_events() else { return false };
        if let Some(&beginning_ns) = self.beginning_ns.as_deref().and_then(OnceLock::get)
            && beginning_ns <= until_ns
        {
            self.beginning_ns = None;
            let later = events.split_off(events.partition_point(|event| event.time_ns < beginning_ns));
            // Word that came late must not cost the block its first part.
            let is_ahead = self.session.started.start_ns + self.pipeline.builder().reached_ns() <= beginning_ns;
            self.consume(std::mem::replace(&mut events, later), beginning_ns, &mut notice);
            if is_ahead {
                self.pipeline.next_window(&*self.session.host);
            }
        }
        self.consume(events, until_ns, &mut notice);
        let elapsed_ns = self.pipeline.builder().reached_ns();
        if let Some(stamp) = self.windows.as_mut().and_then(|windows| windows.next(elapsed_ns)) {
            self.cut(stamp);
        }
        if self.beginning_ns.is_none() && elapsed_ns - self.flushed_ns >= FLUSH_EVERY_NS {
            self.pipeline.builder().flush(&mut self.destination.writer);
            // Each window would repeat them all, and is soon finished anyway.
            if self.windows.is_none() {
                let modules = self.pipeline.builder().profile().modules.len() as ModuleId;
                self.destination.save_jit_objects(self.pipeline.inputs(), modules);
            }
            self.flushed_ns = elapsed_ns;
        }
        true
    }

    fn consume(&mut self, events: Vec<Event>, until_ns: u64, notice: &mut impl FnMut(&str)) {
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
    }

    /// A window that can have no file is still recorded: it may be pushed, and the disk may have room again later.
    fn cut(&mut self, stamp: String) {
        let (builder, inputs) = self.pipeline.next_window(&*self.session.host);
        let reserved = Destination::reserve(self.output.as_deref(), stamp);
        let is_news = !std::mem::replace(&mut self.lacks_file, reserved.is_err());
        self.has_lacked_file |= self.lacks_file;
        let mut next = reserved.unwrap_or_else(|error| {
            self.notice = is_news.then(|| format!("{error}. Windows are not saved until that is mended"));
            Destination::nowhere()
        });
        self.notice =
            next.begin(&self.pipeline.builder().profile().meta, self.session.started.pid).or(self.notice.take());
        let ended =
            Ended { builder, inputs, destination: std::mem::replace(&mut self.destination, next), is_whole: true };
        if self.windows.as_ref().is_some_and(|windows| !windows.finish(ended)) {
            self.stop();
        }
    }

    /// Ends the recording early, and leaves the program running. Go on calling [`Recording::advance`].
    pub fn stop(&self) {
        self.session.send(Command::Stop);
    }

    /// Does the same from another thread, which need not wait for this one to catch up.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        self.session.stopper()
    }

    /// Leaves out all that comes before a time of the monotonic clock, which any thread may give later.
    pub fn starter(&mut self) -> impl FnOnce(u64) + Send + use<> {
        let beginning_ns = self.beginning_ns.insert(Arc::default()).clone();
        move |time_ns| _ = beginning_ns.set(time_ns)
    }

    /// For [`Target::Guest`]: the paths of the agent's library and of its channel.
    pub fn agent_paths(&self) -> Option<[String; 2]> {
        self.session.started.agent_paths.clone()
    }

    pub fn name_cells(&mut self, cells: Vec<scoville_symbolize::Cell>) {
        self.lookup.cells = cells;
    }

    /// Symbolizes the frames and closes the file, once [`Recording::advance`] has returned false.
    pub fn finish(self, progress: Progress) -> Recorded {
        let outcome = self.session.finish();
        let (mut builder, inputs) = self.pipeline.finish();
        self.settings.clean_up();
        if let Some(cause) = &outcome.failure {
            builder.add_finding(failure(cause));
        }
        if let (Ending::Signalled(signal), true) = (outcome.ending, builder.profile().meta.has_heap_history) {
            let name = scoville_launch::signal_name(signal);
            let message = format!("The program was ended by {name}, so never-freed bytes are those that it held then.");
            builder.add_finding(Finding::new(HEAP_STILL_IN_USE, message));
        }
        let (ending, has_failed, destination) = (outcome.ending, outcome.failure.is_some(), self.destination);
        let Some(windows) = self.windows else {
            let is_wanted = destination.has_file();
            let (profile, path) =
                destination.finish(builder, !has_failed, |profile| symbolize(profile, &inputs, &self.lookup, progress));
            let has_failed_to_save = is_wanted && path.is_none();
            return Recorded { profile, ending, path, windows: Vec::new(), has_failed_to_save, has_failed };
        };
        let meta = builder.profile().meta.clone();
        windows.finish(Ended { builder, inputs, destination, is_whole: !has_failed });
        let (cause, Finished { last, files: windows, has_failed_to_save }) = match windows.close() {
            Ok(finished) => ("no window came".to_owned(), finished),
            Err(cause) => (cause, Finished::default()),
        };
        let (has_failed, has_failed_to_save) =
            (has_failed || last.is_none(), has_failed_to_save || self.has_lacked_file);
        let (profile, path) =
            last.unwrap_or_else(|| (Profile { findings: vec![failure(&cause)], ..Profile::new(meta) }, None));
        Recorded { profile, ending, path, windows, has_failed_to_save, has_failed }
    }
}

fn failure(cause: &str) -> Finding {
    let message = format!("Sampling stopped early, so the rest of the run is missing. scoville failed: {cause}.");
    Finding::new(INCOMPLETE, message).with_fix("This is a bug in scoville. Please report it.")
}
