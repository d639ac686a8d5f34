//! One thread: its CPU time, and a copy of it while it is suspended.
//!
//! Windows does not say whether a thread is running, and counts its time in ticks. So a sample is taken
//! only outside a system call, and a thread's samples may outweigh its counted time by one tick at most.

use super::sys::{self, Handle, MILLISECOND, Times};
use scoville_events::{
    EventKind, Memory, Origin, Region, Registers, Snapshot, StackCopy, State, Unplaced, UserStack, read_bytes,
};
use scoville_launch::windows::console;
use std::ffi::c_void;
use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, CONTEXT_CONTROL_AMD64, CONTEXT_INTEGER_AMD64, GetThreadContext,
};
use windows_sys::Win32::System::Threading::*;

const TICK_NS: i64 = 15_625_000;
/// A thread that has not run for this long is left alone until its time grows.
const IDLE_AFTER: u64 = 100 * MILLISECOND;
const LARGEST_STACK: u64 = 16 << 20;
/// Where a thread environment block says that the stack ends.
const NT_TIB_STACK_BASE: u64 = 8;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtGetNextThread(
        process: HANDLE,
        last: HANDLE,
        access: u32,
        attributes: u32,
        flags: u32,
        next: *mut HANDLE,
    ) -> i32;
    fn NtQueryInformationThread(thread: HANDLE, class: u32, place: *mut c_void, size: u32, written: *mut u32) -> i32;
}

/// The threads of a process, oldest first. Tool Help would list those of the whole machine.
pub fn all_of(process: &Handle) -> Vec<(u32, Handle)> {
    const ACCESS: u32 = THREAD_GET_CONTEXT | THREAD_SUSPEND_RESUME | THREAD_QUERY_INFORMATION | THREAD_SYNCHRONIZE;
    let mut threads: Vec<(u32, Handle)> = Vec::new();
    loop {
        let (last, mut next) =
            (threads.last().map_or(std::ptr::null_mut(), |(_, last)| last.raw()), std::ptr::null_mut());
        // SAFETY: On success the call has opened a handle and put it in `next`.
        unsafe {
            let status = NtGetNextThread(process.raw(), last, ACCESS, 0, 0, &mut next);
            let Some(Ok(handle)) = (status >= 0).then(|| Handle::new(next)) else { return threads };
            threads.push((GetThreadId(next), handle));
        }
    }
}

/// A thread inside a system call stands in the stub that made it, after `syscall` or Wine's stand-in for it.
fn is_in_system_call(process: &Handle, pc: u64) -> bool {
    let around = process.u64_at(pc.wrapping_sub(7)).map(u64::to_le_bytes);
    matches!(around, Ok([.., 0x0f, 0x05, 0xc3] | [.., 0xcd, 0x2e, 0xc3] | [0xff, 0x14, 0x25, _, _, 0xfe, 0x7f, 0xc3]))
}

/// `THREAD_BASIC_INFORMATION.TebBaseAddress`. It is 0 for a thread that is still being set up.
fn teb_of(thread: &Handle) -> u64 {
    const THREAD_BASIC_INFORMATION: u32 = 0;
    const TEB_BASE_ADDRESS: usize = 1;
    let mut words = [0u64; 6];
    let (place, size) = (words.as_mut_ptr().cast(), size_of_val(&words) as u32);
    // SAFETY: The call writes within `words`.
    unsafe { NtQueryInformationThread(thread.raw(), THREAD_BASIC_INFORMATION, place, size, std::ptr::null_mut()) };
    words[TEB_BASE_ADDRESS]
}

pub struct Thread {
    pub handle: Handle,
    /// The address of its thread environment block, or 0 until that is known.
    teb: u64,
    times: Times,
    /// User time that was counted, less the weight of the samples.
    credit_ns: i64,
    active_ns: u64,
    sampled_ns: u64,
    state: Option<State>,
    name: Vec<u8>,
}

impl Thread {
    /// With `from_birth`, its time so far counts too.
    pub fn new(handle: Handle, from_birth: bool) -> Self {
        let times = handle.times(GetThreadTimes).filter(|_| !from_birth).unwrap_or_default();
        Self {
            handle,
            teb: 0,
            times,
            credit_ns: 0,
            active_ns: sys::now_ns(),
            sampled_ns: 0,
            state: None,
            name: Vec::new(),
        }
    }

    pub fn is_active(&self, now_ns: u64) -> bool {
        now_ns < self.active_ns + IDLE_AFTER
    }

