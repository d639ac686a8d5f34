//! Works out what a blocked thread waits for, and so who can end its wait.

use super::descriptors::Descriptors;
use super::syscall::{On, Syscall, Timeout};
use crate::linux::memory::ProcessMemory;
use crate::linux::{procfs, sys};
use rustix::time::{ClockId, clock_gettime};
use scoville_events::{Awaited, Fields, Memory, ThreadTable, WakeSource};
use scoville_profile::{WaitReason, text};

/// A server has its listening sockets among its first descriptors.
const MOST_DESCRIPTORS: usize = 16;
const LONGEST_PATH: usize = 256;
const SECOND: u64 = 1_000_000_000;

pub fn by(tid: u32, call: &Syscall, since_ns: u64, descriptors: &mut Descriptors, table: &ThreadTable) -> Awaited {
    let (memory, from) = (ProcessMemory(tid), |source| Awaited { source, ..Awaited::default() });
    let Some((on, timeout)) = call.blocks_on() else {
        return from(if call.reason() == Some(WaitReason::Child) { WakeSource::Process } else { WakeSource::Unknown });
    };
    let timeout_ns = length_of(timeout, memory, since_ns);
    let awaited = match on {
        On::Futex { is_private: true } => from(WakeSource::Thread),
        On::Futex { is_private: false } => Awaited { peer: joined(tid, call, table), ..from(WakeSource::Process) },
        On::Disk => from(WakeSource::Outside),
        On::Path(address) => {
            let bytes = memory.region(address, LONGEST_PATH).map(|region| region.bytes).unwrap_or_default();
            Awaited { target: Fields(&bytes).text().map(text::from_bytes), ..Awaited::default() }
        }
        _ => match &listed(on, memory)[..] {
            [] if timeout_ns.is_some() && !matches!(on, On::Epoll(_)) => from(WakeSource::Timer),
            numbers => any_of(numbers.iter().map(|&number| descriptors.describe(tid, number, table)).collect()),
        },
    };
    Awaited { timeout_ns, ..awaited }
}

/// `pthread_join` waits for the kernel to clear a word that holds the thread's id.
fn joined(tid: u32, call: &Syscall, table: &ThreadTable) -> Option<u32> {
    let (other, pid_of) = (call.futex()?.value, |tid| Some(table.threads.get(&tid)?.pid));
    (other != tid && pid_of(other)? == pid_of(tid)?).then_some(other)
}

/// A wait for several descriptors has what they all agree on.
fn any_of(each: Vec<Awaited>) -> Awaited {
    fn only<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
        values.next().filter(|first| values.all(|value| value == *first))
    }
    if let Some(server) = each.iter().find(|one| one.source == WakeSource::Client) {
        return server.clone();
    }
    Awaited {
        source: only(each.iter().map(|one| one.source)).unwrap_or_default(),
        peer: only(each.iter().map(|one| one.peer)).flatten(),
        target: only(each.into_iter().filter_map(|one| one.target)),
        timeout_ns: None,
    }
}

fn listed(on: On, memory: ProcessMemory) -> Vec<i32> {
    let read = |address, length: u64| memory.region(address, length as usize).map(|it| it.bytes).unwrap_or_default();
    let mut numbers: Vec<i32> = match on {
        On::Descriptor(number) => vec![number],
        On::Poll { address, count } => {
            let entries = read(address, 8 * count.min(MOST_DESCRIPTORS as u64));
            entries.chunks_exact(8).filter_map(|entry| Some(Fields(entry).u32()? as i32)).collect()
        }
        On::Select { count, sets } => {
            let count = count.min(1024);
            let sets = sets.map(|set| read(set, count.div_ceil(8)));
            let is_in =
                |set: &Vec<u8>, number: usize| set.get(number / 8).is_some_and(|byte| byte >> (number % 8) & 1 == 1);
            (0..count as i32).filter(|&number| sets.iter().any(|set| is_in(set, number as usize))).collect()
        }
        On::Epoll(number) => {
            let info = std::fs::read_to_string(procfs::thread_file(memory.0, &format!("fdinfo/{number}")));
            let number_in = |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
            info.unwrap_or_default().lines().filter_map(number_in).collect()
        }
        _ => Vec::new(),
    };
    numbers.retain(|&number| number >= 0);
    numbers.sort_unstable();
    numbers.truncate(MOST_DESCRIPTORS);
    numbers
}

fn length_of(timeout: Timeout, memory: ProcessMemory, since_ns: u64) -> Option<u64> {
    let time_at = |address: u64, unit_ns: u64| {
        let mut bytes = [0; 16];
        (address != 0).then(|| memory.read(address, &mut bytes).ok())??;
        let mut fields = Fields(&bytes);
        fields.u64()?.checked_mul(SECOND)?.checked_add(fields.u64()?.checked_mul(unit_ns)?)
    };
    match timeout {
        Timeout::None => None,
        Timeout::Milliseconds(count) => u64::try_from(count).ok().map(|count| count * sys::MILLISECOND),
        Timeout::Timespec(address) => time_at(address, 1),
        #[cfg(target_arch = "x86_64")]
        Timeout::Timeval(address) => time_at(address, 1000),
        Timeout::Until(clock, address) => {
            let now = clock_gettime(if clock == libc::CLOCK_REALTIME { ClockId::Realtime } else { ClockId::Monotonic });
            let began_ns = (now.tv_sec as u64 * SECOND + now.tv_nsec as u64)
                .saturating_sub(sys::now_ns().saturating_sub(since_ns));
            Some(time_at(address, 1)?.saturating_sub(began_ns))
        }
    }
}
