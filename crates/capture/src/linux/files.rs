//! Gets hold of the file that a process really mapped, before it is deleted or replaced.

use super::memory::ProcessMemory;
use super::procfs::{self, MapEntry};
use super::sys;
use crate::{Backing, Content, Mapping, is_jit_dump};
use rustc_hash::FxHashMap;
use scoville_profile::text;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

/// The most that is read from a process to stand in for a file.
const MAX_LOADED_BYTES: u64 = 512 << 20;

#[derive(Default)]
pub struct Files {
    /// Lets events that are still queued share a descriptor.
    open: FxHashMap<(u64, u64), Weak<File>>,
    /// By the device and inode of the folder, and the name of the mount namespace.
    roots: FxHashMap<(u64, u64, PathBuf), Arc<File>>,
}

impl Files {
    pub fn resolve(&mut self, tid: u32, entry: &MapEntry, time_ns: u64) -> Mapping {
        let name = entry.path.strip_suffix(b" (deleted)").unwrap_or(&entry.path);
        let is_memory =
            [&b"//anon"[..], b"/dev/zero", b"/anon_hugepage", b"/SYSV"].iter().any(|prefix| name.starts_with(prefix));
        let backing = match name {
            // A 32-bit process has a vDSO of another kind, in the low addresses.
            b"[vdso]" if entry.range.start > u64::from(u32::MAX) => Backing::Vdso,
            [b'/', ..] if !is_memory => {
                let path = text::to_path(name);
                Backing::File { content: self.content(tid, entry, &path, time_ns), path, root: self.root(tid) }
            }
            _ => Backing::Anonymous,
        };
        Mapping { range: entry.range.clone(), file_offset: entry.offset, backing }
    }

    fn content(&mut self, tid: u32, entry: &MapEntry, path: &Path, time_ns: u64) -> Content {
        let in_root = Path::new(&format!("/proc/{tid}/root")).join(path.strip_prefix("/").unwrap_or(path));
        let candidates = [
            path.to_owned(),
            in_root,
            format!("/proc/{tid}/exe").into(),
            procfs::mapped_file_link(tid, &entry.range).into(),
        ];
        // A JIT's dump is written all the time.
        let time_ns = if is_jit_dump(path) { u64::MAX } else { time_ns };
        let mut failure = "it was deleted or replaced before it could be opened".to_owned();
        // In another root, our file of that name may have the same inode number by chance.
        for candidate in candidates.iter().skip(usize::from(self.root(tid).is_some())) {
            match self.open_if_mapped(candidate, entry.inode, time_ns) {
                Ok(Some(file)) => return Content::Open(file),
                Err(error) if candidate == path && error.kind() != std::io::ErrorKind::NotFound => {
                    failure = error.to_string()
                }
                _ => {}
            }
        }
        loaded_parts(tid, entry).map_or(Content::Missing(failure), Content::Loaded)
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

    fn root(&mut self, tid: u32) -> Option<Arc<File>> {
        let identify = |process: &str| {
            let root = fs::metadata(format!("/proc/{process}/root/")).ok()?;
            Some((root.dev(), root.ino(), fs::read_link(format!("/proc/{process}/ns/mnt")).ok()?))
        };
        let key = identify(&tid.to_string()).filter(|key| Some(key) != identify("self").as_ref())?;
        if !self.roots.contains_key(&key) {
            let root = File::open(format!("/proc/{tid}/root/")).ok().filter(procfs::has_spare_descriptors)?;
            self.roots.insert(key.clone(), Arc::new(root));
        }
        self.roots.get(&key).cloned()
    }
}

/// The code in the text of a process's `maps` file, where `is_wanted` holds for its start.
pub fn mappings_in(maps: &[u8], pid: u32, time_ns: u64, is_wanted: impl Fn(u64) -> bool) -> Vec<Mapping> {
    let lines = maps.split_inclusive(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"));
    let entries = lines.filter_map(procfs::parse_map).filter(|entry| entry.is_executable);
    let mut files = Files::default();
    entries.filter(|entry| is_wanted(entry.range.start)).map(|entry| files.resolve(pid, &entry, time_ns)).collect()
}

/// A file system hands a freed inode number to the next new file, so the number alone proves little.
fn was_written_since(file: &Metadata, time_ns: u64) -> bool {
    let age = file.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok());
    age.is_some_and(|age| age < Duration::from_nanos(sys::now_ns().saturating_sub(time_ns)))
}

fn loaded_parts(tid: u32, wanted: &MapEntry) -> Option<Vec<u8>> {
    let mut parts = procfs::maps(tid);
    parts.retain(|part| part.inode == wanted.inode);
    let end = |part: &MapEntry| part.offset.saturating_add(part.range.end - part.range.start);
    let size = parts.iter().map(end).max().filter(|&size| size <= MAX_LOADED_BYTES)?;
    let mut bytes = vec![0; size as usize];
    // Backwards, so that read-only parts win over the writable ones that share a page with them.
    for part in parts.iter().rev() {
        let region = ProcessMemory(tid).region(part.range.start, (part.range.end - part.range.start) as usize);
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
    let root = if status.is_some() { format!("/proc/{tid}/root") } else { String::new() };
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
        .open(format!("{root}/tmp/perf-{inner_pid}.map"))
        .ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    let owner = fs::metadata(format!("/proc/{tid}")).or_else(|_| fs::metadata("/proc/self")).ok()?.uid();
    let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
    (metadata.uid() == owner && age <= procfs::age(pid).unwrap_or_default() + Duration::from_secs(1)).then_some(file)
}
