//! Code of which a JIT gave only a symbol and perhaps lines, or nothing at all.

use crate::Job;
use crate::named::{Named, NamedModule};
use scoville_profile::text;
use scoville_runtimes::{Context, Line, RUNTIMES, Resolved};
use std::path::PathBuf;

/// `lines` gives the file and the line from each offset on.
pub fn name(job: &Job, lines: &[(u64, PathBuf, u32)], context: &Context) -> NamedModule {
    let symbol = text::from_bytes(&job.module.path);
    let frame = |&(offset, id): &(u64, _)| {
        let row = lines[..lines.partition_point(|&(start, ..)| start <= offset)].last();
        let line = row.map(|(_, file, number)| (file.as_path(), *number)).filter(|&(_, number)| number > 0);
        let place =
            RUNTIMES.iter().find_map(|runtime| runtime.name_jit_code(&symbol, line, context)).unwrap_or_else(|| {
                let line = line.map(|(file, number)| Line::new(context.sources.locate(file), number));
                Resolved { line, ..Resolved::plain(&*symbol, "jit") }
            });
        (id, Named { places: vec![place], instruction: None })
    };
    NamedModule { id: job.id, frames: job.frames.iter().map(frame).collect(), ..NamedModule::default() }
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
