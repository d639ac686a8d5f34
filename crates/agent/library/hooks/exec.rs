//! Follows the program through `exec` and `posix_spawn`.

use super::verdict::{Search, Start, Verdict};
use crate::environment::List;
use crate::next::{self, Next};
use crate::shared::layout::Refusal;
use crate::shared::loadable;
use crate::{call_next, sampler, sys};
use core::ffi::{CStr, c_char};

const ENOSYS: i32 = 38;

/// `exec` returns only if it fails.
pub fn leaving(verdict: Verdict, exec: impl FnOnce() -> i32) -> i32 {
    #[cfg(heap)]
    crate::heap::before_leaving();
    let was_refused = verdict.report(sys::pid);
    let result = exec();
    if was_refused {
        sampler::publish_again();
    }
    result
}

/// The function of the family that takes an environment.
pub fn taking_an_environment(search: Search) -> &'static Next {
    if search == Search::No { &next::EXECVE } else { &next::EXECVPE }
}

fn exec_with(verdict: Verdict, Start { program, search, arguments, environment }: Start) -> i32 {
    let real = taking_an_environment(search);
    let mut exec = |list| call_next!(real, (program: *const c_char, arguments: List, list: List) -> i32, -1);
    leaving(verdict, || verdict.follow(environment, &mut exec))
}

pub fn exec(start: Start) -> i32 {
    exec_with(Verdict::on(start), start)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execve(program: *const c_char, arguments: List, environment: List) -> i32 {
    exec(Start { program, search: Search::No, arguments, environment })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvpe(program: *const c_char, arguments: List, environment: List) -> i32 {
    exec(Start { program, search: Search::OnPath, arguments, environment })
}

/// These take `environ`, which a child of `vfork` must not change. glibc's own do nothing but call their siblings that
/// take an environment, so the library may too. Another library's hook gets the call as it was made.
fn exec_with_own(real: &Next, program: *const c_char, arguments: List, search: Search) -> i32 {
    let start = Start { program, search, arguments, environment: List::own() };
    let is_hooked = || !real.is_glibcs() || !taking_an_environment(search).is_glibcs();
    match Verdict::on(start).unless(is_hooked, Refusal::Intercepted) {
        verdict @ Verdict(Ok(())) => exec_with(verdict, start),
        verdict => leaving(verdict, || call_next!(real, (program: *const c_char, arguments: List) -> i32, -1)),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execv(program: *const c_char, arguments: List) -> i32 {
    exec_with_own(&next::EXECV, program, arguments, Search::No)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvp(program: *const c_char, arguments: List) -> i32 {
    exec_with_own(&next::EXECVP, program, arguments, Search::OnPath)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fexecve(fd: i32, arguments: List, environment: List) -> i32 {
    let (mut digits, mut room) = ([0; 10], [0; 32]);
    let digits = &mut digits[..=fd.max(1).ilog10() as usize];
    for (power, digit) in (0..).zip(digits.iter_mut().rev()) {
        *digit = b'0' + (fd.unsigned_abs() / 10u32.pow(power) % 10) as u8;
    }
    let program = loadable::join(&[b"/proc/self/fd/", digits], &mut room).unwrap_or_default().as_ptr();
    let verdict = Verdict::on(Start { program, search: Search::No, arguments, environment });
    let mut exec = |list| call_next!(next::FEXECVE, (fd: i32, arguments: List, list: List) -> i32, -1);
    leaving(verdict, || verdict.follow(environment, &mut exec))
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

fn spawn(real: &Next, pid: Option<&mut i32>, start: Start, actions: Option<&FileActions>, attributes: usize) -> i32 {
    let Start { program, search, arguments, environment } = start;
    // Another folder may have another program of that name.
    let is_elsewhere = || {
        // SAFETY: The program has been read.
        let name = unsafe { CStr::from_ptr(program) }.to_bytes();
        let is_relative = !name.starts_with(b"/") && (search == Search::No || name.contains(&b'/'));
        is_relative && actions.is_some_and(FileActions::changes_folder)
    };
    let verdict = Verdict::on(start).unless(is_elsewhere, Refusal::Unreadable);
    let mut spare = 0;
    let pid = pid.unwrap_or(&mut spare);
    let error = verdict.follow(environment, &mut |list| {
        call_next!(
            real,
            (pid: &mut i32, program: *const c_char, actions: Option<&FileActions>, attributes: usize, arguments: List, list: List) -> i32,
            ENOSYS
        )
    });
    if error == 0 {
        verdict.report(|| *pid as u64);
    }
    error
}

macro_rules! spawning {
    ($($name:ident $next:ident $search:ident),*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            pid: Option<&mut i32>,
            program: *const c_char,
            actions: Option<&FileActions>,
            attributes: usize,
            arguments: List,
            environment: List,
        ) -> i32 {
            let start = Start { program, search: Search::$search, arguments, environment };
            spawn(&next::$next, pid, start, actions, attributes)
        }
    )*};
}

spawning!(posix_spawn POSIX_SPAWN No, posix_spawnp POSIX_SPAWNP OnPath);
