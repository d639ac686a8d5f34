//! Opens saved profiles.

use crate::console;
use crate::options::{DEFAULT_PROFILE, Lookup};
use anyhow::{Context, Result, bail};
use scoville_profile::{Detail, Profile, text};
use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};

/// One profile, named now if its recording was cut short.
pub fn profile(path: &Path, detail: Detail, lookup: &Lookup) -> Result<Profile> {
    let cannot_read = || format!("cannot read {}", text::from_path(path));
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{}: there is no such file; record one with `scoville PROGRAM`", cannot_read())
        }
        other => other.with_context(cannot_read)?,
    };
    let mut profile = scoville_profile::read(BufReader::new(file), detail).with_context(cannot_read)?;
    if !profile.is_named() {
        console::with_progress(|progress| scoville_record::name_later(&mut profile, &lookup.options(), progress));
    }
    Ok(profile)
}

/// The sum of several profiles, or the default one if none is named.
pub fn sum(paths: &[PathBuf], detail: Detail, lookup: &Lookup) -> Result<Profile> {
    let mut sum = profile(paths.first().map_or(Path::new(DEFAULT_PROFILE), |path| path), detail, lookup)?;
    for path in paths.iter().skip(1) {
        sum.add(profile(path, detail, lookup)?);
    }
    Ok(sum)
}
