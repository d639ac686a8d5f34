//! Reading /proc. Paths go through a thread's id, which works after the main thread has exited.

use rustc_hash::FxHashSet;
use rustix::process::{Resource, getrlimit};
use scoville_events::Mapping;
use std::ffi::OsString;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Fields of a `stat` file, counted as proc(5) counts them.
const STAT_PPID: usize = 4;
const STAT_FLAGS: usize = 9;
const STAT_UTIME: usize = 14;
const STAT_STIME: usize = 15;
const STAT_CUTIME: usize = 16;
const STAT_CSTIME: usize = 17;
const STAT_STARTTIME: usize = 22;
const STAT_ENDCODE: usize = 27;
const STAT_STARTSTACK: usize = 28;
const STAT_PROCESSOR: usize = 39;
const STAT_POLICY: usize = 41;

/// Whether an id of ours means another process in /proc, or nothing at all.
pub fn is_foreign() -> bool {
    static IS_FOREIGN: LazyLock<bool> = LazyLock::new(|| {
        // It lists our id in each namespace from that of /proc down to our own.
        Status::own().is_none_or(|status| status.field("NSpid").is_some_and(|ids| ids.split_whitespace().count() > 1))
    });
    *IS_FOREIGN
}

/// The folder of a process or a thread. In a foreign /proc it is one that does not exist.
pub fn folder(id: u32) -> String {
    if is_foreign() { "/proc/unknown".to_owned() } else { format!("/proc/{id}") }
}

/// How far this time namespace's monotonic clock is ahead of the kernel's own.
pub fn monotonic_offset_ns() -> i64 {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let words = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default().split_whitespace();
    words.zip([1_000_000_000, 1]).map(|(word, unit)| word.parse::<i64>().unwrap_or(0).saturating_mul(unit)).sum()
}

fn numbered_entries(dir: &str) -> Vec<u32> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("{}/task", folder(pid)))
}

pub fn live_thread(pid: u32) -> Option<u32> {
    threads(pid).into_iter().find(|&tid| is_alive(tid))
}

/// Every other process below these, parents first, except this one and its helpers.
pub fn descendants(roots: &[u32], helpers: &[u32]) -> Vec<u32> {
    descendants_again(roots, helpers, &mut FxHashSet::default())
}

/// For a search that is repeated. `strangers` are the processes that were no descendants before, and so never will be.
pub fn descendants_again(roots: &[u32], helpers: &[u32], strangers: &mut FxHashSet<u32>) -> Vec<u32> {
    let (known, unknown): (Vec<u32>, Vec<u32>) =
        numbered_entries("/proc").into_iter().partition(|pid| strangers.contains(pid));
    let parents: Vec<(u32, u32)> = unknown.into_iter().filter_map(|pid| Some((pid, parent_of(pid)?))).collect();
    let mut found = roots.to_vec();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let is_child = |&&(pid, ppid): &&(u32, u32)| {
            ppid == parent && pid != std::process::id() && !roots.contains(&pid) && !helpers.contains(&pid)
        };
        found.extend(parents.iter().filter(is_child).map(|&(pid, _)| pid));
        next += 1;
    }
    // A process whose parent ended during the search may be ours, and is looked at again.
    *strangers = known.into_iter().collect();
    for &(pid, parent) in &parents {
        if (parent == 0 || strangers.contains(&parent)) && !found.contains(&pid) {
            strangers.insert(pid);
        }
    }
    found.split_off(roots.len())
}

pub fn thread_file(tid: u32, name: &str) -> String {
    format!("{}/task/{tid}/{name}", folder(tid))
}

/// The fields of a `stat` file from the third on. The name before them may hold any character.
fn stat_fields(stat: &[u8]) -> impl Iterator<Item = &[u8]> {
    let after_name = stat.iter().rposition(|&byte| byte == b')').map_or(stat.len(), |end| end + 1);
    stat[after_name..].split(|&byte| byte == b' ').skip(1)
}

fn field_in(stat: &[u8], number: usize) -> Option<u64> {
    std::str::from_utf8(stat_fields(stat).nth(number - 3)?).ok()?.parse().ok()
}

