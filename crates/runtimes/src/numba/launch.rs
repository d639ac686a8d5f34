//! Has Numba compile with lines, and keeps that code out of the user's cache.

use crate::LaunchSettings;
use std::ffi::OsString;
use tempfile::TempDir;

pub struct Settings {
    /// Numba's cache does not tell code with lines from code without.
    cache: std::io::Result<TempDir>,
}

impl Settings {
    pub fn new() -> Self {
        Self { cache: TempDir::with_prefix("scoville-numba-") }
    }
}

impl LaunchSettings for Settings {
    fn environment(&self) -> Vec<(OsString, OsString)> {
        let Ok(cache) = &self.cache else { return Vec::new() };
        // Lines would switch bounds checks on.
        let bounds = std::env::var_os("NUMBA_BOUNDSCHECK").unwrap_or("0".into());
        let values =
            [("NUMBA_DEBUGINFO", "1".into()), ("NUMBA_BOUNDSCHECK", bounds), ("NUMBA_CACHE_DIR", cache.path().into())];
        values.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    fn notice(&self) -> Option<String> {
        Some(match &self.cache {
            Ok(_) => {
                "set NUMBA_DEBUGINFO=1 for --jit-lines. Numba then inlines none of your functions and frees arrays \
                      later. It compiles everything anew, into a cache of its own, and checks no bounds, even with \
                      `boundscheck=True`, unless you set NUMBA_BOUNDSCHECK=1"
                    .to_owned()
            }
            Err(error) => {
                format!("Numba gets no lines, since a temporary folder for its cache cannot be made: {error}")
            }
        })
    }
}
