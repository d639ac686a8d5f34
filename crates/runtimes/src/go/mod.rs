//! Go. One table of its runtime gives names, lines, inlined calls and frames, and survives stripping.

mod table;

use crate::{Binary, Building, Language, Naming, Recording, Resolved, Runtime, Symbolizer};
use scoville_binary::{CfaRule, FrameTable, Image, RegisterRule, SourceFrame, UnwindRule, WayOut};
use scoville_events::Arch;
use std::path::Path;
use std::sync::Arc;
use table::Table;

pub struct Go;

static LANGUAGES: [Language; 1] =
    [Language { dwarf_names: &["Go"], extensions: &["go"], hides_its_threads: true, ..Language::named("go") }];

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
        const COLLECTORS: [&str; 7] =
            ["wbBufFlush", "gcBgMarkWorker", "gcDrain", "gcDrainN", "gcAssistAlloc", "gcStart", "bgsweep"];
        COLLECTORS.contains(&function.strip_prefix("runtime.")?).then_some(crate::phase::GARBAGE_COLLECTION)
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        // All but the first two are files that cgo generates.
        &[
            "/pkg/mod/",
            "^/usr/local/go/",
            "_cgo_gotypes.go",
            "_cgo_export.c",
            ".cgo2.c",
            "cgo-gcc-prolog",
            "cgo-builtin-prolog",
        ]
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
        let has_saved_pointer = arch == Arch::X86_64 && size > 0;
        let registers = Vec::from_iter(has_saved_pointer.then(|| (arch.frame_pointer(), RegisterRule::SavedAt(-16))));
        let (cfa, function_start) = (CfaRule::Offset { register: arch.stack_pointer(), offset }, function.start);
        Some(WayOut::Rule(UnwindRule { cfa, return_address, registers, is_signal_frame: false, function_start }))
    }

    fn borrower(&self, address: u64) -> Option<(u64, bool)> {
        const BORROWERS: [&str; 5] =
            ["runtime.systemstack", "runtime.asmcgocall", "runtime.nanotime1", "time.now", "runtime.vgetrandom1"];
        let function = self.table.function_at(&self.image, address).filter(|_| self.image.arch == Arch::X86_64)?;
        BORROWERS.contains(&function.name()?).then_some((function.start, function.frame_size(address)? > 0))
    }
}

impl Symbolizer for Table {
    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        if frames.is_empty() {
            self.name(binary, address, places);
        }
        for place in places {
            if let Some(name) = name_of_c_function(&place.name) {
                place.name = name.into();
            }
        }
    }
}

impl Table {
    fn name(&self, binary: &Binary, address: u64, places: &mut Vec<Resolved>) {
        let Some(function) = self.function_at(binary.image, address) else { return };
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

/// cgo's stub `main._Cfunc_crc32` was written as `C.crc32`.
fn name_of_c_function(stub: &str) -> Option<String> {
    let (_, name) = ["._Cfunc_", "._C2func_"].into_iter().find_map(|mark| stub.split_once(mark))?;
    let name = name.trim_end_matches(".abi0");
    Some(format!("C.{}", if name == "_CMalloc" { "malloc" } else { name }))
}
