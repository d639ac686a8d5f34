//! Libraries that work on threads or stacks of their own, or that wait by spinning.

mod rayon;
mod spinning;

pub use spinning::Spinning;

use scoville_binary::{Image, inspect};
use std::ops::Range;

/// Addresses are the binary's own.
pub struct Library {
    pub name: &'static str,
    pub pool: Option<Pool>,
    pub spinning: Option<Spinning>,
    /// The functions in which a coroutine's own stack begins. What lies above them is another coroutine's.
    pub stack_roots: Vec<Range<u64>>,
}

impl Library {
    fn named(name: &'static str) -> Self {
        Self { name, pool: None, spinning: None, stack_roots: Vec::new() }
    }
}

/// A part of a binary.
pub enum Extent {
    Whole,
    Functions(Vec<Range<u64>>),
}

impl Extent {
    pub fn contains(&self, address: u64) -> bool {
        match self {
            Self::Whole => true,
            Self::Functions(functions) => functions.iter().any(|function| function.contains(&address)),
        }
    }
}

pub struct Pool {
    /// A worker's stack passes through this before it reaches any other binary.
    pub workers: Extent,
    /// A thread under this may have work in the pool.
    pub launchers: Extent,
    /// A worker is idle if it is blocked in this, with at most so many frames, all of them in this binary.
    pub idle: (Extent, usize),
    /// Whether each worker serves only the thread that made it.
    pub serves_creator: bool,
}

impl Pool {
    /// One whose binary holds nothing that a program would use without it.
    fn of_whole_binary(idle_depth: usize) -> Self {
        let (workers, launchers, idle) = (Extent::Whole, Extent::Whole, (Extent::Whole, idle_depth));
        Self { workers, launchers, idle, serves_creator: false }
    }
}

/// Wheels add a hash to a library's name, so only its beginning tells.
pub fn detect(image: &Image, file_name: &str) -> Option<Library> {
    let is = |starts: &[&str]| starts.iter().any(|start| file_name.starts_with(start));
    let whole = |name, idle_depth, spinning| Library {
        pool: Some(Pool::of_whole_binary(idle_depth)),
        spinning,
        ..Library::named(name)
    };
    if is(&["libgomp", "libomp.", "libomp-", "libiomp"]) {
        let is_gnu = image.exported("__kmpc_fork_call").is_none();
        let pool = Pool { serves_creator: is_gnu, ..Pool::of_whole_binary(8) };
        return Some(Library {
            pool: Some(pool),
            spinning: Some(Spinning::of_openmp(is_gnu)),
            ..Library::named("OpenMP")
        });
    }
    if is(&["libopenblas", "libscipy_openblas"]) {
        return Some(whole("OpenBLAS", 2, Some(Spinning::of_openblas())));
    }
    if is(&["libmpi.", "libmpi-", "libmpich", "libopen-pal", "libucp."]) {
        return Some(Library { spinning: Some(Spinning::of_mpi(image)), ..Library::named("MPI") });
    }
    if is(&["libtbb.", "libtbb-"]) {
        return Some(whole("TBB", 8, Some(Spinning::of_tbb())));
    }
    if is(&["libarrow.", "libarrow-"]) {
        return Some(whole("Arrow", 4, None));
    }
    if is(&["libvips.", "libvips-"]) {
        return Some(whole("libvips", 3, None));
    }
    if image.exported("PyInit_workqueue").is_some() {
        return Some(whole("Numba", 3, None));
    }
    if image.exported("PyInit__greenlet").is_some() {
        // The compiler may have inlined the first into the second.
        let roots = ["inner_bootstrap", "g_initialstub"]
            .map(|name| inspect::functions_where(image, |symbol| symbol.contains(name)));
        return Some(Library { stack_roots: roots.concat(), ..Library::named("greenlet") });
    }
    // Polars has executors of its own beside rayon's.
    if ["PyInit__polars_runtime", "PyInit_polars"].iter().any(|entry| image.exported(entry).is_some()) {
        return Some(whole("Polars", rayon::IDLE_DEPTH, None));
    }
    if inspect::section_holds(image, ".comment", "rustc") {
        return rayon::pool(image, file_name).map(|pool| Library { pool: Some(pool), ..Library::named("rayon") });
    }
    None
}
