//! `--verbose`: the log goes to stderr.

use crate::console;
use log::{LevelFilter, Log, Metadata, Record};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// A read may fail at every sample, so one `-v` shows only this many lines from each place in the code.
const MOST_REPEATS: u32 = 20;

/// By module and line, how often it has logged.
struct Logger(Mutex<BTreeMap<(&'static str, u32), u32>>);

static LOGGER: Logger = Logger(Mutex::new(BTreeMap::new()));

pub fn start(verbosity: u8) {
    if verbosity > 0 && log::set_logger(&LOGGER).is_ok() {
        log::set_max_level(if verbosity == 1 { LevelFilter::Debug } else { LevelFilter::Trace });
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("scoville")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let count =
            counts.entry((record.module_path_static().unwrap_or_default(), record.line().unwrap_or(0))).or_default();
        *count = count.saturating_add(1);
        if *count < MOST_REPEATS || log::max_level() == LevelFilter::Trace {
            console::say(&format!("log: {}", record.args()));
        } else if *count == MOST_REPEATS {
            console::say(&format!("log: {} (-vv shows more of these)", record.args()));
        }
    }

    fn flush(&self) {}
}
