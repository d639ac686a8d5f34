//! What is known of particular libraries that have threads or stacks of their own. It only refines the general rule
//! for a pool's work, which needs no list.

mod spinning;

pub use spinning::Spinning;

use scoville_binary::{Image, inspect};
use std::ops::Range;

/// A library whose threads are always a pool's workers.
pub struct KnownPool {
    pub name: &'static str,
    /// Wheels add a hash to a library's name, so only its beginning tells.
    files: &'static [&'static str],
    /// A worker is idle if it is blocked with at most so many frames, all of them in this library.
    pub idle_depth: usize,
    /// Whether each worker serves only the thread that made it.
    pub serves_creator: bool,
}

const fn pool(name: &'static str, files: &'static [&'static str], idle_depth: usize) -> KnownPool {
    KnownPool { name, files, idle_depth, serves_creator: false }
}

static POOLS: [KnownPool; 9] = [
    KnownPool { serves_creator: true, ..pool("OpenMP", &["libgomp"], 8) },
    pool("OpenMP", &["libomp.", "libomp-", "libiomp"], 8),
    pool("OpenBLAS", &["libopenblas", "libscipy_openblas"], 2),
    pool("TBB", &["libtbb.", "libtbb-"], 8),
    pool("Arrow", &["libarrow.", "libarrow-"], 4),
    pool("libvips", &["libvips.", "libvips-"], 3),
    pool("Numba", &["workqueue.cpython"], 3),
    pool("Polars", &["_polars_runtime", "polars.abi3"], 12),
    pool("rayon", &["rayon"], 12),
];

/// `name` is that of a library's file, or of a package.
pub fn known(name: &str) -> Option<&'static KnownPool> {
    POOLS.iter().find(|pool| pool.files.iter().any(|start| name.starts_with(start)))
}

/// `concurrent-ruby` for `concurrent-ruby-1.3.4`.
pub(crate) fn without_version(name: &str) -> &str {
    let mut dashes = name.match_indices('-').map(|(index, _)| index);
    dashes
        .find(|&index| name[index + 1..].starts_with(|next: char| next.is_ascii_digit()))
        .map_or(name, |end| &name[..end])
}

/// `duckdb` for `_duckdb.cpython-312-x86_64-linux-gnu.so`. An extension inside a Python package goes by that package.
/// `None` for a file that is no shared library.
pub fn short_name(path: &str) -> Option<&str> {
    let file_name = scoville_profile::text::file_name(path);
    let package = path.rsplit_once("-packages/").and_then(|(_, inside)| inside.split_once('/'));
    if let Some((package, _)) = package.filter(|_| file_name.contains(".cpython-") || file_name.contains(".abi3.")) {
        return Some(package);
    }
    let is_library = file_name.split('.').skip(1).any(|ending| ["so", "dll", "pyd", "dylib"].contains(&ending));
    let stem = file_name.split('.').next().filter(|_| is_library)?;
    let is_hash = |&(_, last): &(&str, &str)| last.len() == 8 && last.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some(without_version(stem.rsplit_once('-').filter(is_hash).map_or(stem, |(name, _)| name)).trim_start_matches('_'))
}

/// What a library's instructions say of a stack. Addresses are the binary's own.
pub struct Library {
    pub name: &'static str,
    pub spinning: Option<Spinning>,
    /// The functions in which a coroutine's own stack begins. What lies above them is another coroutine's.
    pub stack_roots: Vec<Range<u64>>,
}

pub fn detect(image: &Image, file_name: &str) -> Option<Library> {
    const MPI: [&str; 5] = ["libmpi.", "libmpi-", "libmpich", "libopen-pal", "libucp."];
    let (name, spinning) = match known(file_name).map(|pool| pool.name) {
        Some(name @ "OpenMP") => (name, Spinning::of_openmp(image.exported("__kmpc_fork_call").is_none())),
        Some(name @ "OpenBLAS") => (name, Spinning::of_openblas(image)),
        Some(name @ "TBB") => (name, Spinning::of_tbb()),
        _ if MPI.iter().any(|start| file_name.starts_with(start)) => ("MPI", Spinning::of_mpi(image)),
        _ => {
            image.exported("PyInit__greenlet")?;
            // The compiler may have inlined the first into the second.
            let roots = ["inner_bootstrap", "g_initialstub"]
                .map(|name| inspect::functions_where(image, |symbol| symbol.contains(name)));
            return Some(Library { name: "greenlet", spinning: None, stack_roots: roots.concat() });
        }
    };
    Some(Library { name, spinning: Some(spinning), stack_roots: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_goes_by_the_name_that_its_users_know() {
        let names =
            ["_duckdb.cpython-312-x86_64-linux-gnu.so", "libx265-a34b3233.so.199", "libfoo-2.0.so.0", "app.solver"];
        assert_eq!(names.map(short_name), [Some("duckdb"), Some("libx265"), Some("libfoo"), None]);
        assert_eq!(short_name("/v/site-packages/numexpr/interpreter.abi3.so"), Some("numexpr"));
        assert_eq!(without_version("concurrent-ruby-1.3.4"), "concurrent-ruby");
    }
}
