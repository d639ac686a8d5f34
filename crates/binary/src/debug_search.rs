//! Finds the debug files of a binary, and refuses those of another build.

use crate::Image;
use crate::shared_link::SharedLink;
use object::Object;
use scoville_profile::text::to_path;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";
/// `.gnu_debugdata` holds only a symbol table.
const MAX_MINI_DEBUG_BYTES: usize = 256 << 20;

/// Where to look, besides next to the binary.
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    pub debug_dirs: Vec<PathBuf>,
    /// The root folder of the process, when it differs from ours.
    pub root: Option<PathBuf>,
    /// Whether to ask the servers in `DEBUGINFOD_URLS`.
    pub use_servers: bool,
}

#[derive(Default)]
pub struct DebugFiles {
    /// Holds the DWARF that was stripped from the binary.
    pub separate: Option<Image>,
    /// Holds the DWARF that dwz found in several binaries.
    pub shared: Option<Image>,
    /// Where the binary says that file is, if it was not found.
    pub missing_shared: Option<PathBuf>,
    /// A `.dwp` file.
    pub package: Option<Image>,
    /// The symbol table in `.gnu_debugdata`.
    pub mini: Option<Image>,
    /// Files with the right name that belong to another build or are damaged.
    pub refused: Vec<PathBuf>,
    pub server_errors: Vec<String>,
}

impl DebugFiles {
    /// The files that may name functions.
    pub fn with_symbols(&self) -> impl Iterator<Item = &Image> {
        self.separate.iter().chain(&self.mini)
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

fn under(dir: &Path, path: &Path) -> PathBuf {
    dir.join(path.strip_prefix("/").unwrap_or(path))
}

impl DebugSearch {
    pub fn find(&self, image: &Image) -> DebugFiles {
        let mut files = DebugFiles::default();
        if !image.has_section(".debug_info") {
            files.separate = self.separate(image, &mut files);
        }
        if let Some(link) = SharedLink::of(files.separate.as_ref().unwrap_or(image)) {
            files.shared = self.shared(&link, &mut files);
            files.missing_shared = files.shared.is_none().then_some(link.path);
        }
        files.package =
            self.places_of(&image.path.with_added_extension("dwp")).iter().find_map(|path| Image::open(path).ok());
        files.mini = mini_debug_info(image);
        files
    }

    /// Only the file that holds what was stripped from the binary.
    pub fn separate_file(&self, image: &Image) -> Option<Image> {
        (!image.has_section(".debug_info")).then(|| self.separate(image, &mut DebugFiles::default())).flatten()
    }

    /// A path as the process saw it, as we see it, and by its last part in each debug folder.
    pub fn places_of(&self, path: &Path) -> Vec<PathBuf> {
        let in_root = self.root.iter().map(|root| under(root, path));
        let in_dirs = self.debug_dirs.iter().filter_map(|dir| Some(dir.join(path.file_name()?)));
        in_root.chain([path.to_owned()]).chain(in_dirs).collect()
    }

    fn dirs(&self) -> impl Iterator<Item = PathBuf> {
        let system = Path::new(SYSTEM_DEBUG_DIR);
        self.debug_dirs
            .iter()
            .cloned()
            .chain(self.root.iter().map(|root| under(root, system)))
            .chain([system.to_owned()])
    }

    fn by_build_id(&self, id: &[u8]) -> Vec<PathBuf> {
        let Some((first, rest)) = id.split_first() else { return Vec::new() };
        self.dirs().map(|dir| dir.join(format!(".build-id/{first:02x}/{}.debug", hex(rest)))).collect()
    }

    fn shared(&self, link: &SharedLink, files: &mut DebugFiles) -> Option<Image> {
        let mut candidates = [self.places_of(&link.path), self.by_build_id(&link.id)].concat();
        // A distribution's debug package may be unpacked anywhere, with its `.dwz` folder.
        let in_package: PathBuf = link.path.iter().skip_while(|part| *part != ".dwz").collect();
        candidates.extend(self.dirs().map(|dir| dir.join(&in_package)));
        self.first(candidates, &link.id, files, |candidate| link.leads_to(candidate))
    }

    fn separate(&self, image: &Image, files: &mut DebugFiles) -> Option<Image> {
        let link = image.object().and_then(|file| file.gnu_debuglink().ok().flatten());
        let mut candidates = self.by_build_id(&image.build_id);
        let beside = link.map_or_else(
            || image.path.with_added_extension("debug"),
            |(name, _)| image.path.with_file_name(to_path(name)),
        );
        candidates.extend(self.places_of(&beside));
        candidates.extend(beside.file_name().map(|name| beside.with_file_name(".debug").join(name)));
        candidates.extend(self.dirs().map(|dir| under(&dir, &beside)));
        // An unstripped copy serves as well.
        candidates.extend(
            self.places_of(&image.path)
                .into_iter()
                .filter(|path| self.debug_dirs.iter().any(|dir| path.starts_with(dir))),
        );
        candidates.retain(|path| *path != image.path);
        self.first(candidates, &image.build_id, files, |candidate| match image.build_id.is_empty() {
            false => candidate.build_id == image.build_id,
            true => link.is_some_and(|(_, checksum)| crc32fast::hash(candidate.bytes()) == checksum),
        })
    }

    fn first(
        &self,
        candidates: Vec<PathBuf>,
        id: &[u8],
        files: &mut DebugFiles,
        matches: impl Fn(&Image) -> bool,
    ) -> Option<Image> {
        let DebugFiles { refused, server_errors, .. } = files;
        let downloaded = std::iter::once_with(|| self.download(id, server_errors)).flatten();
        candidates.into_iter().filter(|path| path.is_file()).chain(downloaded).find_map(|path| {
            let image = Image::open(&path).ok().filter(&matches);
            if image.is_none() && !refused.contains(&path) {
                refused.push(path);
            }
            image
        })
    }

    #[cfg(target_os = "linux")]
    fn download(&self, id: &[u8], errors: &mut Vec<String>) -> Option<PathBuf> {
        (self.use_servers && !id.is_empty()).then(|| crate::debuginfod::fetch(id, errors)).flatten()
    }

    #[cfg(not(target_os = "linux"))]
    fn download(&self, _: &[u8], _: &mut Vec<String>) -> Option<PathBuf> {
        None
    }
}

fn mini_debug_info(image: &Image) -> Option<Image> {
    struct Bounded(Vec<u8>);
    impl Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match self.0.len() + bytes.len() <= MAX_MINI_DEBUG_BYTES {
                true => self.0.write(bytes),
                false => Err(io::ErrorKind::FileTooLarge.into()),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut unpacked = Bounded(Vec::new());
    lzma_rs::xz_decompress(&mut &*image.section(".gnu_debugdata")?.data, &mut unpacked).ok()?;
    Image::from_bytes(unpacked.0, &image.path).ok()
}
