//! How much of a thread's stack to copy.

use core::ops::Range;

/// The most that is copied of one stack.
pub const LARGEST_COPY: u64 = 16 << 20;
/// The first guess for a stack whose top is unknown, such as a coroutine's.
pub const FIRST_GUESS: u64 = 32 << 10;

#[derive(Clone)]
pub struct Plan {
    /// Where the main thread's stack began. `None` for any other thread.
    pub main_top: Option<u64>,
    pub guess: u64,
    /// The inside of a huge frame, which no unwind rule reads.
    pub left_out: Range<u64>,
    /// Whether to look for a goroutine that the thread works for, and to copy its stack too.
    pub has_other_stack: bool,
}

impl Plan {
    /// From `sp` to the top of its stack, in one or two parts. The second may be empty.
    pub fn parts(&self, sp: u64, thread_pointer: Option<u64>) -> [Range<u64>; 2] {
        let distance = |top: Option<u64>| top?.checked_sub(sp).filter(|&distance| distance < 16 * LARGEST_COPY);
        // C libraries put a thread's control block just above its stack, but not the main thread's.
        let trusted = if self.main_top.is_some() { self.guess } else { self.guess.saturating_mul(32) };
        let to_control_block = distance(thread_pointer).filter(|&distance| distance < trusted);
        let length = distance(self.main_top).map(|distance| distance + 16).or(to_control_block).unwrap_or(self.guess);
        let whole = sp..sp.saturating_add(length.min(LARGEST_COPY));
        if !self.left_out.is_empty() && whole.contains(&self.left_out.start) && whole.contains(&self.left_out.end) {
            [sp..self.left_out.start, self.left_out.end..whole.end]
        } else {
            [whole, 0..0]
        }
    }
}

/// If these words from `start` on are an alternate signal stack, the stack pointer that the signal interrupted.
///
/// The kernel's signal frame describes the stack that it lies on. A false match only copies bytes
/// that the unwinder never asks for.
pub fn interrupted_sp(start: u64, words: &[[u8; 8]]) -> Option<u64> {
    const SEARCHED_WORDS: usize = 32 << 10;
    /// The frame lies below the saved vector registers, at the top of the stack.
    const NEAR_TOP: u64 = 16 << 10;
    /// From `uc_stack` to the saved stack pointer in `uc_mcontext`.
    const WORDS_TO_SP: usize = if cfg!(target_arch = "aarch64") { 52 } else { 18 };
    let windows = words.windows(WORDS_TO_SP + 1).take(SEARCHED_WORDS);
    windows.zip((start..).step_by(8)).find_map(|(words, address)| {
        let [base, flags, size] = [0, 1, 2].map(|index| u64::from_le_bytes(words[index]));
        let top = base.wrapping_add(size);
        let is_frame = top.wrapping_sub(address) < NEAR_TOP
            && (1..=start).contains(&base)
            && size <= LARGEST_COPY
            && flags as u16 <= 1;
        is_frame.then(|| u64::from_le_bytes(words[WORDS_TO_SP])).filter(|sp| !(base..top).contains(sp))
    })
}
