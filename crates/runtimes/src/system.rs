//! The libraries through which threads start and wait, whatever they do so for.

use scoville_binary::{Image, inspect};
use std::ops::Range;

const LIBRARIES: [&str; 10] = [
    "libc.so",
    "libc-",
    "libpthread",
    "ld-linux",
    "ld-musl",
    "libstdc++",
    "libc++",
    "libglib-2.0",
    "[vdso]",
    "memfd:scoville-",
];

pub fn is_system_library(file_name: &str) -> bool {
    LIBRARIES.iter().any(|start| file_name.starts_with(start))
}

/// Where the locks of Rust's standard library and of parking_lot wait. They record no owner.
pub fn rust_mutex_locks(image: &Image) -> Vec<Range<u64>> {
    const NAMES: [&str; 5] =
        ["14lock_contended", "14read_contended", "15write_contended", "8RawMutex9lock_slow", "19lock_exclusive_slow"];
    let is_rust = image.section(".comment").is_some_and(|it| it.data.windows(5).any(|word| word == b"rustc"));
    match is_rust {
        true => inspect::functions_where(image, |symbol| NAMES.iter().any(|name| symbol.contains(name))),
        false => Vec::new(),
    }
}

/// The functions of a system library that say what kind of wait a thread is in.
#[derive(Default)]
pub struct SystemCalls {
    /// A pool's library that calls one of these is in a busy loop.
    pub yields: Vec<Range<u64>>,
    /// A busy loop may call these too, but so does a program that times its work.
    pub clocks: Vec<Range<u64>>,
    /// A thread that is blocked under these waits for a mutex that records its owner.
    pub mutex_locks: Vec<Range<u64>>,
}

impl SystemCalls {
    pub fn of(image: &Image, file_name: &str) -> Self {
        if image.exported("sched_yield").is_none() && image.exported("pthread_mutex_lock").is_none() {
            return Self::default();
        }
        // musl's mutexes are laid out in another way.
        let mutex_locks: &[&str] = match file_name.contains("musl") {
            true => &[],
            false => &["pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock"],
        };
        Self {
            yields: inspect::functions_named(image, &["sched_yield", "poll", "epoll_wait"]),
            clocks: inspect::functions_named(image, &["clock_gettime", "gettimeofday"]),
            mutex_locks: inspect::functions_named(image, mutex_locks),
        }
    }
}
