//! rayon is linked into the binary that uses it, so its functions must be told from the user's.

use super::{Extent, Pool};
use scoville_binary::{Image, inspect};

/// From the start of a Rust thread to a futex, when nothing is inlined.
pub const IDLE_DEPTH: usize = 12;

pub fn pool(image: &Image, file_name: &str) -> Option<Pool> {
    if !inspect::section_holds(image, ".rodata", "RAYON_NUM_THREADS") {
        return None;
    }
    // Both of Rust's manglings put its length before each part of a path.
    let functions = |paths: &[[&str; 2]]| {
        let is_one = |symbol: &str| paths.iter().any(|parts| parts.iter().all(|part| symbol.contains(part)));
        inspect::functions_where(image, |symbol| symbol.contains("10rayon_core") && is_one(symbol))
    };
    let workers = functions(&[["13ThreadBuilder", "3run"], ["8registry", "9main_loop"]]);
    if workers.is_empty() {
        // Every thread of a stripped program is inside it, but not so for a library.
        return file_name.contains(".so").then(|| Pool::of_whole_binary(IDLE_DEPTH));
    }
    Some(Pool {
        workers: Extent::Functions(workers),
        launchers: Extent::Functions(functions(&[["8Registry", "14in_worker_cold"], ["9LockLatch", "wait"]])),
        idle: (Extent::Functions(functions(&[["5Sleep", "5sleep"]])), usize::MAX),
        serves_creator: false,
    })
}
