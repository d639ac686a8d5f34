//! Safe wrappers for the small calls that several parts need.

use scoville_events::{Fault, Memory, ReadError};
use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::sync::LazyLock;
use std::time::Instant;
use windows_sys::Win32::Foundation::{
    ERROR_NOACCESS, ERROR_PARTIAL_COPY, FILETIME, GetLastError, HANDLE, INVALID_HANDLE_VALUE, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Diagnostics::ToolHelp::CreateToolhelp32Snapshot;
use windows_sys::Win32::System::Threading::{OpenProcess, WaitForSingleObject};

pub const MILLISECOND: u64 = 1_000_000;

pub fn now_ns() -> u64 {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    FIRST.elapsed().as_nanos() as u64
}

/// Spaces out a chore so that it takes a small share of the time.
#[derive(Default)]
pub struct Pace {
    next_ns: u64,
}

impl Pace {
    pub fn run(&mut self, least_gap_ns: u64, chore: impl FnOnce()) {
        let began_ns = now_ns();
        if began_ns >= self.next_ns {
            chore();
            self.next_ns = began_ns + ((now_ns() - began_ns) * 10).min(200 * MILLISECOND).max(least_gap_ns);
        }
    }
}

pub fn from_wide(text: &[u16]) -> OsString {
    OsString::from_wide(text.split(|&unit| unit == 0).next().unwrap_or_default())
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub created: u64,
    pub kernel_ns: u64,
    pub user_ns: u64,
}

type GetTimes = unsafe extern "system" fn(HANDLE, *mut FILETIME, *mut FILETIME, *mut FILETIME, *mut FILETIME) -> i32;

pub struct Handle(OwnedHandle);

impl Handle {
    /// # Safety
    /// `raw` must be what a call that opens a handle has just returned.
    pub unsafe fn new(raw: HANDLE) -> io::Result<Self> {
        match raw.is_null() || raw == INVALID_HANDLE_VALUE {
            true => Err(io::Error::last_os_error()),
            // SAFETY: The handle is open, and has no other owner.
            false => Ok(Self(unsafe { OwnedHandle::from_raw_handle(raw) })),
        }
    }

    pub fn of_process(pid: u32, access: u32) -> io::Result<Self> {
        // SAFETY: The call takes no pointers, and opens a handle.
        unsafe { Self::new(OpenProcess(access, 0, pid)) }
    }

    /// The entries of a Tool Help list. `blank` holds its own size, as those calls require.
    pub fn list<T: Copy>(
        kind: u32,
        pid: u32,
        blank: T,
        steps: [unsafe extern "system" fn(HANDLE, *mut T) -> i32; 2],
    ) -> Vec<T> {
        // SAFETY: The call takes no pointers, and opens a handle.
        let Ok(snapshot) = (unsafe { Self::new(CreateToolhelp32Snapshot(kind, pid)) }) else { return Vec::new() };
        let read = |index: usize| {
            let mut entry = blank;
            // SAFETY: Each step fills one entry.
            (unsafe { steps[index.min(1)](snapshot.raw(), &mut entry) } != 0).then_some(entry)
        };
        (0..).map_while(read).collect()
    }

    pub fn raw(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    /// For a process or a thread.
    pub fn has_ended(&self) -> bool {
        // SAFETY: The call takes no pointers.
        unsafe { WaitForSingleObject(self.raw(), 0) != WAIT_TIMEOUT }
    }

    pub fn times(&self, get: GetTimes) -> Option<Times> {
        let mut times = [FILETIME::default(); 4];
        let [created, ended, kernel, user] = &mut times;
        // SAFETY: The call fills these four places.
        if unsafe { get(self.raw(), created, ended, kernel, user) } == 0 {
            return None;
        }
        let [created, _, kernel, user] =
            times.map(|time| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime));
        Some(Times { created, kernel_ns: kernel.saturating_mul(100), user_ns: user.saturating_mul(100) })
    }
}

/// For a process.
impl Memory for Handle {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        let (place, length) = (buffer.as_mut_ptr().cast(), buffer.len());
        // SAFETY: `buffer` is writable for its whole length, and Windows checks the remote address.
        let error = unsafe {
            if ReadProcessMemory(self.raw(), address as _, place, length, std::ptr::null_mut()) != 0 {
                return Ok(());
            }
            GetLastError()
        };
        let fault = match error {
            _ if self.has_ended() => Fault::Exited,
            ERROR_PARTIAL_COPY | ERROR_NOACCESS => Fault::Unmapped,
            number => Fault::Refused(number as i32),
        };
        Err(ReadError { address, fault })
    }
}
