//! Runs a program without sampling, and measures what it costs.
//!
//! A program's peak memory includes that of the process that started it, so call this in a small process.

use crate::Ending;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};
use wait4::Wait4;

const KEPT_OF_OUTPUT: usize = 64 << 10;
const KEPT_OF_ERRORS: usize = 2 << 10;
/// A child that the program leaves behind may hold its pipes open.
const PATIENCE_FOR_PIPES: Duration = Duration::from_millis(50);

pub struct Timed {
    pub ending: Ending,
    pub wall: Duration,
    /// With that of the children that it waited for.
    pub cpu: Duration,
    /// Of the largest of those processes.
    pub peak_bytes: u64,
    pub printed: Printed,
}

#[derive(Clone, Default)]
pub struct Printed {
    /// Of all its standard output.
    pub checksum: crc32fast::Hasher,
    pub start_of_output: Vec<u8>,
    pub end_of_errors: Vec<u8>,
}

impl Printed {
    fn add_output(&mut self, bytes: &[u8]) {
        self.checksum.update(bytes);
        self.start_of_output.extend(bytes.iter().take(KEPT_OF_OUTPUT - self.start_of_output.len()));
    }

    fn add_errors(&mut self, bytes: &[u8]) {
        self.end_of_errors.extend(bytes);
        self.end_of_errors.drain(..self.end_of_errors.len().saturating_sub(KEPT_OF_ERRORS));
    }
}

/// The program gets no input. It is ended, with its process group, if `until_unwanted` returns.
pub fn run(mut command: Command, until_unwanted: impl FnOnce() + Send + 'static) -> io::Result<Timed> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    system::prepare(&mut command);
    let began = Instant::now();
    let mut child = command.spawn()?;
    let (printed, (reading, all_read)) = (Arc::new(Mutex::new(Printed::default())), mpsc::channel::<()>());
    let read = |pipe: Option<Box<dyn Read + Send>>, add: fn(&mut Printed, &[u8])| {
        let (printed, reading) = (printed.clone(), reading.clone());
        thread::Builder::new().spawn(move || {
            let (Some(mut pipe), mut buffer) = (pipe, vec![0; KEPT_OF_OUTPUT]) else { return };
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                add(&mut printed.lock().unwrap_or_else(PoisonError::into_inner), &buffer[..length]);
            }
            drop(reading);
        })
    };
    read(child.stdout.take().map(|pipe| Box::new(pipe) as _), Printed::add_output)?;
    read(child.stderr.take().map(|pipe| Box::new(pipe) as _), Printed::add_errors)?;
    drop(reading);
    let (pid, ending) = (child.id(), Arc::new(Mutex::new(())));
    let is_ending = ending.clone();
    thread::Builder::new().spawn(move || {
        until_unwanted();
        let _until_done = is_ending.lock();
        system::end(pid);
    })?;
    let used = child.wait4()?;
    let wall = began.elapsed();
    // Its children may outlast it, and must get the last signal too.
    drop(ending.lock());
    let _ = all_read.recv_timeout(PATIENCE_FOR_PIPES);
    let printed = printed.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let (ending, cpu) = (system::ending(used.status), used.rusage.utime + used.rusage.stime);
    Ok(Timed { ending, wall, cpu, peak_bytes: used.rusage.maxrss, printed })
}

#[cfg(unix)]
mod system {
    use super::*;
    use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
    use std::os::unix::process::{CommandExt, ExitStatusExt};

    const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

    pub fn prepare(command: &mut Command) {
        // With a hook the child is forked. Otherwise it shares our memory until `exec`, and all that counts as its own.
        // SAFETY: The hook does nothing.
        unsafe { command.process_group(0).pre_exec(|| Ok(())) };
    }

    pub fn end(pid: u32) {
        let (Some(group), began) = (Pid::from_raw(pid as i32), Instant::now()) else { return };
        let _ = kill_process_group(group, Signal::TERM);
        while test_kill_process_group(group).is_ok() && began.elapsed() < TIME_TO_CLEAN_UP {
            thread::sleep(Duration::from_millis(10));
        }
        let _ = kill_process_group(group, Signal::KILL);
    }

    pub fn ending(status: std::process::ExitStatus) -> Ending {
        status.code().map(Ending::Exited).or(status.signal().map(Ending::Signalled)).unwrap_or(Ending::NotSeen)
    }
}

#[cfg(windows)]
mod system {
    use super::*;

    pub fn prepare(_: &mut Command) {}

    pub fn end(pid: u32) {
        let _ = Command::new("taskkill").args(["/F", "/T", "/PID", &pid.to_string()]).output();
    }

    pub fn ending(status: std::process::ExitStatus) -> Ending {
        status.code().map_or(Ending::NotSeen, Ending::Exited)
    }
}
