//! The threads that stay stopped while we finish their transfers.

use super::ptrace;
use super::transfer::Transfer;
use crate::linux::procfs::Status;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use std::io::ErrorKind;

/// Other threads wait for their stops to be served meanwhile.
const LONGEST_TURN_NS: u64 = MILLISECOND / 2;
const SHORTEST_WAIT_NS: u64 = MILLISECOND / 20;
const LONGEST_WAIT_NS: u64 = 5 * MILLISECOND;

#[derive(Default)]
pub struct Held {
    transfers: FxHashMap<u32, Transfer>,
    moved_ns: u64,
}

/// Whether a signal is waiting that would have ended the call without us.
fn has_own_signal(tid: u32) -> bool {
    let Some(status) = Status::of(tid) else { return true };
    let is_pending = |signal| status.has_signal("SigPnd", signal) || status.has_signal("ShdPnd", signal);
    (1..=64).any(|signal| is_pending(signal) && !status.has_signal("SigBlk", signal) && !status.ignores(signal))
}

impl Held {
    pub fn insert(&mut self, tid: u32, transfer: Transfer) {
        self.transfers.insert(tid, transfer);
        self.moved_ns = sys::now_ns();
    }

    pub fn forget(&mut self, tid: u32) {
        self.transfers.remove(&tid);
    }

    pub fn is_empty(&self) -> bool {
        self.transfers.is_empty()
    }

    /// Moves what can be moved, and resumes each thread whose call is over. Returns when to call it again.
    pub fn advance(&mut self) -> Option<u64> {
        self.transfers.retain(|&tid, transfer| {
            let until_ns = sys::now_ns() + LONGEST_TURN_NS;
            let mut is_over = has_own_signal(tid);
            while !is_over && sys::now_ns() < until_ns {
                match transfer.step() {
                    Ok(1..) => self.moved_ns = sys::now_ns(),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    // The program meets the same end or error with its next call.
                    Ok(0) | Err(_) => is_over = true,
                }
            }
            if is_over {
                ptrace::resume(tid, 0);
            }
            !is_over
        });
        let now_ns = sys::now_ns();
        (!self.is_empty()).then(|| now_ns + ((now_ns - self.moved_ns) / 8).clamp(SHORTEST_WAIT_NS, LONGEST_WAIT_NS))
    }
}
