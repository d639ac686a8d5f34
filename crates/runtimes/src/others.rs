//! Languages of which scoville knows only the name that their debug info gives.

use crate::{Building, Language, Naming, Recording, Runtime};

pub struct Others;

static LANGUAGES: [Language; 4] = [
    Language { dwarf_names: &["Ada"], ..Language::named("ada") },
    Language { dwarf_names: &["Assembly", "Mips_Assembler"], ..Language::named("assembly") },
    Language { dwarf_names: &["Swift"], ..Language::named("swift") },
    Language { dwarf_names: &["Zig"], ..Language::named("zig") },
];

impl Runtime for Others {
    fn languages(&self) -> &'static [Language] {
        &LANGUAGES
    }
}

impl Recording for Others {}

impl Naming for Others {}

impl Building for Others {}
