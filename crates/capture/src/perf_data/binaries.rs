//! Finds the binaries that were recorded, and refuses any other build.

use super::header::Header;
use crate::machine;
use crate::perf_record::FileId;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::{Image, kernel};
use scoville_events::{Backing, Content, Fields, Mapping, is_jit_dump};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

const VDSO: &str = "[vdso]";

#[derive(Clone, PartialEq, Eq, Hash)]
struct Wanted {
    path: PathBuf,
    inode: u64,
    generation: u64,
    build_id: Vec<u8>,
}

pub struct Binaries {
    /// When perf finished writing, unless the file has been copied since.
    written: SystemTime,
    /// No earlier than this, the recording began.
    began: SystemTime,
    is_same_host: bool,
    is_same_kernel: bool,
    /// A jitdump's times are of use only if the recording has the same clock.
    reads_jit_dumps: bool,
    /// Where each build is, or why it is not here.
    found: FxHashMap<Wanted, Result<PathBuf, String>>,
    open: FxHashMap<PathBuf, Weak<File>>,
    vdso: Option<Option<Arc<[u8]>>>,
    /// Files that have no build id in the recording, and were accepted by their inode and their time.
    pub unverified: FxHashSet<PathBuf>,
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// perf keeps 20 bytes of a build id, and older versions pad a shorter one with zeros.
fn is_same_build(recorded: &[u8], actual: &[u8]) -> bool {
    let actual = &actual[..actual.len().min(20)];
    !actual.is_empty() && recorded.strip_prefix(actual).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

/// `perf record` keeps a copy of each binary there, under this name.
fn in_perf_cache(build_id: &[u8], name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("PERF_BUILDID_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".debug")))?;
    let (first, rest) = build_id.split_first()?;
    Some(folder.join(".build-id").join(hex(&[*first])).join(hex(rest)).join(name))
}

/// A new file often gets the number of a deleted one. The generation tells them apart, where the file system has one.
#[cfg(target_os = "linux")]
fn is_inode(path: &Path, inode: u64, generation: u64) -> bool {
    use std::os::{fd::AsRawFd, unix::fs::MetadataExt};
    if !path.metadata().is_ok_and(|file| file.is_file() && file.ino() == inode) {
        return false;
    }
    let (Ok(file), mut current) = (File::open(path), 0u64) else { return false };
    // SAFETY: The request writes at most one word, to `current`.
    let is_known = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut current) } == 0;
    !is_known || generation == 0 || current as u32 == generation as u32
}

#[cfg(not(target_os = "linux"))]
fn is_inode(_: &Path, _: u64, _: u64) -> bool {
    false
}

fn own_kernel_build_id() -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: u32 = 3;
    let notes = std::fs::read("/sys/kernel/notes").ok()?;
    let mut fields = Fields(&notes);
    loop {
        let (name_size, size, kind) = (fields.u32()? as usize, fields.u32()? as usize, fields.u32()?);
        let (name, contents) = (fields.bytes(name_size.next_multiple_of(4))?, fields.bytes(size.next_multiple_of(4))?);
        if name == b"GNU\0" && kind == NT_GNU_BUILD_ID {
            return Some(contents[..size].to_vec());
        }
    }
}

impl Binaries {
    pub fn new(header: &Header, written: SystemTime, duration: Duration) -> Self {
        /// perf writes its list of build ids after the last sample.
        const TIME_TO_FINISH: Duration = Duration::from_secs(2);
        let is_same_host = header.host.as_ref().is_none_or(|host| *host == machine::host_name());
        let is_same_kernel = match &header.kernel_build_id {
            Some(recorded) => own_kernel_build_id().is_some_and(|own| is_same_build(recorded, &own)),
            None => {
                is_same_host
                    && (header.os_release.is_none() || header.os_release == machine::kernel_setting("osrelease"))
            }
        };
        Self {
            written,
            began: written.checked_sub(duration + TIME_TO_FINISH).unwrap_or(written),
            is_same_host,
            is_same_kernel,
            reads_jit_dumps: header.attrs.iter().all(|attr| attr.has_monotonic_clock()),
            found: FxHashMap::default(),
            open: FxHashMap::default(),
            vdso: None,
            unverified: FxHashSet::default(),
        }
    }

    /// Whether the running kernel is the recorded one, at the recorded address.
    pub fn is_same_boot(&self, kernel_text: Option<u64>) -> bool {
        self.is_same_kernel && kernel_text.is_some_and(|address| Some(address) == kernel::text_address())
    }

