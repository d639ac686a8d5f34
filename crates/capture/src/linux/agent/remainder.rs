//! For an attach without perf events: the CPU time of threads and processes that come and go between two counts.

use crate::linux::{procfs, sys};
use rustc_hash::FxHashMap;

/// By the kernel: the time of every thread that a process has had, and of the children that it has waited for.
pub struct Account {
    pid: u32,
    parent: u32,
    cpu_ns: u64,
}

impl Account {
    /// Read it before the process's threads, so that it holds nothing which they have yet to tell of.
    pub fn of(pid: u32) -> Option<Self> {
        let (parent, children_ns) = procfs::parent_and_childrens_ns(pid)?;
        Some(Self { pid, parent, cpu_ns: sys::process_cpu_ns(pid)? + children_ns })
    }
}

/// By process: its parent, and how much of its account is in the recording or is from before it.
#[derive(Default)]
pub struct Remainder(FxHashMap<u32, (u32, u64)>);

impl Remainder {
    pub fn tell(&mut self, pid: u32, cpu_ns: u64) {
        self.0.entry(pid).or_default().1 += cpu_ns;
    }

    /// Returns what each process has used beyond what was told of it.
    pub fn settle(&mut self, accounts: &[Account]) -> Vec<(u32, u64)> {
        let live: FxHashMap<u32, u32> = accounts.iter().map(|account| (account.pid, account.parent)).collect();
        let ended: FxHashMap<_, _> = self.0.extract_if(|pid, _| !live.contains_key(pid)).collect();
        // A child's time is now in the account of its nearest living ancestor.
        for &(parent, told_ns) in ended.values() {
            let ancestors = std::iter::successors(Some(parent), |pid| Some(ended.get(pid)?.0));
            if let Some(heir) = ancestors.take(ended.len() + 1).find(|pid| live.contains_key(pid)) {
                self.tell(heir, told_ns);
            }
        }
        let rest = |account: &Account| {
            let (parent, told_ns) = self.0.entry(account.pid).or_default();
            let rest_ns = account.cpu_ns.saturating_sub(*told_ns);
            (*parent, *told_ns) = (account.parent, *told_ns + rest_ns);
            (rest_ns > 0).then_some((account.pid, rest_ns))
        };
        accounts.iter().filter_map(rest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_childs_time_counts_once_when_it_passes_to_its_ancestor() {
        let account = |pid, cpu_ns| Account { pid, parent: pid - 1, cpu_ns };
        let mut remainder = Remainder::default();
        remainder.tell(1, 30);
        assert_eq!(remainder.settle(&[account(1, 100), account(2, 5), account(3, 50)]), [(1, 70), (2, 5), (3, 50)]);
        assert_eq!(remainder.settle(&[account(1, 160)]), [(1, 5)]);
    }
}
