//! What the `def` of a function says.

use scoville_source_text::SourceText;

/// The line that defines the function whose first line, or first decorator, is `first`.
pub fn definition(function: &str, first: u32, source: &SourceText) -> Option<u32> {
    const LONGEST_DECORATORS: u32 = 200;
    let name = function.rsplit('.').next()?;
    let is_decorated = source.line(first)?.trim_start().starts_with('@');
    let defines = |line: &str| match name {
        "<lambda>" => line.contains("lambda"),
        "<genexpr>" | "<listcomp>" | "<setcomp>" | "<dictcomp>" => line.contains(['(', '[', '{']),
        _ => ["def ", "class "].iter().filter_map(|word| line.split_once(word)).any(|(_, rest)| {
            rest.trim_start().strip_prefix(name).is_some_and(|rest| rest.trim_start().starts_with(['(', '[', ':']))
        }),
    };
    (first..=first.saturating_add(if is_decorated { LONGEST_DECORATORS } else { 0 }))
        .find(|&number| source.line(number).is_some_and(defines))
}

/// Whether it takes both `*args` and `**kwargs`. `lines` begin at its first decorator.
pub fn takes_any_arguments<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let is_def = |line: &str| line.trim_start().trim_start_matches("async ").starts_with("def ");
    let mut lines = lines.map(|line| line.split('#').next().unwrap_or(line).trim_end()).peekable();
    let is_decorated = lines.peek().is_some_and(|line| line.trim_start().starts_with('@'));
    let mut header = String::new();
    for line in lines.skip_while(|line| is_decorated && !is_def(line)) {
        header += line;
        if !is_def(&header) || header.matches('(').count() == header.matches(')').count() {
            break;
        }
    }
    let parameters = || header.split("):").next().unwrap_or(&header).split(['(', ',']).map(str::trim_start);
    let has = |stars| {
        parameters()
            .any(|it| it.strip_prefix(stars).is_some_and(|it| it.starts_with(|c: char| c == '_' || c.is_alphabetic())))
    };
    is_def(&header) && has("*") && has("**")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_function_with_both_stars_takes_any_arguments() {
        for (header, expected) in [
            ("def f(self, *args, **kwargs):", true),
            ("@wraps(g)\nasync def f(\n    *a: int,  # (any\n    **k: int,\n) -> int:", true),
            ("def f(self, *, axis=0, **kwargs):", false),
            ("def f(x): return g(*x, **y)", false),
            ("def f(x):\n    g(*x, **y)", false),
            ("x = 1\ndef f(*args, **kwargs):", false),
        ] {
            assert_eq!(takes_any_arguments(header.lines()), expected, "{header}");
        }
    }

    #[test]
    fn a_definition_lies_under_its_decorators() {
        let source = SourceText::decode(b"@wave(1)\n@b\ndef wave(a): pass\ndef waves(): pass");
        assert_eq!([1, 3, 4].map(|first| definition("C.wave", first, &source)), [Some(3), Some(3), None]);
    }
}
