//! Offers the library and its channel to a program, as files that exist only in memory.

use crate::holder::Holder;
use crate::reader::Reader;
use crate::shared::file::Stat;
use crate::shared::layout::*;
use crate::shared::status::Status;
use crate::shared::{limit, loadable};
use crate::{Messages, ReadyThread};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Resource, getrlimit};
use scoville_events::AGENT_PATH;
use scoville_events::{HiddenOption, InterpreterId};
use scoville_vm::Walker;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
static HEAP_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent-heap.so"));

pub struct Agent {
    library: Arc<File>,
    library_path: String,
    channel_path: String,
    channel: &'static Channel,
    holder: Holder,
    reader: Reader,
}

/// A program is started without the library until this is dropped.
pub struct LeftOut(&'static AtomicU64);

impl Drop for LeftOut {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

fn memory_file(name: &str) -> io::Result<File> {
    /// A path into /proc may outlive us. Should the process id be used again, this number is rarely open.
    const UNUSUAL_FD: i32 = 200;
    let fd = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    Ok(fcntl_dupfd_cloexec(&fd, UNUSUAL_FD).unwrap_or(fd).into())
}

/// A file that shrank would fault whoever has it mapped.
fn seal_size(file: &File) -> io::Result<()> {
    Ok(fcntl_add_seals(file, SealFlags::SHRINK)?)
}

/// The channel, and the words of its chunks.
fn map_channel(file: &File) -> io::Result<(&'static Channel, &'static [[AtomicU64; CHUNK_BYTES / 8]; CHUNKS])> {
    let length = DATA_OFFSET + CHUNKS * CHUNK_BYTES;
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < length as u64) {
        return Err(io::Error::other(format!("`ulimit -f` allows less than the {} MiB of its buffer", length >> 20)));
    }
    file.set_len(length as u64)?;
    seal_size(file)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: The mapping is new, large enough and never unmapped. Both parts are all atomics, so any bytes are
    // valid for them, and other processes may change them at any time.
    unsafe {
        let start = mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, file, 0)?;
        Ok((&*start.cast(), &*start.byte_add(DATA_OFFSET).cast()))
    }
}

fn own_loader() -> Option<[u64; 2]> {
    let (path, size) = (c"/proc/self/exe", Stat::of(c"/proc/self/exe")?.size);
    crate::shared::file::File::open(path, false)?.with_bytes(size, loadable::loader_of)?.ok()
}

impl Agent {
    /// `mode` has the bits of [`mode`].
    pub fn new(mode: u32, period_ns: u64) -> io::Result<Self> {
        let bytes = if mode & mode::HEAP != 0 { HEAP_LIBRARY } else { LIBRARY };
        let mark = bytes.windows(PATH_MARK.len()).position(|bytes| bytes == PATH_MARK);
        let (Some(mark), Some(loader)) = (mark, own_loader()) else {
            return Err(io::Error::other("this scoville was not built for glibc, or /proc is not mounted"));
        };
        let status = Status::own().ok_or_else(|| io::Error::other("/proc/self/status cannot be read"))?;
        let mut library = memory_file(AGENT_PATH.trim_start_matches("/memfd:"))?;
        let channel_file = memory_file("scoville-channel")?;
        let (channel, data) = map_channel(&channel_file)?;
        let (settings, metadata) = (&channel.settings, library.metadata()?);
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        settings.mode.store(mode, Relaxed);
        settings.period_ns.store(period_ns, Relaxed);
        channel.leases.store(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64, Relaxed);
        settings.credentials.store(status.credentials, Relaxed);
        settings.sandbox.store(status.sandbox, Relaxed);
        let identities = loader.into_iter().chain([metadata.dev(), metadata.ino()]);
        for (word, value) in settings.loader.iter().chain(&settings.library).zip(identities) {
            word.store(value, Relaxed);
        }

        let holder = Holder::start(channel, &channel_file, &library)?;
        let [channel_path, library_path] =
            [&channel_file, &library].map(|file| format!("/proc/{}/fd/{}", holder.pid, file.as_raw_fd()));
        let mut paths = format!("{channel_path}\0{library_path}").into_bytes();
        paths.resize(PATH_MARK.len(), 0);
        library.write_all(&[&bytes[..mark], &paths, &bytes[mark + paths.len()..]].concat())?;
        seal_size(&library)?;
        if !std::fs::metadata(&library_path)
            .is_ok_and(|found| (found.dev(), found.ino()) == (metadata.dev(), metadata.ino()))
        {
            return Err(io::Error::other("/proc belongs to another PID namespace, or hides scoville's own processes"));
        }
        Ok(Self { library: Arc::new(library), library_path, channel_path, channel, holder, reader: Reader::new(data) })
    }

    /// The settings may change until the program starts.
    pub fn set_mode(&self, mode: u32) {
        self.channel.settings.mode.store(mode, Relaxed);
    }

