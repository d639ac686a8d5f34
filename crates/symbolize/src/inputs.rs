//! What symbolization is given besides a profile.

use crate::cells::Cell;
use crate::jit::LateSymbol;
use rustc_hash::FxHashMap;
use scoville_binary::Image;
use scoville_profile::ModuleId;
use scoville_source_text::SourceMap;
use std::path::PathBuf;
use std::sync::Arc;

/// Where else to find debug files and sources.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub source_map: SourceMap,
    pub cells: Vec<Cell>,
}

/// A binary that the recording still holds, whatever has become of its file.
#[derive(Clone)]
pub struct OpenImage {
    pub image: Arc<Image>,
    /// The root folder of its process, when that is not ours.
    pub root: Option<PathBuf>,
}

/// What is at hand besides the profile.
#[derive(Clone, Default)]
pub struct Inputs {
    /// Any other binary is opened by its path, and used only if it is the recorded build.
    pub images: FxHashMap<ModuleId, OpenImage>,
    /// The roots of those images are paths through these descriptors.
    pub open_roots: Vec<Arc<scoville_events::Root>>,
    /// Why some binaries could not be opened.
    pub faults: FxHashMap<ModuleId, scoville_profile::Finding>,
    /// For a function from a jitdump: from each offset on, its file and line.
    pub jit_lines: FxHashMap<ModuleId, Vec<(u64, PathBuf, u32)>>,
    /// By their anonymous module and address: what a JIT described only after they were sampled.
    pub late_symbols: FxHashMap<(ModuleId, u64), LateSymbol>,
    /// By address, what the registers of its samples told.
    pub operands: FxHashMap<(ModuleId, u64), scoville_profile::Operands>,
    pub script_files: scoville_source_text::ScriptFiles,
    /// Whether the profile was recorded under the kernel that is running now.
    pub is_same_boot: bool,
}
