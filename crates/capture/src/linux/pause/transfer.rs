//! Mends a read or a write that a stop has cut short.
//!
//! Linux ends a transfer early when its thread must stop, and returns the count so far. A read of `/dev/zero` or of
//! random bytes is simply made again. For a pipe, a terminal or a socket, the thread stays stopped while we move the
//! rest through a descriptor of our own. Its result is raised after each step, so it is true even if we are killed.

use super::ptrace::Context;
use crate::linux::memory::ProcessMemory;
use crate::linux::procfs;
use rustix::fs::{FileType, Mode, OFlags, major, minor};
use rustix::net::sockopt::{Timeout, socket_timeout, socket_type};
use rustix::net::{RecvFlags, SendFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use scoville_events::Memory;
use std::collections::VecDeque;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::os::fd::OwnedFd;

/// Device numbers, from the kernel's `devices.txt`. The minors are `zero`, `full`, `random` and `urandom`.
const MEMORY_MAJOR: u32 = 1;
const ENDLESS_MINORS: [u32; 4] = [5, 7, 8, 9];
const PSEUDO_TERMINAL_MAJORS: RangeInclusive<u32> = 136..=143;
/// The kernel's limits for one call.
const MAX_RW_COUNT: u64 = 0x7fff_f000;
const UIO_MAXIOV: u64 = 1024;
const STEP_BYTES: u64 = 64 << 10;

pub enum Cut {
    /// The call has no effect but on its buffer.
    Repeatable,
    Unfinished(Box<Transfer>),
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    In,
    Out,
}

/// What a call was asked to do.
struct Request {
    direction: Direction,
    pieces: VecDeque<Range<u64>>,
    /// Those of a socket call.
    flags: i32,
}

pub struct Transfer {
    context: Context,
    memory: ProcessMemory,
    /// The thread's file. Using it never blocks.
    file: OwnedFd,
    is_socket: bool,
    direction: Direction,
    /// What is left to move.
    pieces: VecDeque<Range<u64>>,
    done: u64,
}

/// Reads an array of `iovec`.
fn vector(memory: ProcessMemory, address: u64, count: u64) -> Option<VecDeque<Range<u64>>> {
    let piece = |index| {
        let entry = address.checked_add(16 * index)?;
        let start = memory.u64_at(entry).ok()?;
        Some(start..start.checked_add(memory.u64_at(entry.checked_add(8)?).ok()?)?)
    };
    (0..count.min(UIO_MAXIOV)).map(piece).collect()
}

impl Request {
    fn of(memory: ProcessMemory, number: i64, [_, second, third, fourth, ..]: [u64; 6]) -> Option<Self> {
        const MSG_IOV: u64 = std::mem::offset_of!(libc::msghdr, msg_iov) as u64;
        const MSG_IOVLEN: u64 = std::mem::offset_of!(libc::msghdr, msg_iovlen) as u64;
        let whole = || Some(VecDeque::from_iter(Some(second..second.checked_add(third)?)));
        let field = |offset| memory.u64_at(second.checked_add(offset)?).ok();
        let (direction, pieces, flags) = match number {
            libc::SYS_read | libc::SYS_pread64 => (Direction::In, whole()?, 0),
            libc::SYS_readv | libc::SYS_preadv | libc::SYS_preadv2 => {
                (Direction::In, vector(memory, second, third)?, 0)
            }
            libc::SYS_recvfrom => (Direction::In, whole()?, fourth),
            libc::SYS_write => (Direction::Out, whole()?, 0),
            libc::SYS_writev => (Direction::Out, vector(memory, second, third)?, 0),
            libc::SYS_sendto => (Direction::Out, whole()?, fourth),
            libc::SYS_sendmsg => (Direction::Out, vector(memory, field(MSG_IOV)?, field(MSG_IOVLEN)?)?, third),
            _ => return None,
        };
        Some(Self { direction, pieces, flags: flags as i32 })
    }

    fn length(&self) -> u64 {
        self.pieces.iter().fold(0, |sum, piece| (piece.end - piece.start).saturating_add(sum))
    }

    /// Whether a call on a blocking stream would have gone on to its end.
    fn waits_for_all(&self) -> bool {
        match self.direction {
            Direction::In => self.flags == libc::MSG_WAITALL,
            Direction::Out => self.flags & !(libc::MSG_NOSIGNAL | libc::MSG_MORE) == 0,
        }
    }
}

fn is_blocking(tid: u32, fd: i32) -> bool {
    let info = std::fs::read_to_string(procfs::thread_file(tid, &format!("fdinfo/{fd}"))).unwrap_or_default();
    let flags = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
    flags.is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
}

/// `None` for a socket on which a short count is ordinary.
fn borrow_socket(pid: u32, fd: i32, direction: Direction) -> io::Result<Option<OwnedFd>> {
    let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
    let socket = pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, fd, PidfdGetfdFlags::empty())?;
    let timeout = socket_timeout(&socket, if direction == Direction::In { Timeout::Recv } else { Timeout::Send })?;
    Ok((timeout.is_none() && socket_type(&socket)? == SocketType::STREAM).then_some(socket))
}

