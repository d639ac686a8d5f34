//! Finds compilers and runtimes. A missing one skips its test in plain sight, and fails it in CI.

use std::io::Write;
use std::path::PathBuf;

pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // Written past the harness, which would hide it for a passing test.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", std::thread::current().name().unwrap_or_default());
}

fn or_skip(found: Option<PathBuf>, name: &str) -> Option<PathBuf> {
    if found.is_none() {
        skip(&format!("{name} is missing; scripts/test installs it for its suite"));
    }
    found
}

/// A program on PATH, or at an absolute path.
pub fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    or_skip(std::env::split_paths(&path).map(|dir| dir.join(name)).find(|path| path.exists()), name)
}

/// A file that scripts/test put in the tools folder, such as `python-3.12/bin/python`.
pub fn installed(path: &str) -> Option<PathBuf> {
    let tools = PathBuf::from(std::env::var_os("SCOVILLE_TOOLS").unwrap_or("/var/tmp/scoville-tools".into()));
    or_skip(Some(tools.join(path)).filter(|path| path.exists()), path)
}
