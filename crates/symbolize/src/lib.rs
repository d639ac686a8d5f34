//! Symbolizes each distinct frame of a recording once, after the program has stopped paying for it.
//!
//! Internal to scoville: this API may change in any release.

mod assemble;
mod cache;
mod cells;
mod classify;
mod findings;
mod given;
mod hot;
mod inputs;
mod jit;
mod job;
mod kernel;
mod listing;
mod lookup;
mod loops;
mod named;
mod native;
mod scripts;
mod shared;
mod shares;
mod statements;
mod tail_calls;
mod twins;

pub use cache::Cache;
pub use cells::Cell;
pub use classify::classify;
pub use given::adopt;
pub use inputs::{Inputs, OpenImage, Options};
pub use jit::{LateSymbol, line_at};

use job::{Job, jobs};
use named::{Named, NamedModule};
use scoville_binary::{DebugSearch, FileStamp, Image};
use scoville_profile::{FrameId, Label, Module, ModuleKind, Names, Profile, text};
use scoville_runtimes::{Context, RUNTIMES};
use shares::Shares;
use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use scoville_source_text::SourceMap;

/// Told how many binaries are done, of how many, and which one is being read.
pub type Progress<'a> = &'a (dyn Fn(usize, usize, &str) + Sync);

struct Session<'a> {
    profile: &'a Profile,
    options: &'a Options,
    inputs: &'a Inputs,
    context: Context,
    shares: Shares,
}

fn context(profile: &Profile, inputs: &Inputs, options: &Options) -> Context {
    let mut roots: Vec<PathBuf> = inputs.images.values().filter_map(|open| open.root.clone()).collect();
    roots.sort();
    roots.dedup();
    let files = profile.modules.iter().filter(|module| module.kind() == ModuleKind::File);
    let binaries = files.map(|module| text::to_path(&module.path)).collect();
    let typed = options.cells.iter().filter_map(|cell| Some((PathBuf::from(&cell.file), cell.text.clone()?))).collect();
    Context { sources: scoville_runtimes::sources(options.source_map.clone(), roots), binaries, typed }
}

pub fn symbolize(profile: &Profile, inputs: &Inputs, options: &Options, progress: Progress) -> Names {
    let (session, jobs) = (Session::new(profile, inputs, options), jobs(profile, inputs));
    let (started, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let named = std::iter::from_fn(|| jobs.get(started.fetch_add(1, Relaxed))).map(|job| {
            progress(finished.load(Relaxed), jobs.len(), &job.module.name());
            let named = session.name(job, None);
            finished.fetch_add(1, Relaxed);
            named
        });
        named.collect::<Vec<_>>()
    };
    let helpers = std::thread::available_parallelism().map_or(1, usize::from).min(8).min(jobs.len()).saturating_sub(1);
    let modules = std::thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers)
            .filter_map(|_| std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work).ok())
            .collect();
        work().into_iter().chain(helpers.into_iter().flat_map(|helper| helper.join().unwrap_or_default())).collect()
    });
    session.assemble(modules)
}

/// The same on one thread, since the program is still running, and with what earlier windows have read.
pub fn symbolize_window(profile: &Profile, inputs: &Inputs, options: &Options, cache: &mut Cache) -> Names {
    let session = Session::new(profile, inputs, options);
    let modules = jobs(profile, inputs).iter().map(|job| session.name(job, Some(cache))).collect();
    cache.end_window();
    session.assemble(modules)
}

impl<'a> Session<'a> {
    fn new(profile: &'a Profile, inputs: &'a Inputs, options: &'a Options) -> Self {
        Self { profile, options, inputs, context: context(profile, inputs, options), shares: Shares::of(profile) }
    }

    fn assemble(&self, modules: Vec<NamedModule>) -> Names {
        let callees = modules.iter().flat_map(|module| module.callees.clone()).collect();
        let mut profile = Cow::Borrowed(self.profile);
        RUNTIMES.iter().for_each(|runtime| runtime.mend_scripts(&mut profile, &self.context));
        let scripts = scripts::locate(&profile, &self.inputs.script_files, &self.context);
        let mut names = assemble::names(&profile, modules, &scripts, &self.shares);
        tail_calls::resolve(&mut names, callees, self.inputs);
        statements::unite(&mut names);
        cells::rename(&mut names, &self.options.cells);
        classify(&mut names, &self.profile.modules);
        names
    }

