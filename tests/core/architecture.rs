//! The rules of ARCHITECTURE.md that a test can hold.

use std::path::{Path, PathBuf};

/// These crates are about languages, or about one language.
const LANGUAGE_CRATES: [&str; 3] = ["runtimes", "vm", "debug"];
const LANGUAGES: [&str; 10] =
    ["python", "cpython", "cython", "ruby", "cruby", "julia", "nim", "v8", "nodejs", "golang"];

fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources_in(&path) } else { vec![path] }).collect()
}

#[test]
fn the_general_crates_name_no_language() {
    let mut mentions = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("crates").read_dir().unwrap() {
        let folder = entry.unwrap().path();
        if LANGUAGE_CRATES.iter().any(|name| folder.ends_with(name)) {
            continue;
        }
        for path in sources_in(&folder.join("src")) {
            let text = std::fs::read_to_string(&path).unwrap().to_lowercase();
            let code = text.split("#[cfg(test)]").next().unwrap();
            let words = code.split(|character: char| !character.is_alphanumeric());
            mentions.extend(
                words.filter(|word| LANGUAGES.contains(word)).map(|word| format!("{word} in {}", path.display())),
            );
        }
    }
    assert_eq!(mentions, Vec::<String>::new());
}

#[test]
fn the_published_proto_has_every_field_of_the_format() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let proto = std::fs::read_to_string(root.join("docs/profile.proto")).unwrap();
    let mut fields = 0;
    for path in sources_in(&root.join("crates/profile/src")) {
        let text = std::fs::read_to_string(path).unwrap();
        for (attribute, field) in text.lines().zip(text.lines().skip(1)).filter(|(line, _)| line.contains("#[prost(")) {
            let name = field.split(':').next().unwrap().rsplit(' ').next().unwrap();
            let tag = attribute.rsplit('"').nth(1).unwrap();
            assert!(proto.contains(&format!(" {name} = {tag};")), "docs/profile.proto lacks {name} = {tag}");
            fields += 1;
        }
    }
    assert!(fields > 80);
}

#[test]
fn the_table_of_crates_lists_what_each_uses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("ARCHITECTURE.md")).unwrap();
    for entry in root.join("crates").read_dir().unwrap().map(Result::unwrap) {
        let manifest = std::fs::read_to_string(entry.path().join("Cargo.toml")).unwrap();
        let lines = manifest.lines().take_while(|line| *line != "[dev-dependencies]");
        let mut used: Vec<_> = lines.filter_map(|line| line.strip_prefix("scoville-")?.split('.').next()).collect();
        used.sort_unstable();
        let start = format!("| `{}` |", entry.file_name().display());
        let row = page.lines().find(|line| line.starts_with(&start)).unwrap_or_else(|| panic!("no row {start}"));
        let listed: Vec<_> = row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect();
        assert_eq!(listed, used, "{start}");
    }
}

/// The files of the agent's library that one of them names. A folder's `mod.rs` stands for what it exports again.
fn imports_of(file: &Path, root: &Path) -> Vec<PathBuf> {
    let (text, folder) = (std::fs::read_to_string(file).unwrap(), file.parent().unwrap());
    let module = |base: &Path, name: &str| {
        [base.join(format!("{name}.rs")), base.join(name).join("mod.rs")].into_iter().find(|path| path.exists())
    };
    let declared =
        text.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    let mut found: Vec<_> = declared.filter_map(|name| module(folder, name)).collect();
    let above = if file.ends_with("mod.rs") { folder.parent().unwrap() } else { folder };
    // The longest prefix that a path has decides.
    let is_import = |line: &&str| !line.trim_start().starts_with("//") && !line.contains("super::*");
    let mut text = text.lines().filter(is_import).collect::<String>();
    for (prefix, base) in [("crate::heap::", &*root.join("heap")), ("crate::", root), ("super::", above)] {
        for rest in text.split(prefix).skip(1) {
            let names = rest.strip_prefix('{').map_or(rest.split(',').next(), |list| list.split('}').next()).unwrap();
            for name in names.split(',').map(|name| name.trim().split([':', ';', '(']).next().unwrap()) {
                found.extend(module(base, name).or(Some(base.join("mod.rs")).filter(|path| path.exists())));
            }
        }
        text = text.replace(prefix, "");
    }
    found
}

#[test]
fn the_agents_files_import_each_other_in_no_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/agent/library");
    let mut left: Vec<_> = sources_in(&root).into_iter().map(|file| (imports_of(&file, &root), file)).collect();
    assert!(left.iter().map(|(imports, _)| imports.len()).sum::<usize>() > 100);
    while let Some(index) =
        left.iter().position(|(imports, file)| left.iter().all(|(_, other)| other == file || !imports.contains(other)))
    {
        left.remove(index);
    }
    assert_eq!(left.into_iter().map(|(_, file)| file).collect::<Vec<_>>(), Vec::<PathBuf>::new());
}
