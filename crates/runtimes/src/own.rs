//! Own code is whatever lies outside toolchains, standard libraries and installed packages.

use crate::RUNTIMES;
use std::path::Path;

const SYSTEM_FOLDERS: [&str; 16] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/share",
    "/usr/local/include",
    "/usr/local/lib",
    "/usr/local/share",
    "/usr/src/debug",
    "/nix/store",
];

/// These belong to no one runtime. Each runtime adds its own.
const INSTALLED_PATHS: [&str; 3] = ["/memfd:scoville-", "/Program Files", "/windows/system32/"];
const LANDMARKS: [&str; 1] = ["conda-meta/history"];

/// Whether a source file or a binary belongs to something that the user installed rather than wrote.
pub fn is_installed(path: &Path) -> bool {
    let text = path.to_string_lossy().replace('\\', "/");
    let is_in_toolchain = |folder: &Path| {
        // People do keep projects inside an installation's top folder, but not inside its parts.
        let is_part = |rest: &Path| {
            rest.iter().next().and_then(|part| part.to_str()).is_some_and(|part| {
                ["bin", "lib", "lib64", "libexec", "include", "share"].contains(&part) || part.contains("-conda-")
            })
        };
        let mut landmarks = LANDMARKS.iter().chain(RUNTIMES.iter().flat_map(|runtime| runtime.landmarks()));
        path.strip_prefix(folder).is_ok_and(is_part) && landmarks.any(|landmark| folder.join(landmark).exists())
    };
    let mut marks = INSTALLED_PATHS.iter().chain(RUNTIMES.iter().flat_map(|runtime| runtime.installed_paths()));
    let is_marked = |mark: &&str| match mark.strip_prefix('^') {
        Some(start) => text.starts_with(start),
        None => text.contains(mark),
    };
    SYSTEM_FOLDERS.iter().any(|folder| Path::new(&text).starts_with(folder))
        || marks.any(is_marked)
        || (path.is_absolute() && RUNTIMES.iter().any(|runtime| runtime.is_in_toolchain(path)))
        || (path.is_absolute() && path.ancestors().skip(1).any(is_in_toolchain))
}

/// A source that is not on this machine is judged by the binary that was built from it.
pub fn is_own_source(path: &Path, exists: bool, binary_is_own: bool) -> bool {
    let is_library_source = || {
        let text = path.to_string_lossy();
        RUNTIMES.iter().flat_map(|runtime| runtime.library_sources()).any(|mark| text.contains(mark))
    };
    !is_installed(path) && (exists || (binary_is_own && !is_library_source()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchains_and_packages_are_not_own_code() {
        let installed = [
            "/usr/lib/gcc/x86_64-linux-gnu/12/include/emmintrin.h",
            "/usr/lib/nim/lib/system/iterators_1.nim",
            "/rustc/0123abc/library/core/src/iter/range.rs",
            "/home/a/.cargo/registry/src/index/rand-0.8/src/lib.rs",
            "/home/a/venv/lib/python3.12/site-packages/numpy/core.py",
        ];
        assert!(installed.iter().all(|path| !is_own_source(Path::new(path), true, true)));
        assert!(["/home/a/library/lib/x.c", "/usr/src/app/main.py", "/libfoo/x.c"].iter().all(|path| is_own_source(
            Path::new(path),
            true,
            false
        )));
    }

    #[test]
    fn a_missing_source_follows_its_binary() {
        assert!(is_own_source(Path::new("/build/main.c"), false, true));
        assert!(!is_own_source(Path::new("string/memcpy.c"), false, false));
        assert!(!is_own_source(Path::new("/build/libgcc/config/i386/cygwin.S"), false, true));
    }
}