    pub fn set_hidden_option(&self, option: &HiddenOption) {
        let HiddenOption { program, symbol, variable, text, unless, discarded } = *option;
        let fields = [program, symbol, variable, text, unless, discarded, HiddenOption::MAP_SUFFIX].join("\0");
        debug_assert!(fields.len() < OPTION_BYTES);
        for (place, byte) in self.channel.settings.hidden_option.iter().zip(fields.bytes()) {
            place.store(byte, Relaxed);
        }
    }

    pub fn holder_pid(&self) -> u32 {
        self.holder.pid
    }

    /// Those of the library and of the channel, for a program that loads the library itself.
    pub fn paths(&self) -> [String; 2] {
        [self.library_path.clone(), self.channel_path.clone()]
    }

    /// The variable by which a program that marks spans finds the library.
    pub fn spans_variable(&self) -> (OsString, OsString) {
        ("SCOVILLE_SPANS_V1".into(), OsString::from(&self.library_path))
    }

    /// The variables that load the library into a program, if that program will take it.
    pub fn preload_variables(
        &self,
        program: &Path,
        argument: Option<&OsString>,
    ) -> Result<Vec<(OsString, OsString)>, Refusal> {
        let program = CString::new(program.as_os_str().as_bytes()).map_err(|_| Refusal::Missing)?;
        let argument = argument.and_then(|word| CString::new(word.as_bytes()).ok());
        loadable::check(&program, argument.as_deref(), self.channel)?;
        if limit::has_little_memory() {
            return Err(Refusal::Limited);
        }
        let mut list = OsString::from(&self.library_path);
        let Some(others) = std::env::var_os("LD_PRELOAD") else {
            let padding = PADDING.to_string_lossy().trim_end_matches('=').into();
            return Ok(vec![("LD_PRELOAD".into(), list), (padding, OsString::new())]);
        };
        if loadable::names_a_sanitizer(others.as_bytes()) {
            return Err(Refusal::Sanitizer);
        }
        list.extend([":".into(), others]);
        Ok(vec![("LD_PRELOAD".into(), list)])
    }

    /// The file that processes know as [`AGENT_PATH`].
    pub fn library(&self) -> Arc<File> {
        self.library.clone()
    }

    /// Appends what is new, in no order. Returns a time up to which every event has been given.
    pub fn read(&mut self, now_ns: fn() -> u64, out: &mut Messages) -> u64 {
        self.reader.read(self.channel, now_ns, out)
    }

    pub fn lost_marks(&self) -> u64 {
        self.channel.lost_marks.load(Relaxed)
    }

    /// Whether threads take fewer samples, since their records are not read fast enough.
    pub fn is_strained(&self) -> bool {
        self.channel.strain() > 0
    }

    /// Has the program in this file started without the library from now on. `None` if there is no room for it.
    pub fn stay_out_of(&self, path: &Path, inode: u64) -> Option<LeftOut> {
        let stat = Stat::of(&CString::new(path.as_os_str().as_bytes()).ok()?).filter(|it| it.identity[1] == inode)?;
        let place = self.channel.brief_programs.iter().find(|digest| digest.load(Relaxed) == 0)?;
        place.store(stat.digest(), Relaxed);
        Some(LeftOut(place))
    }

    /// How many samples were dropped since the last call.
    pub fn take_lost_samples(&self) -> u64 {
        self.channel.lost_samples.swap(0, Relaxed)
    }

    /// A thread that has said that it may be sent the signal. It may have run another program since.
    pub fn thread(&self, pid: u32, tid: u32) -> Option<ReadyThread> {
        ReadyThread::of(&self.channel.threads[tid as usize % THREADS], pid, tid)
    }

    /// Puts a walker where the threads that are told its id will find it.
    pub fn offer(&self, InterpreterId(id): InterpreterId, walker: &Walker) {
        let entry = &self.channel.walkers[id as usize % WALKERS];
        entry.id.store(0, SeqCst);
        // SAFETY: The library checks that a walker fits. The words are copied as bytes, and never read here.
        unsafe { std::ptr::copy_nonoverlapping(walker, entry.words.as_ptr().cast_mut().cast(), 1) };
        entry.id.store(u64::from(id) + 1, SeqCst);
    }

    /// Has a process walk these interpreters at each allocation whose stack it sends.
    pub fn walk_at_allocations(&self, pid: u32, interpreters: &[InterpreterId]) {
        let used = self.channel.processes.iter().take(self.channel.processes_reached.load(SeqCst) as usize);
        for process in used.filter(|process| process.pid.load(SeqCst) == u64::from(pid)) {
            for (word, id) in process.interpreters.iter().zip(interpreters) {
                word.store(id.0.wrapping_add(1), SeqCst);
            }
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.channel.is_closed.store(1, SeqCst);
    }
}
