//! Gets hold of the file that a process really mapped, before it is deleted or replaced.

use super::memory::{ProcessMemory, own_vdso};
use super::procfs::{self, MapEntry};
use super::sys;
use rustc_hash::FxHashMap;
use scoville_events::{Backing, Content, HiddenOption, Mapping, Root, is_jit_dump};
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, SystemTime};

/// The most that is read from a process to stand in for a file.
const MAX_LOADED_BYTES: u64 = 512 << 20;

#[derive(Default)]
pub struct Files {
    /// Lets events that are still queued share a descriptor.
    open: FxHashMap<(u64, u64), Weak<File>>,
    roots: FxHashMap<RootId, Arc<Root>>,
}

/// The device and inode of a process's root folder, and the name of its mount namespace.
type RootId = (u64, u64, PathBuf);

fn identify_root(process: &str) -> Option<RootId> {
    let root = fs::metadata(format!("{process}/root/")).ok()?;
    Some((root.dev(), root.ino(), fs::read_link(format!("{process}/ns/mnt")).ok()?))
}

impl Files {
    /// Completes a mapping that a thread made at this time.
    pub fn open(&mut self, pid: u32, tid: u32, mapping: &mut Mapping, time_ns: u64) {
        match &mut mapping.backing {
            Backing::Vdso(bytes) => *bytes = own_vdso(),
            Backing::File { path, content, root } => {
                if let Content::Unopened { inode } = *content {
                    *root = self.root(tid);
                    *content = self.content(tid, &mapping.range, inode, path, root.is_some(), time_ns);
                    // The thread may have ended, and taken its view of the process with it.
                    if matches!(content, Content::Missing(_))
                        && let Some(other) = procfs::live_thread(pid).filter(|&other| other != tid)
                    {
                        *root = self.root(other);
                        *content = self.content(other, &mapping.range, inode, path, root.is_some(), time_ns);
                    }
                }
            }
            Backing::Anonymous | Backing::Gone => {}
        }
    }

    fn content(
        &mut self,
        tid: u32,
        range: &Range<u64>,
        inode: u64,
        path: &Path,
        has_root: bool,
        time_ns: u64,
    ) -> Content {
        let in_root = Path::new(&(procfs::folder(tid) + "/root")).join(path.strip_prefix("/").unwrap_or(path));
        let candidates = [
            path.to_owned(),
            in_root,
            (procfs::folder(tid) + "/exe").into(),
            procfs::mapped_file_link(tid, range).into(),
        ];
        // A JIT's dump is written all the time.
        let time_ns = if is_jit_dump(path) { u64::MAX } else { time_ns };
        let mut failure = "it was deleted or replaced before it could be opened".to_owned();
        // In another root, our file of that name may have the same inode number by chance.
        for candidate in candidates.iter().skip(usize::from(has_root)) {
            match self.open_if_mapped(candidate, inode, time_ns) {
                Ok(Some(file)) => return Content::Open(file),
                Err(error) if candidate == path && error.kind() != std::io::ErrorKind::NotFound => {
                    failure = error.to_string()
                }
                _ => {}
            }
        }
        loaded_parts(tid, inode).map_or(Content::Missing(failure), Content::Loaded)
    }

    fn open_if_mapped(&mut self, path: &Path, inode: u64, time_ns: u64) -> std::io::Result<Option<Arc<File>>> {
        let is_mapped = |file: &Metadata| file.is_file() && file.ino() == inode && !was_written_since(file, time_ns);
        let metadata = fs::metadata(path)?;
        if !is_mapped(&metadata) {
            return Ok(None);
        }
        let key = (metadata.dev(), inode);
        if let Some(file) = self.open.get(&key).and_then(Weak::upgrade) {
            return Ok(Some(file));
        }
        let file = Arc::new(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?);
        self.open.retain(|_, file| file.strong_count() > 0);
        self.open.insert(key, Arc::downgrade(&file));
        Ok(is_mapped(&file.metadata()?).then_some(file))
    }

    fn root(&mut self, tid: u32) -> Option<Arc<Root>> {
        static OWN: LazyLock<Option<RootId>> = LazyLock::new(|| identify_root("/proc/self"));
        let key = identify_root(&procfs::folder(tid)).filter(|key| Some(key) != OWN.as_ref())?;
        if !self.roots.contains_key(&key) {
            self.roots.retain(|_, root| Arc::strong_count(root) > 1);
            let folder = File::open(procfs::folder(tid) + "/root/").ok().filter(procfs::has_spare_descriptors)?;
            let path = format!("/proc/self/fd/{}", folder.as_raw_fd()).into();
            self.roots.insert(key.clone(), Arc::new(Root { path, folder }));
        }
        self.roots.get(&key).cloned()
    }
}

/// A file system hands a freed inode number to the next new file, so the number alone proves little.
fn was_written_since(file: &Metadata, time_ns: u64) -> bool {
    let age = file.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok());
    age.is_some_and(|age| age < Duration::from_nanos(sys::now_ns().saturating_sub(time_ns)))
}

fn loaded_parts(tid: u32, inode: u64) -> Option<Vec<u8>> {
    let mut parts = procfs::maps(tid);
    parts.retain(|part| part.inode == inode);
    let end = |part: &MapEntry| part.offset.saturating_add(part.range.end - part.range.start);
    let size = parts.iter().map(end).max().filter(|&size| size <= MAX_LOADED_BYTES)?;
    let mut bytes = vec![0; size as usize];
    // Backwards, so that read-only parts win over the writable ones that share a page with them.
    for part in parts.iter().rev() {
        // The gaps between a library's parts are mapped, and cannot be read.
        let length = (part.range.end - part.range.start) as usize;
        let region = ProcessMemory(tid).region(part.range.start, length).unwrap_or_default();
        bytes[part.offset as usize..][..region.bytes.len()].copy_from_slice(&region.bytes);
    }
    Some(bytes)
}

/// The file in which a JIT lists its code. Anyone may write to /tmp, and an earlier process with this
/// id may have left one, so it must be this process's own and no older than it.
pub fn perf_map(pid: u32, tid: u32) -> Option<File> {
    let status = procfs::Status::of(tid);
    let inner_pid = status
        .as_ref()
        .and_then(|status| status.field("NStgid")?.split_whitespace().last()?.parse().ok())
        .unwrap_or(pid);
    let root = if status.is_some() { procfs::folder(tid) + "/root" } else { String::new() };
    let open = |suffix| {
        let path = format!("{root}/tmp/perf-{inner_pid}.map{suffix}");
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)
    };
    let file = open(HiddenOption::MAP_SUFFIX).or_else(|_| open("")).ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    let owner = fs::metadata(procfs::folder(tid)).or_else(|_| fs::metadata("/proc/self")).ok()?.uid();
    let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
    (metadata.uid() == owner && age <= procfs::age(pid).unwrap_or_default() + Duration::from_secs(1)).then_some(file)
}
