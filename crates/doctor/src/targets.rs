//! From what the user named to the binaries that it stands for.

use scoville_binary::sniff::{self, on_path};
use scoville_profile::text;
use scoville_runtimes::RUNTIMES;
use std::fs;
use std::path::{Path, PathBuf};

/// Object files begin as executables do, but nobody runs them.
fn is_binary(path: &Path) -> bool {
    let start = sniff::start_of(path);
    let is_windows = start.starts_with(b"MZ")
        && path.extension().is_some_and(|ending| ["exe", "dll", "pyd"].iter().any(|known| ending == *known));
    is_windows || (start.starts_with(b"\x7fELF") && matches!(start.get(16), Some(2 | 3)))
}

fn binaries_under(folder: &Path, found: &mut Vec<PathBuf>) {
    // Build systems keep their trial programs in these.
    const SCRATCH: [&str; 4] = ["CMakeFiles", "meson-private", ".git", "incremental"];
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
        if kind.is_dir() && !SCRATCH.iter().any(|name| path.ends_with(name)) && !path.join("pyvenv.cfg").exists() {
            binaries_under(&path, found);
        } else if kind.is_file() && is_binary(&path) && path.extension().is_none_or(|ending| ending != "debug") {
            found.push(path);
        }
    }
}

/// An interpreter's program is often a stub, with the work in libraries beside it.
fn runtime_libraries(program: &Path) -> Vec<PathBuf> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let Some((folder, prefixes)) = RUNTIMES.iter().find_map(|runtime| runtime.libraries(&name)) else {
        return Vec::new();
    };
    let entries = fs::read_dir(program.with_file_name(folder)).into_iter().flatten().flatten();
    let wanted =
        entries.filter(|entry| prefixes.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix)));
    wanted.filter_map(|entry| entry.path().canonicalize().ok()).filter(|path| is_binary(path)).collect()
}

/// `target` is a file, a folder, a program on PATH or an installed package's name.
pub fn binaries_of(target: &Path) -> Result<Vec<PathBuf>, String> {
    let shown = text::from_path(target);
    let package = || RUNTIMES.iter().find_map(|runtime| runtime.find_package(target));
    let found = target.canonicalize().ok().or_else(|| on_path(target).or_else(package)?.canonicalize().ok());
    let path = found.ok_or_else(|| {
        format!("{shown} is no file, folder, program on PATH or package of the interpreter on PATH; check its spelling, or give its path")
    })?;
    let mut binaries = Vec::new();
    if path.is_dir() {
        binaries_under(&path, &mut binaries);
    } else if is_binary(&path) {
        binaries = runtime_libraries(&path);
        binaries.push(path);
    }
    binaries.sort();
    binaries.dedup();
    if binaries.is_empty() {
        return Err(format!(
            "found no compiled program or library in {shown}; name one, or the folder that it was built in"
        ));
    }
    Ok(binaries)
}
