//! Own code is whatever lies outside toolchains, standard libraries and installed packages.

use std::path::Path;

const SYSTEM_FOLDERS: [&str; 18] = [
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
    "/rustc",
    "/rust/deps",
];

/// Parts of a path that mark an installation, wherever it is.
const MARKS: [&str; 30] = [
    "/memfd:scoville-probe",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/cargo/registry/",
    "/rustup/toolchains/",
    "/.rustup/",
    "/lib/rustlib/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/sysroot/usr/",
    "/mingw-w64-crt/",
    "/.conan2/",
    "/vcpkg_installed/",
    "/_deps/",
    "/.nimble/",
    "/.choosenim/",
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/include/python3",
    "/.pyenv/",
    "/lib/ruby/",
    "/gems/",
    "/.rbenv/",
    "/share/julia/",
    "/.julia/",
    "/node_modules/",
    "/Program Files",
    "/windows/system32/",
];

/// A file that every installation of some toolchain has, by its path from the installation's top.
const LANDMARKS: [&str; 3] = ["conda-meta/history", "lib/nimbase.h", "share/julia/base"];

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
        path.strip_prefix(folder).is_ok_and(is_part) && LANDMARKS.iter().any(|landmark| folder.join(landmark).exists())
    };
    SYSTEM_FOLDERS.iter().any(|folder| Path::new(&text).starts_with(folder))
        || MARKS.iter().any(|mark| text.contains(mark))
        || (path.is_absolute() && path.ancestors().skip(1).any(is_in_toolchain))
}

/// A source that is not on this machine is judged by the binary that was built from it.
pub fn is_own_source(path: &Path, exists: bool, binary_is_own: bool) -> bool {
    const LIBRARY_SOURCES: [&str; 6] =
        ["/sysdeps/", "/libgcc/", "/libstdc++-v3/", "/lib/system", "/lib/pure/", "/lib/std/"];
    let is_library_source = || LIBRARY_SOURCES.iter().any(|mark| path.to_string_lossy().contains(mark));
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
