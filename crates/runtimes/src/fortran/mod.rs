//! Fortran, from gfortran, flang and Intel's compilers.

mod advice;

use crate::advice::Advice;
use crate::{Binary, Building, Language, Naming, Recording, Resolved, Runtime, Symbolizer};
use scoville_binary::SourceFrame;
use scoville_profile::text;

pub struct Fortran;

const NAME: &str = "fortran";
static LANGUAGE: [Language; 1] = [Language { dwarf_names: &["Fortran"], ..Language::named(NAME) }];

impl Runtime for Fortran {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Fortran {}

impl Naming for Fortran {
    fn symbolizer(&self, _: &Binary) -> Option<Box<dyn Symbolizer>> {
        Some(Box::new(Self))
    }
}

impl Building for Fortran {}

/// The module and the procedure, from a spelling that no other language has. Names are always in lower case.
fn in_module(symbol: &str) -> Option<(&str, &str)> {
    let by_gfortran = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let by_flang = || symbol.strip_prefix("_QM")?.split_once('P');
    let is_name = |name: &str| !name.is_empty() && !name.contains(|letter: char| letter.is_ascii_uppercase());
    by_gfortran().or_else(by_flang).filter(|(module, name)| is_name(module) && is_name(name))
}

impl Symbolizer for Fortran {
    fn demangle(&self, symbol: &str) -> Option<(String, &'static str)> {
        in_module(symbol).map(|(module, name)| (format!("{module}::{name}"), NAME))
    }

    /// The other spellings could be C's, so they need the debug info's word.
    fn refine(&self, _: &Binary, _: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        for (place, frame) in places.iter_mut().zip(frames).filter(|(place, _)| place.language == NAME) {
            let Some(written) = frame.function.as_ref().map(|function| text::from_bytes(&function.plain_name)) else {
                continue;
            };
            let external = place.name.strip_suffix('_');
            if let Some(module) = external.and_then(|name| name.strip_suffix(&written)?.strip_suffix("_mp_")) {
                place.name = format!("{module}::{written}").into();
            } else if external == Some(&written)
                || (["MAIN__", "_QQmain"].contains(&&*place.name) && !written.is_empty())
            {
                place.name = written.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_procedure_of_a_module_is_found_in_either_spelling() {
        let found = ["__heat_MOD_relax", "_QMheatPrelax", "__libc_start_main"].map(super::in_module);
        assert_eq!(found, [Some(("heat", "relax")), Some(("heat", "relax")), None]);
    }
}