/// Looks at a thread that we, and no signal of the program's, have stopped. It fails if a cut cannot be mended.
pub fn find_cut(pid: u32, tid: u32, context: Context) -> io::Result<Option<Cut>> {
    let (Some((number, done @ 1..)), Some(arguments)) = (context.call(), context.arguments()) else { return Ok(None) };
    let (memory, done, fd) = (ProcessMemory(tid), done as u64, arguments[0] as i32);
    if number == libc::SYS_getrandom {
        return Ok((done < arguments[1].min(MAX_RW_COUNT)).then_some(Cut::Repeatable));
    }
    let request = Request::of(memory, number, arguments).filter(|request| done < request.length().min(MAX_RW_COUNT));
    let Some(request) = request else { return Ok(None) };
    let link = procfs::thread_file(tid, &format!("fd/{fd}"));
    let stat = rustix::fs::stat(&link)?;
    let (kind, device) = (FileType::from_raw_mode(stat.st_mode), (major(stat.st_rdev), minor(stat.st_rdev)));
    if kind == FileType::CharacterDevice && device.0 == MEMORY_MAJOR && ENDLESS_MINORS.contains(&device.1) {
        return Ok((request.direction == Direction::In).then_some(Cut::Repeatable));
    }
    if !request.waits_for_all() || !is_blocking(tid, fd) {
        return Ok(None);
    }
    let is_terminal = kind == FileType::CharacterDevice && PSEUDO_TERMINAL_MAJORS.contains(&device.0);
    let file = if kind == FileType::Socket {
        borrow_socket(pid, fd, request.direction)?
    } else if kind == FileType::Fifo || is_terminal {
        // Opened anew, it has flags of its own.
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        match rustix::fs::open(&link, flags, Mode::empty()) {
            // Nobody reads it any more, which is why the call ended.
            Err(rustix::io::Errno::NXIO) => None,
            opened => Some(opened?),
        }
    } else {
        None
    };
    Ok(file.map(|file| {
        let Request { direction, pieces, .. } = request;
        let is_socket = kind == FileType::Socket;
        let mut transfer = Transfer { context, memory, file, is_socket, direction, pieces, done: 0 };
        transfer.pass_over(done);
        Cut::Unfinished(transfer.into())
    }))
}

impl Transfer {
    fn pass_over(&mut self, mut count: u64) {
        self.done += count;
        while let Some(piece) = self.pieces.front_mut() {
            let taken = count.min(piece.end - piece.start);
            (piece.start, count) = (piece.start + taken, count - taken);
            if !piece.is_empty() {
                break;
            }
            self.pieces.pop_front();
        }
    }

    /// Moves some more, and returns how much. 0 means that the call is over, and `WouldBlock` that it would wait.
    pub fn step(&mut self) -> io::Result<usize> {
        let Some(piece) = self.pieces.front().filter(|_| self.done < MAX_RW_COUNT) else { return Ok(0) };
        let mut bytes = vec![0; (piece.end - piece.start).min(STEP_BYTES) as usize];
        let count = if self.direction == Direction::In {
            let (count, _) = rustix::net::recv(&self.file, &mut bytes[..], RecvFlags::DONTWAIT)?;
            self.memory.write(piece.start, &bytes[..count])?
        } else {
            self.memory.read(piece.start, &mut bytes).map_err(io::Error::other)?;
            match self.is_socket {
                true => rustix::net::send(&self.file, &bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?,
                false => rustix::io::write(&self.file, &bytes)?,
            }
        };
        self.pass_over(count as u64);
        self.context.set_result(self.done as i64);
        Ok(count)
    }
}
