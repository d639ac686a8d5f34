//! Code of which a JIT gave only a symbol and perhaps lines, or nothing at all.

use crate::Job;
use crate::named::{Named, NamedModule};
use rustc_hash::FxHashMap;
use scoville_profile::{Finding, ModuleId, text};
use scoville_runtimes::{Context, Line, RUNTIMES, Resolved};
use std::path::PathBuf;

/// From an offset on, a file and a line.
type Row = (u64, PathBuf, u32);

#[derive(Clone)]
pub struct LateSymbol {
    pub name: Vec<u8>,
    pub line: Option<Row>,
}

pub fn line_at(lines: &[Row], offset: u64) -> Option<&Row> {
    lines[..lines.partition_point(|&(start, ..)| start <= offset)].last()
}

fn named(symbol: &[u8], row: Option<&Row>, context: &Context, findings: &mut Vec<Finding>) -> Named {
    let symbol = text::from_bytes(symbol);
    let line = row.map(|(_, file, number)| (file.as_path(), *number)).filter(|&(_, number)| number > 0);
    let place =
        RUNTIMES.iter().find_map(|runtime| runtime.name_jit_code(&symbol, line, context)).unwrap_or_else(|| {
            let line = line.map(|(file, number)| Line::new(context.sources.locate(file), number));
            Resolved { line, ..Resolved::plain(&*symbol, "jit") }
        });
    if line.is_none() && findings.is_empty() {
        findings.extend(RUNTIMES.iter().find_map(|runtime| runtime.limit_of_jit_symbol(&symbol)));
    }
    Named { places: vec![place], ..Named::default() }
}

pub fn name(job: &Job, lines: &[Row], context: &Context) -> NamedModule {
    let mut findings = Vec::new();
    let frame =
        |&(offset, id): &(u64, _)| (id, named(&job.module.path, line_at(lines, offset), context, &mut findings));
    NamedModule { id: job.id, frames: job.frames.iter().map(frame).collect(), findings, ..NamedModule::default() }
}

/// What was never described has one row: its addresses mean nothing once the process has gone.
pub fn name_late(job: &Job, symbols: &FxHashMap<(ModuleId, u64), LateSymbol>, context: &Context) -> NamedModule {
    let mut findings = Vec::new();
    let frame = |&(address, id): &(u64, _)| match symbols.get(&(job.id, address)) {
        Some(late) => (id, named(&late.name, late.line.as_ref(), context, &mut findings)),
        None => (id, Named::plain("[unnamed JIT code]", "jit")),
    };
    NamedModule { id: job.id, frames: job.frames.iter().map(frame).collect(), findings, ..NamedModule::default() }
}
