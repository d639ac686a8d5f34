//! The program and its maps in the kernel. They go when their descriptors are closed.

use super::btf::TaskOffsets;
use super::program::{self, Maps, copy};
use crate::linux::kernel;
use crate::linux::sys::check;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use scoville_vm::route::Route;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
/// Forked processes share a route. The table's memory is taken at once, since before Linux 6.1 it must be.
const MOST_PROGRAMS: u64 = 2048;

/// Commands of the `bpf` call, and kinds of map, from `linux/bpf.h`.
const MAP_CREATE: i32 = 0;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROG_LOAD: i32 = 5;
const HASH: u64 = 1;
const ARRAY: u64 = 2;
const PERF_EVENT_ARRAY: u64 = 4;

pub struct Loaded {
    program: OwnedFd,
    maps: Maps,
}

fn pair(low: u64, high: u64) -> u64 {
    low | high << 32
}

/// # Safety
/// Each address in `attr` must be valid for what the command does with it.
unsafe fn bpf(command: i32, attr: &[u64]) -> io::Result<RawFd> {
    // SAFETY: The kernel reads `attr` at its true size, and the caller vouches for the rest.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, attr.as_ptr(), size_of_val(attr)) } as RawFd)
}

fn create_map(kind: u64, key_size: u64, value_size: u64, entries: u64) -> io::Result<OwnedFd> {
    let attr = [pair(kind, key_size), pair(value_size, entries)];
    // SAFETY: `attr` holds no address. The new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(MAP_CREATE, &attr)?)) }
}

/// `log` gets the verifier's last words, unless it is empty.
fn load_program(instructions: &[u64], log: &mut [u8]) -> io::Result<OwnedFd> {
    const PERF_EVENT: u64 = 7;
    // The kernel offers the helpers that read memory only under a licence that suits the GPL, as MIT does.
    let licence = c"Dual MIT/GPL";
    let attr = [
        pair(PERF_EVENT, instructions.len() as u64),
        instructions.as_ptr() as u64,
        licence.as_ptr() as u64,
        pair((!log.is_empty()).into(), log.len() as u64),
        if log.is_empty() { 0 } else { log.as_mut_ptr() as u64 },
        0,
        u64::from_le_bytes(*b"scoville"),
        0,
    ];
    // SAFETY: The instructions, the licence and the log are as long as `attr` says. The new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(PROG_LOAD, &attr)?)) }
}

fn explain(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::EPERM) if crate::linux::permission::has_bpf_capabilities() => {
            "a security policy or `ulimit -l` forbids it".to_owned()
        }
        Some(libc::EPERM) => "it needs root, or CAP_BPF and CAP_PERFMON".to_owned(),
        Some(libc::ENOSYS) => "this kernel has no BPF".to_owned(),
        _ => format!("the kernel refused the program: {error}"),
    }
}

/// In these kernels, reading a process's memory from the sampling interrupt takes a lock that the interrupted thread may
/// hold. Commit d319f344561d mended that.
fn can_freeze(version: kernel::Version) -> bool {
    [(5, 19, 0)..(6, 1, 36), (6, 2, 0)..(6, 3, 10)].iter().any(|versions| versions.contains(&version))
}

impl Loaded {
    /// For the CPUs whose numbers are below `cpus`. An error is the cause, as part of a sentence.
    pub fn new(cpus: u32) -> Result<Self, String> {
        let version @ (major, minor, patch) = kernel::version();
        if can_freeze(version) {
            return Err(format!("it could freeze Linux {major}.{minor}.{patch}; 6.1.36 and 6.3.10 have the fix"));
        }
        // Before Linux 5.11, maps count as locked memory. A program that scoville starts must get the limit as it was.
        let limit = getrlimit(Resource::Memlock);
        let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None })
            .or_else(|_| setrlimit(Resource::Memlock, Rlimit { current: limit.maximum, ..limit }));
        let loaded = Self::load(cpus);
        let _ = setrlimit(Resource::Memlock, limit);
        loaded
    }

    fn load(cpus: u32) -> Result<Self, String> {
        let create = |kind, key_size, value_size, entries| {
            create_map(kind, key_size, value_size, entries).map_err(|error| explain(&error))
        };
        let maps = Maps {
            routes: create(HASH, 8, program::ROUTE_SIZE as u64, MOST_PROGRAMS)?,
            copies: create(ARRAY, 4, copy::LARGEST as u64, cpus.into())?,
            outputs: create(PERF_EVENT_ARRAY, 4, 4, cpus.into())?,
        };
        let btf = std::fs::read(BTF_PATH).map_err(|error| format!("{BTF_PATH} cannot be read: {error}"))?;
        let task =
            TaskOffsets::in_btf(&btf).ok_or_else(|| format!("{BTF_PATH} does not describe a task as expected"))?;
        let instructions = program::assemble(&maps, task);
        match load_program(&instructions, &mut []) {
            Ok(program) => {
                log::info!("a BPF program of {} instructions is loaded", instructions.len());
                Ok(Self { program, maps })
            }
            Err(error) => {
                if log::log_enabled!(log::Level::Info) {
                    let mut words = [0; 1024];
                    let _ = load_program(&instructions, &mut words);
                    log::info!("the verifier says: {}", String::from_utf8_lossy(&words).trim_end_matches('\0'));
                }
                Err(explain(&error))
            }
        }
    }

    pub fn program(&self) -> RawFd {
        self.program.as_raw_fd()
    }

    /// With no route, the processes with that key are left alone.
    pub fn set_route(&self, key: u64, route: Option<&Route>) -> io::Result<()> {
        let (key, value) = (key.to_le_bytes(), route.map(program::encode));
        // SAFETY: The map was made for keys and values of these sizes.
        unsafe { set(&self.maps.routes, &key, value.as_deref()) }
    }

    /// The event that takes one CPU's copies.
    pub fn set_output(&self, cpu: u32, event: Option<&OwnedFd>) -> io::Result<()> {
        let value = event.map(|event| event.as_raw_fd().to_le_bytes());
        // SAFETY: The map was made for keys and values of these sizes.
        unsafe { set(&self.maps.outputs, &cpu.to_le_bytes(), value.as_ref().map(|bytes| &bytes[..])) }
    }
}

/// # Safety
/// The key and the value must be of the map's sizes.
unsafe fn set(map: &OwnedFd, key: &[u8], value: Option<&[u8]>) -> io::Result<()> {
    let attr = [map.as_raw_fd() as u64, key.as_ptr() as u64, value.map_or(0, |value| value.as_ptr() as u64), 0];
    // SAFETY: The kernel only reads the key and the value, and the caller vouches for their sizes.
    unsafe { bpf(if value.is_some() { MAP_UPDATE_ELEM } else { MAP_DELETE_ELEM }, &attr) }.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_that_could_freeze_are_refused() {
        assert!([(5, 19, 0), (6, 0, 19), (6, 1, 35), (6, 2, 16), (6, 3, 9)].into_iter().all(can_freeze));
        assert!(
            ![(5, 10, 223), (5, 15, 0), (5, 18, 19), (6, 1, 36), (6, 3, 10), (6, 4, 0)].into_iter().any(can_freeze)
        );
    }
}
