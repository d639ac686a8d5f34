//! Code of which a JIT gave only a symbol and perhaps lines, or nothing at all.

use crate::resolved::{Line, Named, NamedModule, Resolved};
use crate::{Job, Namer, julia};
use scoville_profile::{Role, text};
use std::path::Path;

pub fn name(job: &Job, namer: &Namer) -> NamedModule {
    let symbol = text::from_bytes(&job.module.path);
    let function = julia::from_symbol(&symbol).or_else(|| javascript(&symbol, namer)).unwrap_or_else(|| {
        // Python's trampolines and Ruby's blocks of code stand for script frames that are shown already.
        let is_shown = ["py::", "[JIT]"].iter().any(|prefix| symbol.starts_with(prefix));
        Resolved { role: if is_shown { Role::Plumbing } else { Role::Code }, ..Resolved::plain(symbol, "jit") }
    });
    let lines = namer.materials.jit_lines.get(&job.id).map_or(&[][..], |lines| lines);
    let frame = |&(offset, id): &(u64, _)| {
        let row = lines[..lines.partition_point(|&(start, ..)| start <= offset)].last();
        let line = row.and_then(|(_, file, number)| namer.julia.line(&namer.sources, file, *number));
        (id, Named { places: vec![Resolved { line, ..function.clone() }], instruction: None })
    };
    NamedModule { id: job.id, frames: job.frames.iter().map(frame).collect(), ..NamedModule::default() }
}

/// V8 writes `JS:*name /path/file.js:3:15`, where the mark before the name is the tier that compiled it.
fn javascript(symbol: &str, namer: &Namer) -> Option<Resolved> {
    let rest = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"]
        .iter()
        .find_map(|kind| symbol.strip_prefix(kind))?;
    let rest = rest.trim_start_matches(['*', '~', '^', '+', '\'']);
    let split = [" /", " file://", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '));
    let (name, location) = split.map_or((rest, ""), |split| (&rest[..split], &rest[split + 1..]));
    let defined =
        location.rsplit_once(':').and_then(|(rest, _column)| rest.rsplit_once(':')).and_then(|(file, number)| {
            Some(Line::new(namer.sources.locate(Path::new(file.trim_start_matches("file://"))), number.parse().ok()?))
        });
    Some(Resolved { defined, ..Resolved::plain(if name.is_empty() { "(anonymous)" } else { name }, "javascript") })
}

/// One row for all of it: its addresses mean nothing once the process has gone.
pub fn unnamed(job: &Job) -> NamedModule {
    let named = || Named { places: vec![Resolved::plain("[unnamed JIT code]", "jit")], instruction: None };
    NamedModule {
        id: job.id,
        frames: job.frames.iter().map(|&(_, id)| (id, named())).collect(),
        ..NamedModule::default()
    }
}
