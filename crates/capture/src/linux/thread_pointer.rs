//! Finds a thread's pointer without stopping the thread.

use super::memory::ProcessMemory;
use super::procfs;
use scoville_events::{Arch, Memory, Region};

/// Every address in a region at which glibc's control block for x86-64 lies. It points to itself in two fields.
fn control_blocks(region: &Region) -> impl Iterator<Item = u64> {
    const ALIGNMENT: u64 = 64;
    const SELF_FIELD: u64 = 16;
    let addresses = region.start.next_multiple_of(ALIGNMENT)..region.start + region.bytes.len() as u64;
    let is_block =
        |&address: &u64| region.u64_at(address) == Ok(address) && region.field(address, SELF_FIELD) == Ok(address);
    addresses.step_by(ALIGNMENT as usize).filter(is_block)
}

/// Except for the main thread, the control block lies above the stack.
pub fn above(stack: &Region) -> Option<u64> {
    control_blocks(stack).next()
}

/// glibc tells the kernel of a list of robust mutexes, whose head lies in the control block.
pub fn by_robust_list(tid: u32) -> Option<u64> {
    /// On x86-64 the head's offset is 736 in every glibc since 2.10.
    const BEFORE_THE_HEAD: u64 = 768;
    let (mut head, mut length) = (0u64, 0usize);
    // SAFETY: The call writes one pointer and one length, to these two places.
    let result = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    let start = head.checked_sub(BEFORE_THE_HEAD).filter(|_| result == 0)?;
    if Arch::HOST == Arch::Arm64 {
        return after_the_block(tid, head);
    }
    control_blocks(&ProcessMemory(tid).region(start, BEFORE_THE_HEAD as usize).ok()?).last()
}

/// On arm64 the pointer follows the control block. There lie the address of the thread's DTV and a zero, and the DTV
/// has the address of the first binary's thread-local variables, which come next.
fn after_the_block(tid: u32, head: u64) -> Option<u64> {
    const LONGEST_BLOCK: u64 = 4096;
    const FIRST_ENTRY: u64 = 16;
    let memory = ProcessMemory(tid);
    (head.next_multiple_of(16)..head + LONGEST_BLOCK).step_by(16).find(|&pointer| {
        let first = memory.u64_at(pointer).and_then(|dtv| memory.field(dtv, FIRST_ENTRY));
        memory.field(pointer, 8) == Ok(0) && first.is_ok_and(|first| first.wrapping_sub(pointer + 16) < LONGEST_BLOCK)
    })
}

/// musl's `struct pthread` on x86-64, since 1.2.1. It begins with its own address, and all of them form a ring.
mod musl {
    pub const PREVIOUS: u64 = 16;
    pub const NEXT: u64 = 24;
    pub const TID: u64 = 48;
}

/// Any one of a process's control blocks, if it has musl. The kernel knows of none, so this searches its memory.
pub fn any_of_musl(tid: u32) -> Option<u64> {
    /// A block lies in a small mapping, at the start of the heap, or at the top of a stack.
    const SEARCHED_BYTES: u64 = 256 << 10;
    const MOST_MAPPINGS: usize = 256;
    let memory = ProcessMemory(tid);
    let is_block = |address: u64| {
        let back = memory.field(address, musl::NEXT).and_then(|next| memory.field(next, musl::PREVIOUS));
        let id = memory.u32_at(address + musl::TID).ok().filter(|_| back == Ok(address));
        id.zip(procfs::process_of(tid)).is_some_and(|(id, pid)| procfs::thread_known_to_itself_as(pid, id).is_some())
    };
    let mut writable: Vec<_> = procfs::maps(tid).into_iter().filter(|entry| entry.is_private_data).collect();
    writable.sort_by_key(|entry| entry.range.end - entry.range.start);
    writable.into_iter().take(MOST_MAPPINGS).find_map(|entry| {
        let length = (entry.range.end - entry.range.start).min(SEARCHED_BYTES);
        [entry.range.start, entry.range.end - length].into_iter().find_map(|start| {
            let region = memory.region(start, length as usize).ok()?;
            let words = region.bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
            words
                .zip((start..).step_by(8))
                .find_map(|(word, address)| (word == address && is_block(word)).then_some(word))
        })
    })
}

/// Follows musl's ring from one control block to the thread's own.
pub fn in_musls_ring(tid: u32, any: u64) -> Option<u64> {
    const MOST_THREADS: usize = 65_536;
    let (memory, own_id) = (ProcessMemory(tid), procfs::own_id_of(tid)?);
    let ring =
        std::iter::successors(Some(any), |&block| memory.field(block, musl::NEXT).ok().filter(|&next| next != any));
    let is_own = |&block: &u64| memory.u64_at(block) == Ok(block) && memory.u32_at(block + musl::TID) == Ok(own_id);
    ring.take(MOST_THREADS).find(is_own)
}

#[cfg(all(test, target_arch = "x86_64"))]
#[path = "../../../../tests/support/tools.rs"]
#[expect(dead_code, reason = "one of its functions is needed here")]
mod tools;

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    #[test]
    fn each_thread_of_a_program_with_musl_is_found() {
        let Some(compiler) = tools::on_path("musl-gcc") else { return };
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/outside/musl_threads.c");
        let folder = tempfile::tempdir().unwrap();
        for flag in ["-static", "-pie"] {
            let program = folder.path().join(&flag[1..]);
            assert!(Command::new(&compiler).args([flag, source, "-o"]).arg(&program).status().unwrap().success());
            let mut child = Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let lines: Vec<_> = BufReader::new(child.stdout.take().unwrap()).lines().take(3).flatten().collect();
            assert_eq!(lines.len(), 3);
            for (tid, pointer) in lines.iter().filter_map(|line| line.split_once(' ')) {
                let tid = tid.parse().unwrap();
                assert_eq!(any_of_musl(tid).and_then(|any| in_musls_ring(tid, any)), pointer.parse().ok(), "{flag}");
            }
            child.wait().unwrap();
        }
    }
}
