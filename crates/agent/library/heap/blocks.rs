//! Counts the blocks of any allocator.

use super::changes::Change;
use super::sizes::{self, Cell, Sent};
use crate::account::Account;
use crate::picker::Pick;
use crate::shared::layout::{class, kind};
use crate::thread::{Thread, with_thread};
use core::sync::atomic::Ordering::Relaxed;

#[inline(always)]
pub fn count(thread: &mut Thread, address: usize, size: usize) -> Option<()> {
    let (account, size) = (Account::get().filter(|_| address != 0)?, size as u64);
    let Some(cell) = Cell::of(address, size) else {
        account.totals.untracked.fetch_add(size, Relaxed);
        return None;
    };
    let sent = if thread.picker.passes(size) { Sent::No } else { pick(account, thread, address, size) };
    cell.fill(sent);
    if sent != Sent::Exact {
        account.add(&mut thread.share, size);
    }
    Some(())
}

#[cold]
fn pick(account: Account, thread: &mut Thread, address: usize, size: u64) -> Sent {
    let (sent, class, weight) = match thread.picker.pick(size, account.interval()) {
        Pick::No => return Sent::No,
        Pick::Estimate(weight) => (Sent::Estimate, class::ESTIMATE, weight),
        Pick::Exact => (Sent::Exact, class::EXACT, size),
    };
    if account.send_stack(thread, Change { class, address, size, weight }) { sent } else { Sent::No }
}

/// Counts an object whose end will never be known.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn count_transient(thread: &mut Thread, address: usize, size: u64) -> Option<()> {
    if thread.picker.passes(size) {
        return Some(());
    }
    let account = Account::get()?;
    let weight = match thread.picker.pick(size, account.interval()) {
        Pick::No => return Some(()),
        Pick::Estimate(weight) => weight,
        Pick::Exact => size,
    };
    account.send_stack(thread, Change { class: class::TRANSIENT, address, size, weight });
    Some(())
}

/// Returns the block's size, if it was counted.
#[inline(always)]
pub fn discount(thread: &mut Thread, address: usize) -> Option<u64> {
    let ((size, sent), account) = (sizes::remove(address)?, Account::get()?);
    if sent == Sent::No || !send_release(account, thread, address, size, sent) {
        account.subtract(&mut thread.share, size);
    }
    Some(size)
}

/// Returns whether scoville now has the whole size from a record.
#[cold]
fn send_release(account: Account, thread: &mut Thread, address: usize, size: u64, sent: Sent) -> bool {
    if !Account::may_call_the_system() {
        return false;
    }
    if sent == Sent::Exact {
        super::tracker::survey_if_due(account, thread);
    }
    let class = if sent == Sent::Exact { class::EXACT } else { class::ESTIMATE };
    account.send(thread, kind::RELEASED, Change { class, address, size, weight: 0 }) && sent == Sent::Exact
}

/// What the allocator does meanwhile, such as mapping memory or calling another allocator, is not counted.
#[inline(always)]
pub fn allocating(size: usize, allocate: impl Fn() -> usize) -> usize {
    let counting = |thread: &mut Thread| {
        let address = allocate();
        count(thread, address, size);
        address
    };
    with_thread(counting).unwrap_or_else(&allocate)
}

#[inline(always)]
pub fn resizing(old: usize, size: usize, resize: impl Fn() -> usize) -> usize {
    // A jump out of a stack overflow after the call would leave the caller with a block that has been freed.
    crate::sampler::probe_the_stack();
    let counting = |thread: &mut Thread| {
        let old_size = discount(thread, old);
        let new = resize();
        count(thread, new, size);
        // After a failure the old block lives on, though its stack is forgotten.
        if let Some(old_size) = old_size.filter(|_| new == 0 && size != 0)
            && let Some((account, cell)) = Account::get().zip(Cell::of(old, old_size))
        {
            cell.fill(Sent::No);
            account.subtract(&mut thread.share, old_size.wrapping_neg());
        }
        new
    };
    with_thread(counting).unwrap_or_else(&resize)
}

#[inline(always)]
pub fn releasing(address: usize, release: impl Fn()) {
    let counting = |thread: &mut Thread| {
        discount(thread, address);
        release();
    };
    with_thread(counting).unwrap_or_else(&release);
}
