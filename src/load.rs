//! Opens saved profiles, and tells their kind by content.

use crate::console;
use crate::options::{DEFAULT_PROFILE, Lookup};
use anyhow::{Context, Result, bail};
use scoville_profile::{Detail, Profile, Sum, text};
use scoville_report::Combined;
use scoville_timeline::{Timeline, vips};
use std::fs::File;
use std::io::{BufReader, Cursor, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

const VIPS_PROFILE: &str = "vips-profile.txt";
/// Enough of a file's start to tell what it is.
const TELLING_BYTES: u64 = 4096;

pub enum Loaded {
    Recorded(Box<Combined>),
    Vips(Timeline),
}

fn one(path: &Path, detail: Detail, lookup: &Lookup) -> Result<Loaded> {
    let name = text::from_path(path);
    let cannot_read = || format!("cannot read {name}");
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{}: there is no such file; record one with `scoville PROGRAM`", cannot_read())
        }
        other => other.with_context(cannot_read)?,
    };
    let mut start = Vec::new();
    file.by_ref().take(TELLING_BYTES).read_to_end(&mut start).with_context(cannot_read)?;
    if start.is_empty() {
        bail!("{}: it is empty; record it again", cannot_read());
    }
    let (is_ours, options) = (scoville_profile::is_profile(&start), lookup.options());
    let (is_vips, may_be_pprof) = (vips::is_profile(&start), scoville_pprof::may_be_pprof(&start));
    let recorded = |profile| Ok(Loaded::Recorded(Box::new(Combined::new(profile))));
    if scoville_record::is_perf_data(&start) {
        let profile =
            console::with_progress(|progress| scoville_record::read_perf_data(&file, detail, &options, progress));
        return recorded(profile.with_context(cannot_read)?);
    }
    if is_ours {
        // Its observations are read again, and a pipe gives them only once.
        let profile = match file.rewind() {
            Ok(()) => {
                let is_growing = scoville_record::is_being_recorded(path);
                let mut profile = own(|| (&file).rewind().map(|()| BufReader::new(&file)), &name, detail, lookup);
                profile.iter_mut().filter(|_| is_growing).for_each(scoville_record::note_still_recording);
                profile
            }
            Err(_) => file
                .read_to_end(&mut start)
                .map_err(Into::into)
                .and_then(|_| own(|| Ok(&start[..]), &name, detail, lookup)),
        };
        return recorded(profile.with_context(cannot_read)?);
    }
    let input = BufReader::new(Cursor::new(start).chain(file));
    if is_vips {
        return Ok(Loaded::Vips(vips::read(input, &name).with_context(cannot_read)?));
    }
    if may_be_pprof {
        let (mut profile, places) = scoville_pprof::read(input).with_context(cannot_read)?;
        profile.names = scoville_symbolize::adopt(&profile, &places, &options);
        return recorded(profile);
    }
    // This fails, and says how the file differs from a profile.
    recorded(scoville_profile::read(input, detail).with_context(cannot_read)?)
}

fn own<R: Read>(open: impl Fn() -> std::io::Result<R>, name: &str, detail: Detail, lookup: &Lookup) -> Result<Profile> {
    let (mut profile, options) = (scoville_profile::read(open()?, detail)?, lookup.options());
    if !profile.is_named() {
        console::with_progress(|progress| scoville_record::symbolize_later(&mut profile, open()?, &options, progress))?;
    } else if lookup.is_given() {
        console::say(&format!(
            "{name} has its names and lines already; give --debug-dir and --source-map when recording"
        ));
    }
    if !profile.names.is_classified {
        scoville_symbolize::classify(&mut profile.names, &profile.modules);
    }
    scoville_record::join(&mut profile, open, detail)?;
    Ok(profile)
}

/// One profile, named now if its recording was cut short.
pub fn profile(path: &Path, detail: Detail, lookup: &Lookup) -> Result<Profile> {
    match one(path, detail, lookup)? {
        Loaded::Recorded(combined) => Ok(combined.profile),
        Loaded::Vips(timeline) => bail!(
            "{} is a libvips profile, which has no stacks and cannot be added to others; \
             give it alone to `scoville timeline`, or to `scoville export --format html` or `trace`",
            timeline.title
        ),
    }
}

/// The sum of several profiles, or the default one if none is named.
pub fn sum(paths: &[PathBuf], detail: Detail, lookup: &Lookup) -> Result<Combined> {
    let first = profile(paths.first().map_or(Path::new(DEFAULT_PROFILE), |path| path), detail, lookup)?;
    if paths.len() <= 1 {
        return Ok(Combined::new(first));
    }
    let mut sum = Sum::new(&first, detail);
    drop(first);
    // Each reader holds a whole profile, and adding them up takes a fifth of the time.
    let readers = std::thread::available_parallelism().map_or(1, usize::from).min(4).min(paths.len() - 1);
    std::thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, receiver) = sync_channel(0);
            let mut own = paths[1 + first..].iter().step_by(readers);
            let read = move || own.try_for_each(|path| sender.send(profile(path, detail, lookup)).ok());
            std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, read).map(|_| receiver)
        };
        let receivers: Vec<_> = (0..readers).map(start).collect::<Result<_, _>>().context("cannot start a thread")?;
        for receiver in receivers.iter().cycle().take(paths.len() - 1) {
            sum.add(&receiver.recv()??);
        }
        Ok(sum.finish().into())
    })
}

/// The profiles that were named, or else the one that is here.
pub fn named_or_found(paths: &[PathBuf]) -> Vec<PathBuf> {
    if !paths.is_empty() {
        return paths.to_vec();
    }
    let mut found = [DEFAULT_PROFILE, VIPS_PROFILE].into_iter().filter(|name| Path::new(name).exists());
    let first = found.next().unwrap_or(DEFAULT_PROFILE);
    if let Some(other) = found.next() {
        console::say(&format!("reading {first}; name {other} to read that instead"));
    }
    vec![first.into()]
}

/// Like [`sum`], but one libvips profile will do too.
pub fn any(paths: &[PathBuf], detail: Detail, lookup: &Lookup) -> Result<Loaded> {
    match &named_or_found(paths)[..] {
        [path] => one(path, detail, lookup),
        paths => Ok(Loaded::Recorded(Box::new(sum(paths, detail, lookup)?))),
    }
}
