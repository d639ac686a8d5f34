//! Follows the program into the programs that it starts.
//!
//! `LD_PRELOAD` names the library only from an exec to the library's own start. In between two execs it is as the
//! user had it, so the program never sees it and cannot pass it on. These hooks put it back, for each new program
//! that `loadable` accepts. They may run in a child of `vfork`, so they keep all that they need on the stack.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

mod environment;
mod listed;
mod shell;

pub use environment::leave_the_environment;

use crate::shared::file::Stat;
use crate::shared::layout::{Channel, Refusal, kind};
use crate::shared::status::Status;
use crate::shared::{limit, loadable};
use crate::{call_next, channel, next, sampler, sys};
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use environment::List;

const ENOSYS: i32 = 38;

#[derive(Clone, Copy, PartialEq)]
enum Search {
    No,
    OnPath,
}

/// Whether a program that this process starts now may be given the library.
#[inline(never)]
fn check(channel: &Channel, program: &CStr, search: Search, list: List) -> Result<(), Refusal> {
    let settings = &channel.settings;
    // A handler that starts a program may have no stack to spare.
    if sampler::is_on_signal_stack() {
        return Err(Refusal::TinySignalStack);
    }
    if sampler::is_sandboxed() {
        return Err(Refusal::Sandboxed);
    }
    if limit::has_little_memory() {
        return Err(Refusal::Limited);
    }
    let loader = settings.loader.each_ref().map(|word| word.load(Relaxed));
    match search {
        Search::No => loadable::check(program, loader)?,
        Search::OnPath => loadable::check_on_path(program, List::own().value(b"PATH="), loader)?,
    }
    if list.value(environment::PRELOAD).is_some_and(|others| loadable::names_a_sanitizer(others.to_bytes())) {
        return Err(Refusal::Sanitizer);
    }
    let status =
        Status::own().filter(|status| status.sandbox == settings.sandbox.load(Relaxed)).ok_or(Refusal::Sandboxed)?;
    let library = settings.library.each_ref().map(|word| word.load(Relaxed));
    let is_in_reach = Stat::of(channel::library_path()).is_some_and(|file| file.identity == library);
    if status.credentials == settings.credentials.load(Relaxed) && is_in_reach {
        Ok(())
    } else {
        Err(Refusal::OtherUser)
    }
}

/// `None` once the recording is over.
unsafe fn verdict(program: *const c_char, search: Search, list: List) -> Option<Result<(), Refusal>> {
    let channel = channel::get().filter(|_| !program.is_null())?;
    // SAFETY: The program passed it as a C string.
    Some(check(channel, unsafe { CStr::from_ptr(program) }, search, list))
}

fn report(pid: impl FnOnce() -> u64, verdict: Option<Result<(), Refusal>>) {
    if let Some(Err(refusal)) = verdict
        && refusal != Refusal::Missing
        && !sampler::is_sandboxed()
        && let Some(channel) = channel::get()
    {
        channel::with_thread(|thread| thread.write(channel, kind::REFUSED, &[pid(), refusal as u64], 0, |_| 0));
    }
}

fn before_exec(verdict: Option<Result<(), Refusal>>) {
    #[cfg(heap)]
    crate::heap::before_leaving();
    report(sys::pid, verdict);
}

