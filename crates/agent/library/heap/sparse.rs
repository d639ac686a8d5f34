//! A huge array of bytes that takes address space only where it is used, since a program may have a limit on that.
//!
//! It is a tree of three levels. Its nodes come from slabs that grow in size, so that there are few mappings.
//! A forked child starts with all zeroes.

use crate::account::Account;
use crate::shared::limit;
use crate::sys::{self, PerProcess};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

pub const LENGTH: usize = (1 << 45) + (1 << 39);
const LEAF_BITS: usize = 16;
const BRANCH_BITS: usize = 13;
/// A leaf goes on for some bytes, so that an entry near its end lies in one piece.
const NODE_BYTES: usize = (1 << LEAF_BITS) + 64;
const SLABS: usize = 256;

struct Root {
    nodes_taken: AtomicUsize,
    is_full: AtomicBool,
    branches: [AtomicUsize; LENGTH >> (LEAF_BITS + BRANCH_BITS)],
}

// SAFETY: Zeroes are an empty tree.
static ROOT: PerProcess<Root> = unsafe { PerProcess::new() };
/// A forked child uses them again.
static SLAB_STARTS: [AtomicUsize; SLABS] = [const { AtomicUsize::new(0) }; _];

/// The place of `index` in the root, in its branch and in its leaf.
#[inline(always)]
fn split(index: usize) -> (usize, usize, usize) {
    (index >> (LEAF_BITS + BRANCH_BITS), (index >> LEAF_BITS) % (1 << BRANCH_BITS), index % (1 << LEAF_BITS))
}

/// The address of the byte at `index`, if its leaf exists. At least 8 valid bytes begin there, for good.
#[inline(always)]
pub fn find(index: usize) -> Option<*mut AtomicU8> {
    let (in_root, in_branch, in_leaf) = split(index);
    let branch @ 1.. = ROOT.if_used()?.branches.get(in_root)?.load(Acquire) else { return None };
    // SAFETY: A branch is a node, which has room for that many words and is never unmapped.
    let leaf @ 1.. = unsafe { &*(branch as *const AtomicUsize).add(in_branch) }.load(Acquire) else { return None };
    Some((leaf + in_leaf) as *mut AtomicU8)
}

/// Like [`find`], but it makes the leaf. `None` if there is no room for that.
#[cold]
pub fn make(index: usize) -> Option<*mut AtomicU8> {
    let (root, (in_root, in_branch, in_leaf)) = (ROOT.get()?, split(index));
    let branch = root.node_in(root.branches.get(in_root)?)?;
    // SAFETY: As in `find`.
    let leaf = root.node_in(unsafe { &*(branch as *const AtomicUsize).add(in_branch) })?;
    Some((leaf + in_leaf) as *mut AtomicU8)
}

/// Makes it all zeroes again.
pub fn clear() {
    // SAFETY: Both hold only atomics, and a node that a thread has found stays mapped.
    unsafe {
        ROOT.wipe();
        let mut before = 0;
        for start in SLAB_STARTS.iter().map(|start| start.load(Acquire)).take_while(|&start| start != 0) {
            sys::wipe(start, nodes_after(before) * NODE_BYTES);
            before += nodes_after(before);
        }
    }
}

/// The size of the slab that follows so many nodes.
fn nodes_after(before: usize) -> usize {
    (before / 8).max(8)
}

impl Root {
    fn node_in(&self, link: &AtomicUsize) -> Option<usize> {
        if link.load(Acquire) == 0 {
            let node = if self.is_full.load(Relaxed) { None } else { self.take_node() };
            self.is_full.store(node.is_none(), Relaxed);
            // If two threads race, the loser's node stays unused.
            let _ = link.compare_exchange(0, node?, AcqRel, Acquire);
        }
        Some(link.load(Acquire))
    }

    fn take_node(&self) -> Option<usize> {
        let (number, mut before) = (self.nodes_taken.fetch_add(1, Relaxed), 0);
        for start in &SLAB_STARTS {
            let nodes = nodes_after(before);
            if number < before + nodes {
                return Some(slab_at(start, nodes, before)? + (number - before) * NODE_BYTES);
            }
            before += nodes;
        }
        None
    }
}

fn slab_at(start: &AtomicUsize, nodes: usize, nodes_before: usize) -> Option<usize> {
    if start.load(Acquire) == 0 {
        if !Account::may_call_the_system() || !limit::can_spare((nodes_before + nodes) * NODE_BYTES) {
            return None;
        }
        let slab = sys::map_wiped_on_fork(nodes * NODE_BYTES)?;
        if start.compare_exchange(0, slab, AcqRel, Acquire).is_err() {
            // SAFETY: No other thread has seen it.
            unsafe { sys::unmap(slab, nodes * NODE_BYTES) };
        }
    }
    Some(start.load(Acquire))
}
