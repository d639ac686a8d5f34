//! Go. One table of its runtime gives names, lines, inlined calls and frames, and survives stripping.

mod table;

use crate::{Binary, Building, Language, Naming, Recording, Resolved, Runtime, Symbolizer};
use scoville_binary::{CfaRule, FrameTable, Image, RegisterRule, SourceFrame, UnwindRule, WayOut};
use scoville_events::Arch;
use std::path::Path;
use std::sync::Arc;
use table::Table;

pub struct Go;

static LANGUAGES: [Language; 1] = [Language { dwarf_names: &["Go"], extensions: &["go"], ..Language::named("go") }];

impl Runtime for Go {
    fn languages(&self) -> &'static [Language] {
        &LANGUAGES
    }
}

impl Recording for Go {
    fn frame_table(&self, image: &Arc<Image>) -> Option<Box<dyn FrameTable>> {
        Some(Box::new(Frames { table: Table::find(image)?, image: image.clone() }))
    }
}

impl Naming for Go {
    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        Some(Box::new(Table::find(binary.image)?))
    }

    fn phase(&self, function: &str, _: &str) -> Option<&'static str> {
        const COLLECTORS: [&str; 6] = ["gcBgMarkWorker", "gcDrain", "gcDrainN", "gcAssistAlloc", "gcStart", "bgsweep"];
        COLLECTORS.contains(&function.strip_prefix("runtime.")?).then_some(crate::phase::GARBAGE_COLLECTION)
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/pkg/mod/", "^/usr/local/go/"]
    }

    /// Its standard library is the `src` folder of a toolchain, wherever that was unpacked.
    fn is_in_toolchain(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| folder.ends_with("src") && folder.join("runtime/proc.go").exists())
    }

    fn library_sources(&self) -> &'static [&'static str] {
        &["/src/runtime/", "@v"]
    }
}

impl Building for Go {}

struct Frames {
    image: Arc<Image>,
    table: Table,
}

impl FrameTable for Frames {
    fn way_out(&self, address: u64) -> Option<WayOut> {
        /// Under `mcall` the scheduler works for no goroutine.
        const ROOTS: [&str; 4] = ["runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.rt0_go"];
        const LINK_REGISTER: u16 = 30;
        let (arch, function) = (self.image.arch, self.table.function_at(&self.image, address)?);
        if function.name().is_some_and(|name| ROOTS.contains(&name)) {
            return Some(WayOut::Root);
        }
        if function.switches_stacks() {
            return Some(WayOut::OtherStack);
        }
        let size = i64::from(function.frame_size(address)?);
        let (offset, return_address) = match arch {
            Arch::X86_64 => (size + 8, RegisterRule::SavedAt(-8)),
            Arch::Arm64 if size == 0 => (0, RegisterRule::Register(LINK_REGISTER)),
            Arch::Arm64 => (size, RegisterRule::SavedAt(-size)),
        };
        let (cfa, function_start) = (CfaRule::Offset { register: arch.stack_pointer(), offset }, function.start);
        Some(WayOut::Rule(UnwindRule {
            cfa,
            return_address,
            registers: Vec::new(),
            is_signal_frame: false,
            function_start,
        }))
    }
}

impl Symbolizer for Table {
    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        let Some(function) = self.function_at(binary.image, address).filter(|_| frames.is_empty()) else { return };
        let place = |call: table::Call| Resolved {
            defined: binary.line(call.file, call.first_line),
            line: binary.line(call.file, call.line),
            ..Resolved::plain(call.name, LANGUAGES[0].name)
        };
        if let Some(calls) = function.calls(address) {
            *places = calls.into_iter().rev().map(place).collect();
        } else if let Some(name) = function.name() {
            *places = vec![Resolved::plain(name, LANGUAGES[0].name)];
        }
    }
}
