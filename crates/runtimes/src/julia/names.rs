//! Julia's compiled code: from its JIT, its system image and its package images.

use super::outline::Outlines;
use super::symbols::{self, Kind};
use super::{closures::Closures, statements};
use crate::{Binary, Context, Line, Resolved, Symbolizer};
use scoville_binary::SourceFrame;
use scoville_profile::{Role, text};
use scoville_source_text::Sources;
use std::path::{Path, PathBuf};

pub struct Installation {
    /// The `share/julia` folder of the Julia that ran, if one did.
    share: Option<PathBuf>,
    outlines: Outlines,
}

impl Installation {
    pub fn of(context: &Context) -> Self {
        let is_runtime = |path: &&PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libjulia-internal"))
        };
        let library = context.binaries.iter().find(is_runtime);
        let share = library.and_then(|library| {
            library.ancestors().map(|folder| folder.join("share/julia")).find(|share| share.is_dir())
        });
        Self { share, outlines: Outlines::default() }
    }

    /// Julia's own files are named from `base`, or by where they were when Julia was built.
    pub fn line(&self, sources: &Sources, file: &Path, number: u32) -> Option<Line> {
        let spelled = file.to_string_lossy();
        let within = spelled.rsplit_once("share/julia/").map(|(_, rest)| PathBuf::from(rest));
        let from_base = file.is_relative().then(|| Path::new("base").join(file));
        let installed = self
            .share
            .iter()
            .flat_map(|share| within.iter().chain(&from_base).map(move |rest| sources.locate(&share.join(rest))));
        let located =
            installed.into_iter().find(|located| located.readable.is_some()).unwrap_or_else(|| sources.locate(file));
        // A generator's body has line -1.
        (number.cast_signed() > 0).then(|| Line::new(located, number))
    }
}

pub fn from_symbol(symbol: &str) -> Option<Resolved> {
    let (name, kind) = symbols::symbol(symbol)?;
    let role = match kind {
        Kind::Body => Role::Code,
        Kind::Adapter => Role::Adapter,
        Kind::Stub => Role::Plumbing,
    };
    Some(Resolved { role, ..Resolved::plain(name, "julia") })
}

impl Symbolizer for Installation {
    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        let symbol = binary.symbols.at(address).and_then(|symbol| from_symbol(&text::from_bytes(&symbol.name)));
        for (depth, place) in places.iter_mut().enumerate() {
            let frame = frames.get(depth);
            let function =
                frame.and_then(|frame| frame.function.as_deref()).filter(|function| function.language == Some("Julia"));
            let by_symbol = symbol.clone().filter(|_| depth == 0);
            let described =
                function.map(|function| text::from_bytes(&function.plain_name)).filter(|name| !name.is_empty());
            let Some(mut resolved) =
                described.map(|name| Resolved::plain(symbols::as_written(&name).0, "julia")).or(by_symbol.clone())
            else {
                continue;
            };
            resolved.role = by_symbol.map_or(Role::Code, |by_symbol| by_symbol.role);
            let line =
                |file: Option<&str>, number: Option<u32>| self.line(&binary.context.sources, Path::new(file?), number?);
            resolved.line = frame.and_then(|frame| line(frame.file, frame.line));
            resolved.defined = function.and_then(|function| line(function.file.as_deref(), function.line));
            let is_typed = |line: &Line| line.file.path.as_os_str().as_encoded_bytes().starts_with(b"REPL[");
            resolved.is_own = resolved.line.as_ref().is_some_and(is_typed);
            statements::mend_compiled(&mut resolved, &self.outlines, binary.context);
            *place = resolved;
        }
        Closures { outlines: &self.outlines, context: binary.context }.rename(places);
    }
}