unsafe fn exec(program: *const c_char, arguments: usize, list: List, search: Search) -> i32 {
    // SAFETY: As for the caller.
    let verdict = unsafe { verdict(program, search, list) };
    before_exec(verdict);
    let real = if search == Search::No { &next::EXECVE } else { &next::EXECVPE };
    list.changed(
        verdict == Some(Ok(())),
        &mut |list| call_next!(real, (program: *const c_char, arguments: usize, list: List) -> i32, -1),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execve(program: *const c_char, arguments: usize, list: List) -> i32 {
    // SAFETY: As for the caller.
    unsafe { exec(program, arguments, list, Search::No) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execv(program: *const c_char, arguments: usize) -> i32 {
    // SAFETY: As for the caller.
    unsafe { exec(program, arguments, List::own(), Search::No) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvpe(program: *const c_char, arguments: usize, list: List) -> i32 {
    // SAFETY: As for the caller.
    unsafe { exec(program, arguments, list, Search::OnPath) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvp(program: *const c_char, arguments: usize) -> i32 {
    // SAFETY: As for the caller.
    unsafe { exec(program, arguments, List::own(), Search::OnPath) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fexecve(fd: i32, arguments: usize, list: List) -> i32 {
    let (mut digits, mut room) = ([0; 10], [0; 32]);
    let digits = &mut digits[..=fd.max(1).ilog10() as usize];
    for (power, digit) in (0..).zip(digits.iter_mut().rev()) {
        *digit = b'0' + (fd.unsigned_abs() / 10u32.pow(power) % 10) as u8;
    }
    let program = loadable::join(&[b"/proc/self/fd/", digits], &mut room).unwrap_or_default();
    // SAFETY: It is a C string.
    let verdict = unsafe { verdict(program.as_ptr(), Search::No, list) };
    before_exec(verdict);
    list.changed(
        verdict == Some(Ok(())),
        &mut |list| call_next!(next::FEXECVE, (fd: i32, arguments: usize, list: List) -> i32, -1),
    )
}

/// glibc's `posix_spawn_file_actions_t` and `struct __spawn_action`, as far as they are read.
#[repr(C)]
pub struct FileActions {
    allocated: i32,
    used: i32,
    actions: *const FileAction,
}

#[repr(C)]
struct FileAction {
    tag: u32,
    arguments: [u64; 3],
}

impl FileActions {
    fn changes_folder(&self) -> bool {
        const SPAWN_DO_CHDIR: u32 = 3;
        const SPAWN_DO_FCHDIR: u32 = 4;
        // SAFETY: glibc keeps `used` entries there.
        let tag = |index| unsafe { (*self.actions.add(index)).tag };
        (0..self.used.max(0) as usize).any(|index| [SPAWN_DO_CHDIR, SPAWN_DO_FCHDIR].contains(&tag(index)))
    }
}

/// The arguments of `posix_spawn` but for the environment.
struct Spawn<'a> {
    pid: Option<&'a mut i32>,
    program: *const c_char,
    actions: Option<&'a FileActions>,
    attributes: usize,
    arguments: usize,
}

unsafe fn spawn(Spawn { pid, program, actions, attributes, arguments }: Spawn, list: List, search: Search) -> i32 {
    // SAFETY: As for the caller.
    let mut verdict = unsafe { verdict(program, search, list) };
    if verdict.is_some() && actions.is_some_and(FileActions::changes_folder) {
        // SAFETY: There is a verdict only for a program that is not null.
        let name = unsafe { CStr::from_ptr(program) }.to_bytes();
        // Another folder may have another program of that name.
        if !name.starts_with(b"/") && (search == Search::No || name.contains(&b'/')) {
            verdict = Some(Err(Refusal::Unreadable));
        }
    }
    let mut spare = 0;
    let pid = pid.unwrap_or(&mut spare);
    let real = if search == Search::No { &next::POSIX_SPAWN } else { &next::POSIX_SPAWNP };
    let error = list.changed(verdict == Some(Ok(())), &mut |list| {
        call_next!(
            real,
            (pid: &mut i32, program: *const c_char, actions: Option<&FileActions>, attributes: usize, arguments: usize, list: List) -> i32,
            ENOSYS
        )
    });
    if error == 0 {
        report(|| *pid as u64, verdict);
    }
    error
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_spawn(
    pid: Option<&mut i32>,
    program: *const c_char,
    actions: Option<&FileActions>,
    attributes: usize,
    arguments: usize,
    list: List,
) -> i32 {
    // SAFETY: As for the caller.
    unsafe { spawn(Spawn { pid, program, actions, attributes, arguments }, list, Search::No) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_spawnp(
    pid: Option<&mut i32>,
    program: *const c_char,
    actions: Option<&FileActions>,
    attributes: usize,
    arguments: usize,
    list: List,
) -> i32 {
    // SAFETY: As for the caller.
    unsafe { spawn(Spawn { pid, program, actions, attributes, arguments }, list, Search::OnPath) }
}
