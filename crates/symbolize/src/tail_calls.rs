//! Finds the library that a wait is in, where its function ended in a tail call and so left no frame.

use crate::lookup::Lookup;
use crate::{Inputs, Job, Shares};
use scoville_binary::inspect;
use scoville_profile::{FrameId, Names, text};
use scoville_runtimes::is_system_library;

pub fn callees(lookup: &Lookup, job: &Job, shares: &Shares) -> Vec<(FrameId, Option<String>)> {
    let (image, symbols) = (lookup.binary.image, &lookup.binary.symbols);
    let callee = |&(address, id): &(u64, FrameId)| {
        let after = address.wrapping_add(1);
        if inspect::follows_indirect_call(image, after) {
            // A call through the table of imports has one callee, and it is nearly always the wait itself.
            let is_import = image.bytes_in(after.saturating_sub(6)..after)?.starts_with(&[0xff, 0x15]);
            return (!is_import).then_some((id, None));
        }
        let stub = text::from_bytes(&symbols.at(inspect::called_before(image, after)?)?.name);
        Some((id, Some(stub.strip_suffix("@plt")?.to_owned())))
    };
    job.frames.iter().filter(|&&(_, id)| shares.waits_in_the_system(id)).filter_map(callee).collect()
}

pub fn resolve(names: &mut Names, callees: Vec<(FrameId, Option<String>)>, inputs: &Inputs) {
    let is_system = |path| is_system_library(text::file_name(&text::from_path(path)));
    let mut images: Vec<_> = inputs.images.iter().filter(|(_, open)| !open.image.is_from_a_jit()).collect();
    images.sort_by_key(|&(&id, open)| (!is_system(&open.image.path), id));
    for (id, callee) in callees {
        let frame = &mut names.frames[id as usize];
        let exporter = callee.as_ref().and_then(|name| {
            images.iter().find(|(_, open)| open.image.is_unchanged() && open.image.exported(name).is_some())
        });
        frame.tail_called = exporter.filter(|(_, open)| !is_system(&open.image.path)).map(|&(&module, _)| module);
        frame.calls_a_pointer = callee.is_none();
    }
}
