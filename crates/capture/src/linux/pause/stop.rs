//! What a wait status says about a traced thread. See "Stopped states" in ptrace(2).

use super::ptrace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is not stopped, but gone.
    Ended,
    /// This signal is about to be delivered.
    Signal(i32),
    /// The answer to our interrupt, its first stop after its birth, or the notice that it was sent SIGCONT.
    Trap,
    /// Job control has stopped its process.
    Group,
    /// It now leads its process, whichever thread it was before.
    Exec {
        former_tid: u32,
    },
    Spawned {
        child: Option<u32>,
    },
    Exiting,
    /// It is entering or leaving a system call that it was resumed to make again.
    Call,
}

impl Stop {
    pub fn of(tid: u32, status: i32) -> Self {
        if !libc::WIFSTOPPED(status) {
            return Self::Ended;
        }
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        match event {
            0 if signal == libc::SIGTRAP | 0x80 => Self::Call,
            0 => Self::Signal(signal),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Self::Group,
            libc::PTRACE_EVENT_EXEC => Self::Exec { former_tid: ptrace::event_thread(tid).unwrap_or(tid) },
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                Self::Spawned { child: ptrace::event_thread(tid) }
            }
            libc::PTRACE_EVENT_EXIT => Self::Exiting,
            _ => Self::Trap,
        }
    }
}
