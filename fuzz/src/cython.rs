//! Cython's position comments, and the readers of source text. Every answer lies within the text.

use crate::Target;
use scoville_runtimes::Translations;
use scoville_runtimes::cython::{FIRST_WORDS, Generated};
use scoville_runtimes::nim::syntax;
use scoville_source_text::SourceText;

const GENERATED: &str = r#"/* "pkg/m.pyx":4
 * @cython.cdivision(True)             # <<<<<<<<<<<<<<
 * cpdef (int, int) pair(int n):
 */

static int __pyx_f_1m_pair(int n) {
  /* "pkg/m.pxi":6
 *     return str(n)             # <<<<<<<<<<<<<<
 */
  r = PyObject_Str(n); __Pyx_DECREF(r); __pyx_convert_to(r);
}
/* #### Code section: types ### */
/* --- Runtime support code --- */
"#;
const NIM: &str = "iterator `..`*(a: int): int =\n  for x in a:\n    # note\n    yield x\n";

pub const TARGET: Target = Target {
    name: "cython",
    check,
    seeds: || vec![GENERATED.into(), NIM.into()],
    words: "\n|\r|/* \"|.pyx|\":|4294967295|*/|# <<<<<<<<<<<<<<|def |static |struct |Pyé_|__Pyx_|(|é|template |}"
        .as_bytes(),
};

fn check(bytes: &[u8]) {
    let source = SourceText::decode(bytes);
    let generated =
        Generated::parse(&[FIRST_WORDS.as_bytes(), b" */\n", bytes].concat()).expect("it begins as Cython's");
    for line in (0..=source.line_count().min(40)).chain([u32::MAX]) {
        let defined = generated.function_at(line).map(|function| function.defined);
        assert!(defined.iter().chain(&generated.statement_at(line, 0)).all(|at| at.file < generated.files.len()));
        let routine = syntax::routine_around(&source, line).map(|(_, first)| first);
        assert!(routine.iter().chain(&syntax::for_statement(&source, &[line])).all(|&first| first <= line));
        assert!(source.function(line, line).contains(&line));
    }
    for file in generated.files.iter().take(2) {
        assert!(generated.lines_of(file.as_ref()).len() <= generated.source.line_count() as usize);
    }
}
