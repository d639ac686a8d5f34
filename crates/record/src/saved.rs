//! Finishes recordings that were made earlier.

use scoville_binary::Image;
use scoville_capture::machine;
use scoville_profile::{Detail, Finding, INCOMPLETE, Meta, ModuleId, ModuleKind, Profile, jit_objects, observations};
use scoville_symbolize::{Inputs, OpenImage, Options, Progress, symbolize};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

/// Symbolizes a profile that was cut short, from the binaries that are still as they were. `file` is its file.
pub fn symbolize_later(
    profile: &mut Profile,
    file: impl Read,
    options: &Options,
    progress: Progress,
) -> io::Result<()> {
    let mut inputs = Inputs { is_same_boot: profile.meta.boot_id == machine::boot_id(), ..Inputs::default() };
    if let Some((id, image)) = vdso_of(profile) {
        inputs.images.insert(id, image);
    }
    for (id, object) in jit_objects(file)? {
        let is_jits = profile.modules.get(id as usize).is_some_and(|module| module.kind() == ModuleKind::Jit);
        let image = is_jits.then(|| Image::from_saved_jit_object(object)).flatten();
        inputs.images.extend(image.map(|image| (id, OpenImage { image: Arc::new(image), root: None })));
    }
    profile.names = symbolize(profile, &inputs, options, progress);
    Ok(())
}

/// For a profile whose file [is being recorded](crate::is_being_recorded): says so, in place of why it has no end.
pub fn note_still_recording(profile: &mut Profile) {
    let seconds = profile.summary.duration_ns as f64 / 1e9;
    let message = format!("scoville is still recording to this file. Its first {seconds:.1} s are shown.");
    if let Some(finding) = profile.findings.iter_mut().find(|finding| finding.code == INCOMPLETE) {
        *finding = Finding::new(INCOMPLETE, message).with_fix("Read it again later for the rest.");
    }
}

/// Turns a named profile's observations into samples. `open` gives its file, from the start.
pub fn join<R: Read>(profile: &mut Profile, open: impl Fn() -> io::Result<R>, detail: Detail) -> io::Result<()> {
    let path = scoville_join::critical_path(profile, observations(open()?).map_while(Result::ok));
    let mut result = Ok(());
    let read = observations(open()?).map_while(|read| read.map_err(|error| result = Err(error)).ok());
    *profile = scoville_join::join(std::mem::replace(profile, Profile::new(Meta::default())), read, path, detail);
    result
}

/// The running kernel's vDSO, if a profile was recorded with the same.
fn vdso_of(profile: &Profile) -> Option<(ModuleId, OpenImage)> {
    let image = Image::from_bytes(machine::vdso()?.to_vec(), Path::new("[vdso]")).ok()?;
    let mut modules = profile.modules.iter();
    let id = modules.position(|module| module.kind() == ModuleKind::Vdso && module.build_id == image.build_id)?;
    Some((id as ModuleId, OpenImage { image: Arc::new(image), root: None }))
}