fn stat_field(tid: u32, number: usize) -> Option<u64> {
    field_in(&fs::read(thread_file(tid, "stat")).ok()?, number)
}

/// Where the main thread's stack began: arguments and environment lie above it.
pub fn main_stack_top(tid: u32) -> Option<u64> {
    stat_field(tid, STAT_STARTSTACK).filter(|&top| top != 0)
}

/// Where the code of the process's program ends.
pub fn code_end(tid: u32) -> Option<u64> {
    stat_field(tid, STAT_ENDCODE)
}

pub fn parent_of(pid: u32) -> Option<u32> {
    stat_field(pid, STAT_PPID).map(|parent| parent as u32)
}

/// Whether a process has run no program since it was forked.
pub fn is_forked(pid: u32) -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    stat_field(pid, STAT_FLAGS).is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

/// How long ago a process started.
pub fn age(pid: u32) -> Option<std::time::Duration> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    std::time::Duration::try_from_secs_f64(uptime - stat_field(pid, STAT_STARTTIME)? as f64 / TICKS_PER_SECOND).ok()
}

pub fn name(tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(thread_file(tid, "comm")).ok()?;
    name.pop();
    Some(name)
}

pub fn command_line(pid: u32) -> std::io::Result<Vec<u8>> {
    fs::read(folder(pid) + "/cmdline")
}

/// A process's command line and working directory.
pub fn describe(pid: u32) -> (Vec<OsString>, PathBuf) {
    let line = command_line(pid).unwrap_or_default();
    let words = line.split(|&byte| byte == 0).filter(|word| !word.is_empty());
    let command = words.map(|word| scoville_profile::text::to_path(word).into()).collect();
    (command, fs::read_link(folder(pid) + "/cwd").unwrap_or_default())
}

/// How much of each range is in memory or in swap.
pub fn touched_bytes(pid: u32, ranges: &[std::ops::Range<u64>]) -> Option<Vec<u64>> {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let (pagemap, page) = (fs::File::open(thread_file(pid, "pagemap")).ok()?, rustix::param::page_size() as u64);
    let mut entries = vec![[0; 8]; 4096];
    let mut touched_in = |range: &std::ops::Range<u64>| {
        let (mut pages, end) = (0, range.end / page);
        for first in (range.start / page..end).step_by(entries.len()) {
            let count = entries.len().min((end - first) as usize);
            std::os::unix::fs::FileExt::read_exact_at(&pagemap, entries[..count].as_flattened_mut(), first * 8).ok()?;
            pages +=
                entries[..count].iter().filter(|&&entry| u64::from_ne_bytes(entry) & PRESENT_OR_SWAPPED != 0).count();
        }
        Some(pages as u64 * page)
    };
    ranges.iter().map(&mut touched_in).collect()
}

/// A thread's `status` file, or another whose lines are names and values.
pub struct Status(String);

impl Status {
    pub fn of(tid: u32) -> Option<Self> {
        Self::of_file(tid, "status")
    }

    pub fn of_file(tid: u32, name: &str) -> Option<Self> {
        Self::at(&thread_file(tid, name))
    }

    pub fn bytes(&self, name: &str) -> Option<u64> {
        self.field(name)?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
    }

    pub fn own() -> Option<Self> {
        Self::at("/proc/self/status")
    }

    fn at(path: &str) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    fn own_id(&self, tid: u32) -> Option<u32> {
        let innermost = self.field("NSpid").and_then(|ids| ids.split_whitespace().next_back());
        innermost.map_or(Some(tid), |innermost| innermost.parse().ok())
    }

