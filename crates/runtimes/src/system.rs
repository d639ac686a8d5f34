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

/// The functions of a system library that say what kind of wait a thread is in.
#[derive(Default)]
pub struct SystemCalls {
    /// A busy loop calls nothing else of the system's.
    pub of_busy_loops: Vec<Range<u64>>,
    /// A thread that is blocked under these waits for a mutex that records its owner.
    pub mutex_locks: Vec<Range<u64>>,
}

impl SystemCalls {
    pub fn of(image: &Image, file_name: &str) -> Self {
        if image.exported("sched_yield").is_none() && image.exported("pthread_mutex_lock").is_none() {
            return Self::default();
        }
        let of_busy_loops = ["sched_yield", "clock_gettime", "gettimeofday", "poll", "epoll_wait"];
        // musl's mutexes are laid out in another way.
        let mutex_locks: &[&str] = match file_name.contains("musl") {
            true => &[],
            false => &["pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock"],
        };
        Self {
            of_busy_loops: inspect::functions_named(image, &of_busy_loops),
            mutex_locks: inspect::functions_named(image, mutex_locks),
        }
    }
}