    /// A fault in a parser must not cost the recording.
    fn name(&self, job: &Job, cache: Option<&mut Cache>) -> NamedModule {
        let named = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.name_module(job, cache)));
        named.unwrap_or_else(|panic| NamedModule::failed(job, &text::from_panic(&*panic)))
    }

    fn name_module(&self, job: &Job, cache: Option<&mut Cache>) -> NamedModule {
        let open = match (job.module.kind(), self.inputs.images.get(&job.id)) {
            (_, Some(open)) if open.image.is_unchanged() => open.clone(),
            (_, Some(_)) => return NamedModule::unreadable(job, "it was overwritten while it was in use"),
            (ModuleKind::Kernel, _) => {
                let mut unread = kernel::KernelSymbols::default();
                return cache.map_or(&mut unread, |cache| &mut cache.kernel).name(job, self.inputs.is_same_boot);
            }
            (ModuleKind::Jit, _) => {
                let lines = self.inputs.jit_lines.get(&job.id).map_or(&[][..], Vec::as_slice);
                return jit::name(job, lines, &self.context);
            }
            (ModuleKind::Anonymous, _) => return jit::name_late(job, &self.inputs.late_symbols, &self.context),
            (ModuleKind::File, _) => match reopen(job.module) {
                Ok(image) => OpenImage { image: Arc::new(image), root: None },
                Err(reason) => return NamedModule::unreadable(job, &reason),
            },
            _ => {
                let fault = self.inputs.faults.get(&job.id).map(|fault| fault.clone().in_module(job.module.name()));
                return NamedModule { findings: fault.into_iter().collect(), ..NamedModule::by_address(job, "native") };
            }
        };
        let use_servers = job.module.kind() == ModuleKind::File && self.shares.is_worth_a_download(job.id);
        let search = DebugSearch { debug_dirs: self.options.debug_dirs.clone(), root: open.root, use_servers };
        let mut named = match cache.filter(|_| job.module.kind() == ModuleKind::File) {
            Some(cache) => {
                let own_context = || context(self.profile, self.inputs, self.options);
                cache.name(job, open.image.clone(), search, own_context, &self.shares)
            }
            None => native::name(job, &open.image, search, &self.context, &self.shares),
        };
        // Nobody can rebuild a library that exists only in memory, such as the one for `--heap`.
        if job.module.path.starts_with(b"/memfd:") {
            named.findings.clear();
        }
        // Only its loaded parts were read, so what it seems to lack says nothing about its build.
        if job.module.kind() == ModuleKind::File
            && open.image.stamp == FileStamp::default()
            && !named.findings.is_empty()
        {
            named.findings =
                NamedModule::unreadable(job, "it was deleted or replaced before scoville could open it").findings;
        }
        named
    }
}

fn reopen(module: &Module) -> Result<Image, String> {
    let image = Image::open(&text::to_path(&module.path)).map_err(|error| error.to_string())?;
    let is_same = match module.build_id.is_empty() {
        true => image.stamp == FileStamp { size: module.size, modified_ns: module.modified_ns },
        false => image.build_id == module.build_id,
    };
    is_same.then_some(image).ok_or_else(|| "it has been rebuilt since the recording".to_owned())
}

impl NamedModule {
    /// Each address stands alone, since nothing says where its function starts.
    fn by_address(job: &Job, language: &'static str) -> Self {
        let name = job.module.name();
        let frame = |&(address, id): &(u64, FrameId)| (id, Named::plain(format!("{name}+{address:#x}"), language));
        Self { id: job.id, frames: job.frames.iter().map(frame).collect(), ..Self::default() }
    }

    fn failed(job: &Job, panic: &str) -> Self {
        Self { findings: vec![findings::failed(job.module, panic)], ..Self::by_address(job, "native") }
    }

    fn unreadable(job: &Job, reason: &str) -> Self {
        // The agent is gone with its recorder, and all of it has one name.
        if scoville_events::is_agent(job.module) {
            let frames = job.frames.iter().map(|&(_, id)| (id, Named::plain(Label::Profiler.name(), ""))).collect();
            return Self { id: job.id, frames, ..Self::default() };
        }
        log::info!("{} is not symbolized: {reason}", job.module.name());
        Self { findings: vec![findings::unreadable(job.module, reason)], ..Self::by_address(job, "native") }
    }
}
