//! The line that `--mine` charges with a stack, and the name of what that line was calling.

use crate::{Entry, Stacks};
use scoville_profile::phase::IMPORTING;
use scoville_profile::{Frame, Function, Place};

pub struct Charge<'p> {
    /// Among the stack's entries.
    pub index: usize,
    pub callee: Option<&'p str>,
    /// The operator that the callee was running, in a library of tensors.
    pub operator: Option<&'p str>,
}

impl<'p> Stacks<'p> {
    pub fn innermost_own(&self, entries: &[Entry]) -> Option<usize> {
        entries.iter().rposition(|entry| self.is_own(&entry.place))
    }

    /// Without own code, a pool stands for it.
    pub fn charge(&self, entries: &[Entry]) -> Option<Charge<'p>> {
        if let Some(index) = self.innermost_own(entries) {
            let called = &entries[index + 1..];
            let Place { file, line, .. } = entries[index].place;
            let text = file.zip(line).and_then(|(file, line)| self.profile.names.files[file as usize].text_of(line));
            let callee = self.stage(called).or_else(|| self.callee(called, text.unwrap_or_default()));
            let operator = called.iter().find_map(|entry| self.function(&entry.place).operator.as_deref());
            return Some(Charge { index, callee, operator: operator.filter(|_| operator != callee) });
        }
        let index = entries.iter().rposition(|entry| self.is_pool(entry))?;
        let work = &entries[index + 1..];
        let leaf = self.innermost_named(work).or(work.last().map(|leaf| &*self.function(&leaf.place).name));
        Some(Charge { index, callee: self.stage(&entries[index..]).or(leaf), operator: None })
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

    /// `line` is the text of the calling line.
    fn callee(&self, called: &[Entry], line: &str) -> Option<&'p str> {
        let functions = |from: usize| called[from..].iter().map(|entry| self.function(&entry.place));
        let is_import = |function: &Function| function.phase.as_deref() == Some(IMPORTING);
        // A runtime may reach its importer through native code of its own.
        let importer = functions(0).find(|function| function.is_script && !function.is_wrapper);
        if let Some(importer) = importer.filter(|function| is_import(function)) {
            let module = functions(0).find(|function| function.alias.is_some() && function.phase.is_none());
            return Some(module.unwrap_or(importer).alias.as_ref().unwrap_or(&importer.name));
        }
        let is_telling = |function: &&Function| {
            !function.is_wrapper && (!function.takes_any_arguments || is_named_in(line, &function.name))
        };
        // A container of layers calls each through the same dispatcher as the line did, so the innermost is named.
        let first = functions(0).position(|function| is_telling(&function)).unwrap_or(called.len());
        let is_by_name = functions(first).next().is_some_and(|function| is_named_in(line, &function.name));
        let dispatcher = called[..first].iter().map(|entry| entry.place.function).find(|&id| {
            let function = &self.profile.names.functions[id as usize];
            function.takes_any_arguments && !function.is_wrapper && !is_by_name
        });
        let from = called.iter().rposition(|entry| Some(entry.place.function) == dispatcher).unwrap_or(0);
        // A built-in that only drains a pool's results, as `list` does, says nothing of that pool's work.
        let launching = &called[..called.iter().position(|entry| self.is_pool(entry)).unwrap_or(0)];
        let telling = || functions(from).filter(is_telling);
        let first_script = telling().find(|function| function.is_script);
        let first_script = first_script.filter(|_| launching.iter().any(|it| self.function(&it.place).is_script));
        let function = first_script.or(telling().find(|function| function.is_named())).or(telling().next());
        let function = function.or(functions(0).next())?;
        // A module's alias is true only under an importer.
        let alias = function.alias.as_ref().filter(|_| function.phase.is_some());
        Some(alias.or(function.operator.as_ref()).unwrap_or(&function.name))
    }
}

/// A special method, such as a constructor, goes by the name of its class.
pub(crate) fn is_named_in(line: &str, function: &str) -> bool {
    let name = function.rsplit(['.', '#']).find(|name| !name.starts_with("__")).unwrap_or(function);
    let is_a_sign = |letter: char| !letter.is_alphanumeric() && letter != '_';
    // An operator's name is all signs.
    let name = name.trim_end_matches(is_a_sign);
    name.is_empty() || line.split(is_a_sign).any(|word| word == name)
}
