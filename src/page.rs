//! Makes the HTML report from saved profiles. It reads ours twice, so that memory does not grow with their samples.

use anyhow::{Context, Result};
use scoville_export::html::{self, Opening, Page};
use scoville_profile::{Detail, text};
use scoville_report::{Combined, Query};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::PathBuf;

/// What to hold of these profiles in their first reading. A pipe has no second.
pub fn detail(paths: &[PathBuf]) -> Detail {
    let is_ours = |path: &PathBuf| {
        let mut start = [0; 16];
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && scoville_profile::is_profile(&start)
    };
    if paths.iter().all(is_ours) { Detail::TimesButCpu } else { Detail::Times }
}

/// `sum` was read from `paths` with `detail`.
pub fn of(sum: &Combined, paths: &[PathBuf], detail: Detail, query: &Query, opening: Opening) -> Result<String> {
    if detail == Detail::Times {
        return Ok(html::of_profile(sum, query, opening)?);
    }
    let mut page = Page::new(sum, query)?;
    for (index, path) in paths.iter().enumerate() {
        let cannot_read = || format!("cannot read {}", text::from_path(path));
        let file = BufReader::new(File::open(path).with_context(cannot_read)?);
        let add = |sample| sum.renumbered(index, sample).into_iter().for_each(|sample| page.add_cpu(sample));
        scoville_profile::replay_cpu(file, add).with_context(cannot_read)?;
    }
    Ok(page.finish(opening)?)
}