    pub fn has_exited(&self) -> bool {
        self.field("State").is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    /// Whether the signal would do nothing to the process.
    pub fn ignores(&self, signal: i32) -> bool {
        let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
        self.has_signal("SigIgn", signal) || (by_default && !self.has_signal("SigCgt", signal))
    }

    /// Whether a set such as `SigBlk` holds the signal.
    pub fn has_signal(&self, set: &str, signal: i32) -> bool {
        let bits = self.field(set).and_then(|bits| u64::from_str_radix(bits, 16).ok());
        bits.is_some_and(|bits| (1..=64).contains(&signal) && bits >> (signal - 1) & 1 == 1)
    }
}

/// A thread's CPU time.
pub fn cpu_ns(tid: u32) -> Option<u64> {
    CachedFile::new(tid, "schedstat").cpu_ns()
}

/// Some kernels, such as gVisor, have no `schedstat`, and count a thread's time only in hundredths of a second.
fn coarse_cpu_ns(tid: u32) -> Option<u64> {
    user_and_kernel_ns(tid).map(|(user_ns, kernel_ns)| user_ns + kernel_ns)
}

/// Each is a multiple of 10 ms.
pub fn user_and_kernel_ns(tid: u32) -> Option<(u64, u64)> {
    let stat = fs::read(thread_file(tid, "stat")).ok()?;
    Some((field_in(&stat, STAT_UTIME)? * 10_000_000, field_in(&stat, STAT_STIME)? * 10_000_000))
}

/// A process's parent, and the CPU time of the children that it has waited for.
pub fn parent_and_childrens_ns(pid: u32) -> Option<(u32, u64)> {
    let stat = fs::read(thread_file(pid, "stat")).ok()?;
    let hundredths = field_in(&stat, STAT_CUTIME)? + field_in(&stat, STAT_CSTIME)?;
    Some((field_in(&stat, STAT_PPID)? as u32, hundredths * 10_000_000))
}

/// The id that a thread has in its own namespace.
pub fn own_id_of(tid: u32) -> Option<u32> {
    Status::of(tid)?.own_id(tid)
}

/// The thread of a process that has this id in the process's own namespace.
pub fn thread_known_to_itself_as(pid: u32, id: u32) -> Option<u32> {
    let is_it = |&tid: &u32| {
        let Some(status) = Status::of(tid) else { return false };
        status.own_id(tid) == Some(id) && status.field("Tgid").and_then(|group| group.parse().ok()) == Some(pid)
    };
    Some(id).filter(is_it).or_else(|| threads(pid).into_iter().find(is_it))
}

pub fn process_of(tid: u32) -> Option<u32> {
    Status::of(tid)?.field("Tgid")?.parse().ok()
}

pub fn is_alive(tid: u32) -> bool {
    Status::of(tid).is_some_and(|status| !status.has_exited())
}

/// A small file of one thread that is read often. It stays open while descriptors are to be had.
pub struct CachedFile {
    tid: u32,
    path: String,
    file: Option<File>,
}

impl CachedFile {
    pub fn new(tid: u32, name: &str) -> Self {
        Self { tid, path: thread_file(tid, name), file: None }
    }

    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok);
        let read = file.and_then(|file| Ok((file.read_at(buffer, 0)?, file)));
        let (length, file) = read.inspect_err(|error| log::trace!("cannot read {}: {error}", self.path)).ok()?;
        self.file = has_spare_descriptors(&file).then_some(file);
        Some(&buffer[..length])
    }

    /// For `stat`: whether the thread is running or waiting for a CPU.
    pub fn is_runnable(&mut self) -> bool {
        self.read(&mut [0; 128]).is_some_and(|stat| stat_fields(stat).next() == Some(b"R"))
    }

    /// For `stat`: the CPU that the thread is on or waits for, and its policy for scheduling.
    pub fn cpu_and_policy(&mut self) -> Option<(usize, i32)> {
        let mut buffer = [0; 1024];
        let stat = self.read(&mut buffer)?;
        Some((field_in(stat, STAT_PROCESSOR)? as usize, field_in(stat, STAT_POLICY)? as i32))
    }

    /// For `schedstat`: as [`CachedFile::cpu_ns`], with how often the thread has been given a CPU, if that is known.
    pub fn cpu_ns_and_turns(&mut self) -> Option<(u64, Option<u64>)> {
        match self.numbers() {
            Some([cpu_ns, _, turns]) if turns > 0 => Some((cpu_ns, Some(turns))),
            _ => Some((coarse_cpu_ns(self.tid)?, None)),
        }
    }

    /// For `schedstat`: the thread's CPU time, which is exact while it is off the CPU.
    pub fn cpu_ns(&mut self) -> Option<u64> {
        self.numbers().map(|[cpu_ns, ..]| cpu_ns).filter(|&cpu_ns| cpu_ns > 0).or_else(|| coarse_cpu_ns(self.tid))
    }

    /// For `schedstat`: how long it has waited for a CPU, less any wait that is still going on.
    pub fn queued_ns(&mut self) -> Option<u64> {
        self.numbers().map(|[_, queued_ns, _]| queued_ns)
    }

    fn numbers(&mut self) -> Option<[u64; 3]> {
        let mut buffer = [0; 96];
        let mut words = std::str::from_utf8(self.read(&mut buffer)?).ok()?.split_whitespace();
        let mut next = || words.next()?.parse().ok();
        Some([next()?, next()?, next()?])
    }
}