    /// A process that had the same number later may have written a file of that name, too.
    pub fn perf_map(&self, pid: u32) -> Option<File> {
        let path = format!("/tmp/perf-{pid}.map");
        let metadata = std::fs::symlink_metadata(&path).ok().filter(|file| file.is_file() && self.is_same_host)?;
        let created = metadata.created().or_else(|_| metadata.modified()).ok()?;
        if created <= self.written { File::open(path).ok() } else { None }
    }

    /// Completes a mapping.
    pub fn open(&mut self, mapping: &mut Mapping, FileId { build_id, generation }: FileId, header: &Header) {
        let recorded = |name: &[u8]| match header.build_ids.get(name) {
            Some(listed) if build_id.is_empty() => listed.clone(),
            _ => build_id.to_vec(),
        };
        match &mut mapping.backing {
            Backing::Vdso(bytes) => *bytes = self.vdso(&recorded(VDSO.as_bytes())),
            Backing::File { path, content, .. } if let Content::Unopened { inode } = *content => {
                let build_id = recorded(path.as_os_str().as_encoded_bytes());
                *content = self.file(path, inode, generation, build_id).map_or_else(Content::Missing, Content::Open);
            }
            _ => {}
        }
    }

    fn vdso(&mut self, build_id: &[u8]) -> Option<Arc<[u8]>> {
        let is_recorded = |bytes: &Arc<[u8]>| match build_id {
            [] => self.is_same_kernel,
            _ => Image::from_bytes(bytes.to_vec(), VDSO.as_ref())
                .is_ok_and(|image| is_same_build(build_id, &image.build_id)),
        };
        let cached = || Some(std::fs::read(in_perf_cache(build_id, "vdso")?).ok()?.into());
        self.vdso
            .get_or_insert_with(|| machine::vdso().filter(is_recorded).or_else(|| cached().filter(is_recorded)))
            .clone()
    }

    fn file(&mut self, path: &Path, inode: u64, generation: u64, build_id: Vec<u8>) -> Result<Arc<File>, String> {
        let key = Wanted { path: path.to_owned(), inode, generation, build_id };
        if !self.found.contains_key(&key) {
            let found = if key.build_id.is_empty() {
                self.by_inode(path, inode, generation)
            } else if inode != 0 && self.was_replaced_while_recording(path, inode, generation) {
                Err("it was replaced during the recording, and perf noted the build id of its successor".to_owned())
            } else {
                by_build_id(path, &key.build_id)
            };
            self.found.insert(key.clone(), found);
        }
        let found = self.found[&key].clone()?;
        if let Some(file) = self.open.get(&found).and_then(Weak::upgrade) {
            return Ok(file);
        }
        let file = Arc::new(File::open(&found).map_err(|error| error.to_string())?);
        self.open.insert(found, Arc::downgrade(&file));
        Ok(file)
    }

    fn was_replaced_while_recording(&self, path: &Path, inode: u64, generation: u64) -> bool {
        let is_from_then = |modified| (self.began..=self.written).contains(&modified);
        self.is_same_host
            && path.metadata().and_then(|file| file.modified()).is_ok_and(is_from_then)
            && !is_inode(path, inode, generation)
    }

    fn by_inode(&mut self, path: &Path, inode: u64, generation: u64) -> Result<PathBuf, String> {
        let file = path.metadata().map_err(|error| error.to_string())?;
        let is_same_file = self.is_same_host && is_inode(path, inode, generation);
        if is_jit_dump(path) {
            return if is_same_file && self.reads_jit_dumps {
                Ok(path.to_owned())
            } else {
                Err("its times cannot be used".into())
            };
        }
        if !is_same_file || file.modified().is_ok_and(|modified| modified > self.written) {
            return Err("perf recorded no build id for it, and the file here is not the one that it saw".to_owned());
        }
        self.unverified.insert(path.to_owned());
        Ok(path.to_owned())
    }
}

fn by_build_id(path: &Path, build_id: &[u8]) -> Result<PathBuf, String> {
    let fault = match Image::open(path) {
        Ok(image) if is_same_build(build_id, &image.build_id) => return Ok(path.to_owned()),
        Ok(_) => format!("it is another build than the one that perf recorded, whose build id is {}", hex(build_id)),
        Err(error) => error.to_string(),
    };
    let is_recorded = |copy: &PathBuf| Image::open(copy).is_ok_and(|image| is_same_build(build_id, &image.build_id));
    in_perf_cache(build_id, "elf").filter(is_recorded).ok_or(fault)
}
