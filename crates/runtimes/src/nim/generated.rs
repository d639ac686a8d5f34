//! The C that Nim 2.2 generates. It writes several lines of C under one `#line`, and the C compiler counts on through
//! them, so code gets the number of a later line.

use rustc_hash::FxHashMap;
use scoville_source_text::SourceText;

/// One line of C that holds code.
struct Statement {
    file: String,
    /// As the C compiler counts, and as its `#line` says.
    counted: u32,
    written: u32,
    text: String,
}

/// By the symbol of each function.
pub struct Generated(FxHashMap<String, Vec<Statement>>);

impl Generated {
    /// `None` for the C of an older Nim, which names its files in each `#line`.
    pub fn parse(source: &SourceText) -> Option<Self> {
        let (mut files, mut functions) = (FxHashMap::default(), FxHashMap::<String, Vec<Statement>>::default());
        let (mut function, mut position) = ("", None);
        for text in (1..=source.line_count()).filter_map(|number| source.line(number)) {
            if let Some((name, path)) = text.strip_prefix("#define FX_").and_then(|rest| rest.split_once(' ')) {
                files.insert(name, path.trim_matches('"'));
            } else if let Some(directive) = text.strip_prefix("#line ") {
                let parse = |(number, name): (&str, &str)| Some((*files.get(name)?, number.parse::<u32>().ok()?));
                position = directive.split_once(" FX_").and_then(parse).map(|(file, line)| (file, line, line));
            } else {
                function = defined_in(text).unwrap_or(function);
                let Some((file, counted, written)) = &mut position else { continue };
                if text.contains([';', '(']) {
                    let statement =
                        Statement { file: (*file).into(), counted: *counted, written: *written, text: text.into() };
                    functions.entry(function.to_owned()).or_default().push(statement);
                }
                *counted = counted.saturating_add(1);
            }
        }
        (!files.is_empty()).then_some(Self(functions))
    }

    /// The lines that the code of a function may be from, where the C compiler says `line`. In order.
    pub fn written_lines(&self, function: &str, (file, line): (&str, u32), callee: Option<&str>) -> Vec<u32> {
        let fits = |statement: &&Statement| {
            statement.counted == line
                && statement.file == file
                && callee.is_none_or(|callee| statement.text.contains(callee))
        };
        let mut lines: Vec<u32> =
            self.0.get(function).into_iter().flatten().filter(fits).map(|one| one.written).collect();
        lines.sort_unstable();
        lines.dedup();
        lines
    }
}

/// The symbol in `N_LIB_PRIVATE N_NIMCALL(void, symbol)(int a) {`.
fn defined_in(text: &str) -> Option<&str> {
    let (head, _) = text.split_once(") {").filter(|_| text.starts_with("N_") || text.starts_with("static N_"))?;
    let (kind_and_symbol, _) = head.split_once(")(")?;
    kind_and_symbol.rsplit(", ").next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callee_tells_which_of_two_lines_is_meant() {
        let c = b"#define FX_1 \"a.nim\"\n#line 3 FX_1\nN_NIMCALL(void, f)(int a) {\n#line 4 FX_1\nx;\nadd();\n#line 5 FX_1\nfold();\n";
        let generated = Generated::parse(&SourceText::decode(c)).unwrap();
        let lines = [None, Some("add"), Some("fold")].map(|callee| generated.written_lines("f", ("a.nim", 5), callee));
        assert_eq!(lines, [vec![4, 5], vec![4], vec![5]]);
    }
}
