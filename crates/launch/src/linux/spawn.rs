//! Starts the program as if scoville were not there.

use crate::{Launch, StartError};
use rustix::fs::{Access, access};
use rustix::process::{Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit};
use scoville_profile::text;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; _];

/// Before `main`, Rust's runtime ignores SIGPIPE, and opens /dev/null for any standard descriptor that is closed.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_RUNTIME: extern "C" fn() = note_what_the_runtime_changes;

extern "C" fn note_what_the_runtime_changes() {
    // SAFETY: All zeroes is a valid `sigaction`, and both calls only ask.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
        WAS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (was_closed, fd) in WAS_CLOSED.iter().zip(0..) {
            was_closed.store(libc::fcntl(fd, libc::F_GETFD) == -1, Relaxed);
        }
    }
}

/// What scoville changes for itself, and the program must get unchanged.
#[derive(Clone, Copy)]
pub struct Inherited {
    signal_mask: libc::sigset_t,
    on_child_exit: libc::sighandler_t,
    file_limit: Rlimit,
}

impl Inherited {
    pub fn save_and_change() -> Self {
        let file_limit = getrlimit(Resource::Nofile);
        // A lower limit only means that fewer threads can be followed, which is reported then.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        // SAFETY: All zeroes is a valid signal set, every pointer is to a live local, and no handler is installed.
        unsafe {
            let mut signal_mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut signal_mask);
            Self { signal_mask, on_child_exit: libc::signal(libc::SIGCHLD, libc::SIG_DFL), file_limit }
        }
    }

    fn restore(&self) {
        let _ = setrlimit(Resource::Nofile, self.file_limit);
        // SAFETY: These calls are safe between fork and exec, and their pointers are into `self`.
        unsafe {
            libc::signal(libc::SIGCHLD, self.on_child_exit);
            libc::signal(libc::SIGPIPE, if WAS_SIGPIPE_IGNORED.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL });
            for (was_closed, fd) in WAS_CLOSED.iter().zip(0..) {
                if was_closed.load(Relaxed) {
                    libc::close(fd);
                }
            }
            libc::sigprocmask(libc::SIG_SETMASK, &self.signal_mask, std::ptr::null_mut());
        }
    }
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Finds the program as a shell would. A relative path counts from our folder, else from the program's.
/// It fails, before anything has been touched, if the program plainly cannot start.
pub fn locate(launch: &Launch) -> Result<PathBuf, StartError> {
    launch.check_working_dir()?;
    let program = Path::new(&launch.program);
    let shown = text::from_path(program);
    let has_folder = launch.program.as_bytes().contains(&b'/');
    let candidates: Vec<PathBuf> = if has_folder {
        [program.to_owned()].into_iter().chain(launch.working_dir.iter().map(|dir| dir.join(program))).collect()
    } else {
        let search_path = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        std::env::split_paths(&search_path).map(|dir| dir.join(program)).filter(|path| path.is_file()).collect()
    };
    if let Some(found) = candidates.iter().find(|path| is_executable(path)) {
        return Ok(std::path::absolute(found).unwrap_or_else(|_| found.clone()));
    }
    Err(match candidates.iter().find(|path| path.exists()) {
        Some(path) if path.is_dir() => StartError::CannotRun(format!("{shown} is a folder; name a program")),
        Some(path) => StartError::CannotRun(format!(
            "{shown} is not executable; try `chmod +x {}`, or put its interpreter first",
            text::from_path(path)
        )),
        None if has_folder => StartError::NotFound(format!("{shown}: no such file; check the path")),
        None if program.is_file() => {
            StartError::NotFound(format!("{shown}: not found on PATH; for the file in this folder, write ./{shown}"))
        }
        None => StartError::NotFound(format!("{shown}: not found on PATH; check the name, or give its path")),
    })
}

pub fn spawn(launch: &Launch, inherited: Inherited) -> Result<u32, StartError> {
    // Orphaned descendants become ours, so that we see a daemon end. Without that, the recording ends with the program.
    let _ = set_child_subreaper(Some(getpid()));
    // Scripts see the path that they were started by, so keep the user's spelling where it works.
    let program = if launch.working_dir.is_some() { locate(launch)? } else { launch.program.clone().into() };
    let mut command = Command::new(program);
    command.arg0(&launch.program).args(&launch.arguments).envs(launch.environment.iter().cloned());
    if let Some(dir) = &launch.working_dir {
        command.current_dir(dir);
    }
    // SAFETY: `restore` neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            inherited.restore();
            Ok(())
        })
    };
    let shown = text::from_path(Path::new(&launch.program));
    command.spawn().map(|child| child.id()).map_err(|error| match error.kind() {
        ErrorKind::NotFound => StartError::CannotRun(format!(
            "cannot run {shown}: its interpreter or loader is missing; check its #! line"
        )),
        _ => StartError::CannotRun(format!("cannot run {shown}: {error}")),
    })
}
