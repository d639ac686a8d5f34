//! Corrects the lines that Nim 2.2 gets wrong around templates, where that can be proved.

use super::generated::Generated;
use super::{symbols, syntax};
use crate::{Binary, Resolved};
use rustc_hash::FxHashMap;
use scoville_binary::{FileStamp, SourceFrame, inspect, without_clone_suffix};
use scoville_profile::{Finding, text};
use scoville_source_text::SourceText;
use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

#[derive(Default)]
pub struct Lines {
    units: RefCell<FxHashMap<PathBuf, Option<Rc<Generated>>>>,
    has_doubts: Cell<bool>,
}

impl Lines {
    pub fn correct(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut [Resolved]) {
        let symbol_of = |frame: &SourceFrame| Some(text::from_bytes(&frame.function.as_ref()?.name));
        for (depth, (place, frame)) in places.iter_mut().zip(frames).enumerate() {
            let Some(line) = place.line.as_mut().filter(|line| !crate::own::is_installed(&line.file.path)) else {
                continue;
            };
            let callee = frames.get(depth + 1).map_or_else(|| called_at(binary, address), symbol_of);
            let unit = self.unit(binary, address);
            if let (Some(unit), Some(function), Some(file)) = (&unit, symbol_of(frame), frame.file) {
                match unit.written_lines(&function, (file, line.number), callee.as_deref())[..] {
                    [] => {}
                    [written] => line.number = written,
                    _ => self.has_doubts.set(true),
                }
            }
            // The statements that a template is given may keep the line of the template's own last one.
            let Some(source) = line.file.text().filter(|source| syntax::is_in_template(source, line.number)) else {
                continue;
            };
            let name = callee.and_then(|symbol| symbols::procedure(&symbol));
            if name.as_ref().is_some_and(|name| syntax::mentions(source, line.number, name)) {
                continue;
            }
            let defined = place.defined.as_ref().filter(|defined| defined.file.path == line.file.path);
            match defined.zip(name).and_then(|(defined, name)| only_mention(source, defined.number, line.number, &name))
            {
                Some(number) => line.number = number,
                None => self.has_doubts.set(self.has_doubts.get() || unit.is_some()),
            }
        }
    }

    fn unit(&self, binary: &Binary, address: u64) -> Option<Rc<Generated>> {
        let path = binary.debug.as_ref()?.unit_path(address)?;
        let read = |path: &PathBuf| {
            let located = binary.context.sources.locate(path);
            let written = FileStamp::of(&located.readable.as_ref()?.metadata().ok()?);
            let source = located.text().filter(|_| written.modified_ns <= binary.image.stamp.modified_ns)?;
            Generated::parse(source).map(Rc::new)
        };
        self.units.borrow_mut().entry(path).or_insert_with_key(read).clone()
    }

    pub fn finding(&self) -> Option<Finding> {
        let message = "Around templates, Nim 2.2 gives some code a later line, or the template's own. Lines were corrected \
                       where a call proves it, and others may be off.";
        let fix = "Make a hot template a `proc`, with `{.inline.}` if you like.";
        self.has_doubts.get().then(|| Finding::new("inexact-lines", message).with_fix(fix))
    }
}

/// A caller's address is the last byte of its call.
fn called_at(binary: &Binary, address: u64) -> Option<String> {
    let callee = inspect::called_before(binary.image, address.checked_add(1)?)?;
    let symbol = binary.symbols.at(callee).filter(|symbol| symbol.range.start == callee)?;
    Some(without_clone_suffix(&text::from_bytes(&symbol.name)).to_owned())
}

/// The one line of a procedure that names a callee, if the template that holds `given` does not name it too.
fn only_mention(source: &SourceText, procedure: u32, given: u32, name: &str) -> Option<u32> {
    let (_, template) = syntax::routine_around(source, given)?;
    let mut mentions = source
        .block(procedure)
        .skip(1)
        .chain(source.block(template))
        .filter(|&number| syntax::mentions(source, number, name));
    mentions.next().filter(|&first| source.block(procedure).contains(&first) && mentions.next().is_none())
}