    /// A thread counts as running from a sample until it has missed a few.
    pub fn follow_state(&mut self, has_sample: bool, interval_ns: u64, emit: &mut impl FnMut(EventKind)) {
        self.sampled_ns = if has_sample { sys::now_ns() } else { self.sampled_ns };
        let state = if sys::now_ns() < self.sampled_ns + 3 * interval_ns { State::Running } else { State::Blocked };
        if self.state.replace(state) != Some(state) {
            emit(EventKind::Switch { cpu: None, state });
        }
    }

    /// Reads the thread's clock, and reports the time that no sample will stand for.
    pub fn settle(&mut self, is_last: bool, emit: &mut impl FnMut(EventKind)) {
        let now = self.handle.times(GetThreadTimes).unwrap_or(self.times);
        let before = std::mem::replace(&mut self.times, now);
        let (kernel_ns, user_ns) =
            (now.kernel_ns.saturating_sub(before.kernel_ns), now.user_ns.saturating_sub(before.user_ns));
        if kernel_ns + user_ns > 0 {
            self.active_ns = sys::now_ns();
        }
        self.credit_ns += user_ns as i64;
        let surplus_ns = (self.credit_ns - if is_last { 0 } else { 2 * TICK_NS }).max(0);
        self.credit_ns -= surplus_ns;
        for (weight_ns, cause) in [(kernel_ns, Unplaced::Kernel), (surplus_ns as u64, Unplaced::Unsampled)] {
            if weight_ns > 0 {
                emit(EventKind::Unplaced { weight_ns, cause });
            }
        }
    }

    /// A sample, and its weight: `interval_ns`, or less if the thread cannot have run that long.
    pub fn sample(&mut self, process: &Handle, interval_ns: u64) -> Option<(u64, Snapshot)> {
        let weight_ns = (interval_ns as i64).min(self.credit_ns + TICK_NS);
        if weight_ns <= 0 {
            return None;
        }
        if self.teb == 0 {
            self.teb = teb_of(&self.handle);
        }
        let _guard = console::hold_off_exit();
        // SAFETY: The call takes no pointers.
        let suspensions = unsafe { SuspendThread(self.handle.raw()) };
        let copy = (suspensions == 0).then(|| self.copy(process)).flatten();
        if suspensions != u32::MAX {
            // SAFETY: The call takes no pointers.
            unsafe { ResumeThread(self.handle.raw()) };
        }
        let (registers, stack) = copy?;
        self.credit_ns -= weight_ns;
        self.active_ns = sys::now_ns();
        Some((weight_ns as u64, Snapshot::new(Origin::Pause, UserStack::Copied { registers, stack })))
    }

    fn copy(&self, process: &Handle) -> Option<(Registers, StackCopy)> {
        #[repr(align(16))]
        struct Aligned(CONTEXT);
        let mut context =
            Aligned(CONTEXT { ContextFlags: CONTEXT_CONTROL_AMD64 | CONTEXT_INTEGER_AMD64, ..Default::default() });
        // SAFETY: The place is a context, aligned as the call requires.
        if unsafe { GetThreadContext(self.handle.raw(), &mut context.0) } == 0 {
            return None;
        }
        let r = &context.0;
        if is_in_system_call(process, r.Rip) {
            return None;
        }
        let in_dwarf_order = [
            r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14,
            r.R15,
        ];
        let length = process.field(self.teb, NT_TIB_STACK_BASE).map(|top| top.saturating_sub(r.Rsp).min(LARGEST_STACK));
        let stack = match length.and_then(|length| read_bytes(process, r.Rsp, length as usize)) {
            Ok(bytes) => StackCopy::of(Region { start: r.Rsp, bytes }),
            Err(error) => StackCopy { failure: Some(error), ..StackCopy::default() },
        };
        Some((Registers::in_order(r.Rip, in_dwarf_order), stack))
    }

    /// The name that the program gave it, if that is new.
    pub fn new_name(&mut self) -> Option<Vec<u8>> {
        let mut wide = std::ptr::null_mut();
        // SAFETY: On success the call has allocated a string that ends in a zero, which is ours to free.
        let name = unsafe {
            if GetThreadDescription(self.handle.raw(), &mut wide) < 0 || wide.is_null() {
                return None;
            }
            let length = (0..).take_while(|&index| *wide.add(index) != 0).count();
            let name = sys::from_wide(std::slice::from_raw_parts(wide, length)).into_encoded_bytes();
            LocalFree(wide.cast());
            name
        };
        (!name.is_empty() && name != self.name).then(|| {
            self.name.clone_from(&name);
            name
        })
    }
}
