//! Reads Nim source by its indentation, to find the loops that inline iterators hide.

use scoville_source_text::SourceText;

/// The line itself, then each less indented line above it.
fn enclosing(source: &SourceText, line: u32) -> impl Iterator<Item = (u32, &str)> {
    let mut depth = usize::MAX;
    (1..=line.min(source.line_count())).rev().filter_map(move |number| {
        depth = source.indent(number).filter(|&indent| indent < depth)?;
        Some((number, source.line(number)?.trim_start()))
    })
}

/// The innermost `for` statement that holds all of these lines.
pub fn for_statement(source: &SourceText, lines: &[u32]) -> Option<u32> {
    let (first, last) = (*lines.iter().min()?, *lines.iter().max()?);
    enclosing(source, first)
        .find(|&(number, code)| code.starts_with("for ") && source.block(number).contains(&last))
        .map(|(number, _)| number)
}

/// The name and first line of the iterator or template that holds a line.
pub fn routine_around(source: &SourceText, line: u32) -> Option<(String, u32)> {
    enclosing(source, line).find_map(|(number, code)| {
        let rest = ["iterator ", "template "].iter().find_map(|keyword| code.strip_prefix(keyword))?.trim_start();
        let name = match rest.strip_prefix('`') {
            Some(quoted) => quoted.split('`').next()?,
            None => rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()?,
        };
        Some((name.to_owned(), number))
    })
}

pub fn is_in_template(source: &SourceText, line: u32) -> bool {
    enclosing(source, line).any(|(_, code)| code.starts_with("template "))
}

/// Whether a line has this name as a word, outside its comment.
pub fn mentions(source: &SourceText, line: u32, name: &str) -> bool {
    let code = source.line(line).and_then(|line| line.split('#').next()).unwrap_or_default();
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_belongs_to_the_innermost_for_that_holds_it() {
        let source = SourceText::decode(b"proc f() =\n  for y in a:\n    b\n    for x in c:\n      d\n  e\n");
        assert_eq!([&[5][..], &[3, 5], &[5, 6]].map(|lines| for_statement(&source, lines)), [Some(4), Some(2), None]);
    }

    #[test]
    fn an_iterator_is_named_from_its_source() {
        let source = SourceText::decode(b"when x:\n  iterator `..`*[T](a: T): T =\n    while a:\n      inc a\n");
        assert_eq!(routine_around(&source, 4), Some(("..".to_owned(), 2)));
    }
}
