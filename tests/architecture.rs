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
