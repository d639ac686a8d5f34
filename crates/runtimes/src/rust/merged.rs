//! rustc keeps one body for functions whose code is the same, and no trace of the others. Only the text of a
//! call still names the one that it means.

use crate::{Binary, Line, Resolved, Twin, own};
use scoville_binary::inspect;
use scoville_source_text::{Located, SourceText};
use std::sync::Arc;

const MOST_NEIGHBOURS: usize = 200;

fn is_in_a_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The name in a call such as `codec::encode(x)` at the start of this text.
fn called_in(text: &str) -> Option<&str> {
    let path = &text[..text.find(['(', '<'])?];
    let is_path = path.split("::").all(|part| part.chars().all(is_in_a_name));
    path.trim_end_matches("::").rsplit("::").next().filter(|name| is_path && !name.is_empty())
}

fn definitions(file: Arc<Located>, name: &str) -> Vec<Line> {
    let Some(source) = file.text() else { return Vec::new() };
    let defines = |line: &str| line.split("fn ").skip(1).any(|rest| called_in(rest) == Some(name));
    let numbers = (1..=source.line_count()).filter(|&number| source.line(number).is_some_and(defines));
    numbers.map(|number| Line::new(file.clone(), number)).collect()
}

/// Whether the name may be that of an import or a variable in this file.
fn is_bound_in(source: &SourceText, name: &str) -> bool {
    (1..=source.line_count()).filter_map(|number| source.line(number)).filter(|line| line.contains(name)).any(|line| {
        let words: Vec<&str> = line.split(|letter| !is_in_a_name(letter)).filter(|word| !word.is_empty()).collect();
        words.windows(2).any(|pair| ["as", "let", "mut"].contains(&pair[0]) && pair[1] == name)
    })
}

/// Whether the function of this name that is defined there has a symbol, and so was not merged away.
fn has_code(binary: &Binary, name: &str, defined: &Line) -> bool {
    let mut named =
        binary.symbols.iter().filter(|symbol| memchr::memmem::find(&symbol.name, name.as_bytes()).is_some());
    named.any(|symbol| {
        definition_at(binary, symbol.range.start)
            .is_some_and(|it| it.number == defined.number && it.file.path == defined.file.path)
    })
}

fn definition_at(binary: &Binary, address: u64) -> Option<Line> {
    let function = binary.source_frames(address).into_iter().next()?.function?;
    binary.line(function.file.as_deref(), function.line)
}

/// `call` lies at the end of a call.
pub fn twin(binary: &Binary, call: u64) -> Option<Twin> {
    let target = inspect::any_called_before(binary.image, call.checked_add(1)?)?;
    let symbol = binary.symbols.at(target).filter(|symbol| binary.symbols.aliases_of(symbol).is_empty())?;
    // An operator, a loop or a closure is called with no word for it.
    let kept = super::demangle(std::str::from_utf8(&symbol.name).ok()?).filter(|name| !name.contains([' ', '{']))?;
    let frame = binary.source_frames(call).pop()?;
    let caller = binary.line(frame.file, frame.line).filter(|line| !own::is_installed(&line.file.path))?;
    let text = caller.file.text()?.line(caller.number)?;
    let (start, _) = text.char_indices().nth(frame.column?.checked_sub(1)? as usize)?;
    let name = called_in(&text[start..]).filter(|name| !kept.split(|c| !is_in_a_name(c)).any(|part| part == *name))?;

    if is_bound_in(caller.file.text()?, name) {
        return None;
    }
    let body = definition_at(binary, target).filter(|it| !own::is_installed(&it.file.path))?;
    let mut folders = vec![body.file.path.parent()?, caller.file.path.parent()?];
    folders.dedup();
    let files = folders.into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).take(MOST_NEIGHBOURS);
    let mut found = definitions(body.file.clone(), name);
    if found.is_empty() {
        found = files.flat_map(|path| definitions(binary.context.sources.locate(&path), name)).collect();
    }
    found.retain(|defined| !has_code(binary, name, defined));
    // With no definition, the name is bound elsewhere. With several, it has no line.
    let defined = Some(found.first()?.clone()).filter(|_| found.len() == 1);
    let is_at_the_top = |line: &Line| {
        let before = line.file.text().and_then(|source| source.line(line.number)?.split("fn ").next());
        before.is_some_and(|before| !before.starts_with(char::is_whitespace) && !before.contains('{'))
    };
    let is_beside = defined.as_ref().is_some_and(|it| it.file.path == body.file.path && is_at_the_top(it));
    let name = match kept.rsplit_once("::").filter(|_| is_beside && is_at_the_top(&body)) {
        Some((scope, _)) => format!("{scope}::{name}"),
        None => name.to_owned(),
    };
    let function = Resolved { defined, is_own: true, ..Resolved::plain(name, super::NAME) };
    Some(Twin { code: symbol.range.clone(), function })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_or_a_variable_may_hide_a_functions_name() {
        let source = SourceText::decode(b"use fast::v2 as hash;\nlet mut digest = other;\nlet sum = encode(x as u8);");
        assert_eq!(["hash", "digest", "encode"].map(|name| is_bound_in(&source, name)), [true, true, false]);
    }

    #[test]
    fn only_a_plain_call_names_its_function() {
        let texts = ["encode(x)", "a::Codec::encode(x)", "encode::<u8>(x)", "print!(x)", "a + b(x)", "(x)"];
        assert_eq!(texts.map(called_in), [Some("encode"), Some("encode"), Some("encode"), None, None, None]);
    }
}