/// Whether `newest` may be kept: enough descriptors must remain to open binaries and /proc files.
pub fn has_spare_descriptors(newest: &impl std::os::fd::AsRawFd) -> bool {
    const RESERVED: u64 = 24;
    static LIMIT: std::sync::OnceLock<u64> = std::sync::OnceLock::new();
    newest.as_raw_fd() as u64 + RESERVED
        < *LIMIT.get_or_init(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapEntry {
    pub range: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    pub is_executable: bool,
    pub is_private_data: bool,
    pub path: Vec<u8>,
}

impl MapEntry {
    pub fn mapping(&self) -> Mapping {
        crate::mapping::named(self.range.clone(), self.offset, self.inode, &self.path)
    }
}

pub fn maps(tid: u32) -> Vec<MapEntry> {
    let text = fs::read(thread_file(tid, "maps"));
    let text = text.inspect_err(|error| log::debug!("cannot read the mappings of thread {tid}: {error}"));
    parse_maps(&text.unwrap_or_default()).collect()
}

pub fn code_maps(tid: u32) -> Vec<MapEntry> {
    maps(tid).into_iter().filter(|entry| entry.is_executable).collect()
}

/// A last line that is cut short is left out.
pub fn parse_maps(text: &[u8]) -> impl Iterator<Item = MapEntry> {
    text.split_inclusive(|&byte| byte == b'\n')
        .filter_map(|line| parse_map(line.strip_suffix(b"\n")?))
        // The kernel only emulates this page. It would pass for a JIT's code.
        .filter(|entry| entry.path != b"[vsyscall]")
}

fn parse_map(line: &[u8]) -> Option<MapEntry> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || std::str::from_utf8(fields.next()?).ok();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let (access, offset, _device, inode) = (text()?, hex(text()?)?, text()?, text()?.parse().ok()?);
    let mut escaped = fields.next().unwrap_or_default().trim_ascii_start();
    let mut path = Vec::new();
    while let Some((&byte, rest)) = escaped.split_first() {
        // The kernel escapes only the newline.
        let (byte, rest) = escaped.strip_prefix(b"\\012").map_or((byte, rest), |rest| (b'\n', rest));
        path.push(byte);
        escaped = rest;
    }
    let (is_executable, is_private_data) = (access.contains('x'), access == "rw-p");
    Some(MapEntry { range: hex(start)?..hex(end)?, offset, inode, is_executable, is_private_data, path })
}

pub fn mapped_file_link(tid: u32, range: &Range<u64>) -> String {
    format!("{}/map_files/{:x}-{:x}", folder(tid), range.start, range.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_spaces_and_newlines() {
        let entry = parse_map(b"1000-2000 r-xp 00003000 fe:00 77      /a b/c\\012d (deleted)").unwrap();
        assert_eq!((entry.range, entry.offset, entry.inode), (0x1000..0x2000, 0x3000, 77));
        assert_eq!(entry.path, b"/a b/c\nd (deleted)");
    }

    #[test]
    fn a_thread_name_cannot_pose_as_a_state() {
        assert_eq!(stat_fields(b"7 (x) R (y) S 1 2").next(), Some(&b"S"[..]));
    }
}
