//! Keeps binaries open, with all that has been parsed of them, from one window of a recording to the next.

use crate::kernel::KernelSymbols;
use crate::lookup::{Lookup, Symbolizers};
use crate::named::NamedModule;
use crate::{Job, Shares, native};
use rustc_hash::FxHashMap;
use scoville_binary::{DebugSearch, Image};
use scoville_profile::Module;
use scoville_runtimes::{Binary, Context, DebugStore};
use std::sync::Arc;

/// A binary is closed once no stack of this many windows has passed through it.
const IDLE_WINDOWS: u32 = 8;
/// What has been parsed of a binary only grows, so it is read afresh after this many.
const MOST_WINDOWS: u32 = 100;

struct Files {
    image: Arc<Image>,
    store: DebugStore,
    context: Context,
}

self_cell::self_cell!(
    struct Parsed {
        owner: Files,
        #[not_covariant]
        dependent: Binary,
    }
);

struct Entry {
    parsed: Parsed,
    symbolizers: Symbolizers,
    has_asked_servers: bool,
    idle_windows: u32,
    windows: u32,
}

#[derive(Default)]
pub struct Cache {
    binaries: FxHashMap<Module, Entry>,
    pub(crate) kernel: KernelSymbols,
}

impl Entry {
    fn open(module: &Module, image: Arc<Image>, search: DebugSearch, context: Context) -> Self {
        log::debug!("reading the symbols of {}", module.name());
        let has_asked_servers = search.use_servers;
        let files = Files { store: DebugStore::find(&image, search), image, context };
        let parsed = Parsed::new(files, |files| native::load(module, &files.image, &files.store, &files.context));
        let symbolizers = parsed.with_dependent(|_, binary| Symbolizers::of(binary));
        Self { parsed, symbolizers, has_asked_servers, idle_windows: 0, windows: 0 }
    }
}

impl Cache {
    pub(crate) fn name(
        &mut self,
        job: &Job,
        image: Arc<Image>,
        search: DebugSearch,
        context: impl FnOnce() -> Context,
        shares: &Shares,
    ) -> NamedModule {
        let known = self.binaries.remove(job.module).filter(|entry| entry.has_asked_servers || !search.use_servers);
        let entry = known.unwrap_or_else(|| Entry::open(job.module, image, search, context()));
        let named = entry.parsed.with_dependent(|files, binary| {
            native::name_with(job, &Lookup::with(binary, entry.symbolizers.clone()), &files.store, shares)
        });
        self.binaries.insert(job.module.clone(), Entry { idle_windows: 0, ..entry });
        named
    }

    pub(crate) fn end_window(&mut self) {
        self.binaries.retain(|_, entry| {
            (entry.idle_windows, entry.windows) = (entry.idle_windows + 1, entry.windows + 1);
            entry.idle_windows <= IDLE_WINDOWS && entry.windows < MOST_WINDOWS
        });
    }
}
