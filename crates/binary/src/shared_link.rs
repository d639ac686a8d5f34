//! How a binary names the file of DWARF that it shares with others: GNU's `.gnu_debugaltlink`, or `.debug_sup`.

use crate::Image;
use crate::dwarf::Slice;
use gimli::{LittleEndian, Reader};
use object::Object;
use scoville_profile::text::to_path;
use std::path::PathBuf;

pub struct SharedLink {
    pub path: PathBuf,
    /// The shared file's build id or checksum.
    pub id: Vec<u8>,
}

/// A `.debug_sup` section. The shared file has one too, with the same checksum.
struct Supplement {
    is_shared_file: bool,
    name: Vec<u8>,
    checksum: Vec<u8>,
}

impl Supplement {
    fn of(image: &Image) -> Option<Self> {
        let section = image.section(".debug_sup")?;
        let mut rest = Slice::new(&section.data, LittleEndian);
        rest.read_u16().ok().filter(|&version| version == 5)?;
        let is_shared_file = rest.read_u8().ok()? != 0;
        let name = rest.read_null_terminated_slice().ok()?.to_vec();
        let length = rest.read_uleb128().ok()?.try_into().ok()?;
        Some(Self { is_shared_file, name, checksum: rest.split(length).ok()?.to_vec() })
    }
}

impl SharedLink {
    pub fn of(image: &Image) -> Option<Self> {
        let by_gnu = image.object().and_then(|file| file.gnu_debugaltlink().ok().flatten());
        let by_standard =
            || Supplement::of(image).filter(|own| !own.is_shared_file).map(|own| (own.name, own.checksum));
        let (name, id) = by_gnu.map(|(name, id)| (name.to_vec(), id.to_vec())).or_else(by_standard)?;
        let real = image.path.canonicalize().unwrap_or_else(|_| image.path.clone());
        Some(Self { path: real.with_file_name("").join(to_path(&name)), id })
    }

    pub fn leads_to(&self, candidate: &Image) -> bool {
        match Supplement::of(candidate) {
            Some(theirs) => theirs.is_shared_file && theirs.checksum == self.id,
            None => !self.id.is_empty() && candidate.build_id == self.id,
        }
    }
}
