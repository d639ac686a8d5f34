//! Finishes recordings that were made earlier.

use scoville_binary::Image;
use scoville_capture::machine;
use scoville_profile::{Detail, Meta, ModuleId, ModuleKind, Profile, observations};
use scoville_symbolize::{Inputs, OpenImage, Options, Progress, symbolize};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

/// Symbolizes a profile that was cut short, from the binaries that are still as they were.
pub fn symbolize_later(profile: &mut Profile, options: &Options, progress: Progress) {
    let mut inputs = Inputs { is_same_boot: profile.meta.boot_id == machine::boot_id(), ..Inputs::default() };
    if let Some((id, image)) = vdso_of(profile) {
        inputs.images.insert(id, image);
    }
    profile.names = symbolize(profile, &inputs, options, progress);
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
