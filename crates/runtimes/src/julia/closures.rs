//! Names closures and expanded macros, such as the bodies of `@threads` and `@spawn`, after the function that they
//! were written in.

use super::outline::{Outline, Outlines};
use super::symbols;
use crate::{Context, Line, Resolved};
use scoville_profile::LaunchLine;
use scoville_source_text::Located;
use std::rc::Rc;

pub const EXPANSION: &str = "macro expansion";

pub struct Closures<'a> {
    pub outlines: &'a Outlines,
    pub context: &'a Context,
}

fn is_closure(name: &str) -> bool {
    name.starts_with('#') || name == "threadsfor_fun"
}

impl Closures<'_> {
    /// `places` are a function and those inlined into it, outermost first.
    pub fn rename(&self, places: &mut [Resolved]) {
        let mut expansion = None;
        for place in places.iter_mut().rev() {
            let (inlined, is_expansion) = (expansion.take(), &*place.name == EXPANSION);
            if !is_expansion && !is_closure(&place.name) {
                continue;
            }
            (place.is_nested, place.launch) = (true, self.launch(place, is_expansion));
            // An expansion has no line of its own to be defined at.
            let line = place.line.as_ref().or(place.defined.as_ref().filter(|_| !is_expansion));
            let by_source = line.and_then(|line| {
                // A closure that a macro makes has the macro's lines. The body that the macro was given tells.
                self.function_at(line).or(inlined.filter(|_| !is_expansion && self.is_quoted(line)))
            });
            // The file may have been edited since, so a symbol has the last word.
            let by_symbol = symbols::enclosing(&place.name).map(str::to_owned);
            match (by_source, by_symbol) {
                (Some((name, defined)), by_symbol) if by_symbol.as_ref().is_none_or(|proved| *proved == name) => {
                    expansion = is_expansion.then(|| (name.clone(), defined.clone()));
                    (place.name, place.defined) = (name.into(), Some(defined));
                }
                (_, Some(name)) => place.name = name.into(),
                _ => {}
            }
        }
    }

    /// The body of `@threads` is an expansion, and that of `@spawn` a closure which is defined on the macro's line.
    fn launch(&self, place: &Resolved, is_expansion: bool) -> Option<LaunchLine> {
        let at = if is_expansion { &place.line } else { &place.defined }.as_ref()?;
        let outline = self.outline(&at.file);
        let line = match is_expansion {
            true => outline.threaded_loop_at(at.number)?,
            false => Some(at.number).filter(|&line| outline.spawns_at(line))?,
        };
        let (first_line, last_line) = outline.extent_at(line).unwrap_or_default();
        Some(LaunchLine { line, is_joined: is_expansion, first_line, last_line })
    }

    fn function_at(&self, line: &Line) -> Option<(String, Line)> {
        let outline = self.outline(&line.file);
        let function = outline.function_at(line.number)?;
        Some((function.name.clone(), Line::new(line.file.clone(), function.line)))
    }

    fn is_quoted(&self, line: &Line) -> bool {
        self.outline(&line.file).is_quoted(line.number)
    }

    fn outline(&self, file: &Located) -> Rc<Outline> {
        self.outlines.of(file, self.context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_source_text::Sources;

    const SOURCE: &str = "function threaded(out)
        Threads.@threads for k in 1:2
            work(k)
        end
    end
    macro threads(body)
        :(() -> $body)
    end
    @async work(1)";

    #[test]
    fn closures_take_the_name_that_can_be_proved() {
        let path = std::env::temp_dir().join(format!("scoville-closures-{}.jl", std::process::id()));
        std::fs::write(&path, SOURCE).unwrap();
        let file = Sources::default().locate(&path);
        file.text().unwrap();
        std::fs::remove_file(&path).unwrap();
        let renamed = |frames: &[(&str, u32)]| {
            let place = |&(name, number): &(&str, u32)| Resolved {
                line: Some(Line::new(file.clone(), number)),
                ..Resolved::plain(name, "julia")
            };
            let mut places: Vec<_> = frames.iter().map(place).collect();
            Closures { outlines: &Outlines::default(), context: &Context::default() }.rename(&mut places);
            let show =
                |place: &Resolved| format!("{}:{}", place.name, place.defined.as_ref().map_or(0, |at| at.number));
            places.iter().map(show).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(renamed(&[("#5", 3), ("work", 3)]), "threaded:1 work:0");
        for closure in ["#4#threadsfor_fun#1", "threadsfor_fun", "#threaded##2"] {
            assert_eq!(renamed(&[(closure, 7), (EXPANSION, 3)]), "threaded:1 threaded:1");
        }
        assert_eq!(renamed(&[("#5", 7), ("#6", 3)]), "#5:0 threaded:1");
        assert_eq!(renamed(&[("#5", 9), (EXPANSION, 7)]), "#5:0 macro expansion:0");
        assert_eq!(renamed(&[("#moved##0", 3)]), "moved:0");
        assert_eq!(renamed(&[("#gone##0", 99)]), "gone:0");
    }
}
