//! The line that `--mine` charges with a stack, and the name of what that line was calling.

use crate::{Entry, Stacks};
use scoville_profile::Frame;
use scoville_profile::phase::IMPORTING;

pub struct Charge<'p> {
    /// Among the stack's entries.
    pub index: usize,
    pub callee: Option<&'p str>,
}

impl<'p> Stacks<'p> {
    pub fn innermost_own(&self, entries: &[Entry]) -> Option<usize> {
        entries.iter().rposition(|entry| self.is_own(&entry.place))
    }

    /// Without own code, a pool stands for it.
    pub fn charge(&self, entries: &[Entry]) -> Option<Charge<'p>> {
        if let Some(index) = self.innermost_own(entries) {
            let called = &entries[index + 1..];
            return Some(Charge { index, callee: self.stage(called).or_else(|| self.callee(called)) });
        }
        let index = entries.iter().rposition(|entry| self.is_pool(entry))?;
        let work = &entries[index + 1..];
        let leaf = self.innermost_named(work).or(work.last().map(|leaf| &*self.function(&leaf.place).name));
        Some(Charge { index, callee: self.stage(&entries[index..]).or(leaf) })
    }

    pub(crate) fn innermost_named(&self, entries: &[Entry]) -> Option<&'p str> {
        let mut functions = entries.iter().rev().map(|entry| self.function(&entry.place));
        functions.find(|function| function.is_named()).map(|function| &*function.name)
    }

    fn is_pool(&self, entry: &Entry) -> bool {
        matches!(self.profile.frames[entry.frame as usize], Frame::Handover { link, .. } if link.is_to_worker())
    }

    /// The operation of a lazy pipeline that is computing. One without a name goes by the other library that it calls.
    pub fn stage(&self, called: &[Entry]) -> Option<&'p str> {
        let functions = || called.iter().map(|entry| self.function(&entry.place));
        let operation = functions().rev().find_map(|function| function.operation.as_deref());
        operation.filter(|name| !name.is_empty()).or_else(|| {
            let last = functions().rposition(|it| it.module.is_some_and(|module| self.pipelines.contains(&module)))?;
            let callee =
                functions().nth(last + 1).filter(|it| it.is_named() && !it.is_system && it.module.is_some())?;
            called[..last].iter().any(|entry| self.is_pool(entry)).then_some(&*callee.name)
        })
    }

    fn callee(&self, called: &[Entry]) -> Option<&'p str> {
        let functions = || called.iter().map(|entry| self.function(&entry.place));
        let is_import = |function: &scoville_profile::Function| function.phase.as_deref() == Some(IMPORTING);
        // A runtime may reach its importer through native code of its own.
        let first_script = functions().find(|function| function.is_script && !function.is_wrapper);
        if let Some(importer) = first_script.filter(|function| is_import(function)) {
            let module = functions().find(|function| function.alias.is_some() && function.phase.is_none());
            return Some(module.unwrap_or(importer).alias.as_ref().unwrap_or(&importer.name));
        }
        // A built-in that only drains a pool's results, as `list` does, says nothing of that pool's work.
        let launching = &called[..called.iter().position(|entry| self.is_pool(entry)).unwrap_or(0)];
        let first_script = first_script.filter(|_| launching.iter().any(|it| self.function(&it.place).is_script));
        let telling = first_script.or(functions().find(|function| !function.is_wrapper && function.is_named()));
        let function = telling.or(functions().find(|function| !function.is_wrapper)).or(functions().next())?;
        // A module's alias is true only under an importer.
        Some(function.alias.as_ref().filter(|_| function.phase.is_some()).unwrap_or(&function.name))
    }
}
