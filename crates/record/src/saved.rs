//! Finishes recordings that were made earlier.

use scoville_binary::Image;
use scoville_profile::{ModuleId, ModuleKind, Profile};
use scoville_sources::machine;
use scoville_symbolize::{Inputs, OpenImage, Options, Progress, symbolize};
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

/// The running kernel's vDSO, if a profile was recorded with the same.
fn vdso_of(profile: &Profile) -> Option<(ModuleId, OpenImage)> {
    let image = Image::from_bytes(machine::vdso()?.to_vec(), Path::new("[vdso]")).ok()?;
    let mut modules = profile.modules.iter();
    let id = modules.position(|module| module.kind() == ModuleKind::Vdso && module.build_id == image.build_id)?;
    Some((id as ModuleId, OpenImage { image: Arc::new(image), root: None }))
}
