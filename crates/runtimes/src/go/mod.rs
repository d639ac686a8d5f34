//! Go. scoville knows its files and where its toolchain lies, which serves the pprof profiles that it writes.

use crate::{Language, Runtime};
use std::path::Path;

pub struct Go;

static LANGUAGES: [Language; 1] = [Language { dwarf_names: &["Go"], extensions: &["go"], ..Language::named("go") }];

impl Runtime for Go {
    fn languages(&self) -> &'static [Language] {
        &LANGUAGES
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/pkg/mod/", "^/usr/local/go/"]
    }

    /// Its standard library is the `src` folder of a toolchain, wherever that was unpacked.
    fn is_in_toolchain(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| folder.ends_with("src") && folder.join("runtime/proc.go").exists())
    }

    fn library_sources(&self) -> &'static [&'static str] {
        &["/src/runtime/", "@v"]
    }
}
