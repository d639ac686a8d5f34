//! Offers the library and its channel to a program, as files that exist only in memory.

use crate::holder::Holder;
use crate::layout::{Channel, PATH_MARK};
use crate::reader::Reader;
use crate::{LIBRARY_PATH, Messages};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Resource, getrlimit};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

pub struct Agent {
    library: Arc<File>,
    library_path: String,
    channel: &'static Channel,
    _channel_file: File,
    holder: Option<Holder>,
    reader: Reader,
    wants_heap: bool,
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

fn map_channel(file: &File) -> io::Result<&'static Channel> {
    let length = size_of::<Channel>();
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < length as u64) {
        return Err(io::Error::other(format!("`ulimit -f` allows less than the {} MiB of its buffer", length >> 20)));
    }
    file.set_len(length as u64)?;
    seal_size(file)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: The mapping is new, large enough and never unmapped. A channel is all atomics, so any bytes are
    // valid for it, and other processes may change them at any time.
    unsafe { Ok(&*mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, file, 0)?.cast()) }
}

impl Agent {
    pub fn new(wants_heap: bool) -> io::Result<Self> {
        let mark = LIBRARY.windows(PATH_MARK.len()).position(|bytes| bytes == PATH_MARK);
        let mark = mark.ok_or_else(|| io::Error::other("this scoville was not built for glibc"))?;
        let mut library = memory_file(LIBRARY_PATH.trim_start_matches("/memfd:"))?;
        let channel_file = memory_file("scoville-channel")?;
        let channel = map_channel(&channel_file)?;
        channel.wants_heap.store(wants_heap.into(), Relaxed);

        // Nothing outlives the first process of a container.
        let holder = (wants_heap && std::process::id() != 1)
            .then(|| Holder::start(channel, &channel_file, &library))
            .transpose()?;
        let holder_pid = holder.as_ref().map_or(std::process::id(), |holder| holder.pid);
        let path_of = |file: &File| format!("/proc/{holder_pid}/fd/{}", file.as_raw_fd());

        let mut path = path_of(&channel_file).into_bytes();
        path.resize(PATH_MARK.len(), 0);
        library.write_all(&[&LIBRARY[..mark], &path, &LIBRARY[mark + path.len()..]].concat())?;
        seal_size(&library)?;
        Ok(Self {
            library_path: path_of(&library),
            library: Arc::new(library),
            channel,
            _channel_file: channel_file,
            holder,
            reader: Reader::default(),
            wants_heap,
        })
    }

    /// What to add to the program's environment.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables = vec![("SCOVILLE_SPANS_V1".into(), OsString::from(&self.library_path))];
        if self.wants_heap {
            let mut list = OsString::from(&self.library_path);
            list.extend(std::env::var_os("LD_PRELOAD").into_iter().flat_map(|others| [":".into(), others]));
            variables.push(("LD_PRELOAD".into(), list));
        }
        variables
    }

    /// The file that processes know as [`LIBRARY_PATH`].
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
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.channel.is_closed.store(1, Relaxed);
        let reached = self.channel.processes_reached.load(Relaxed) as usize;
        if self.channel.processes.iter().take(reached).all(|process| process.pid.load(Relaxed) == 0)
            && let Some(holder) = &mut self.holder
        {
            holder.dismiss();
        }
    }
}
