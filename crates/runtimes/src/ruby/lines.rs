//! An instruction sequence's lines. `insns_info` lists them in order, and a succinct bit vector, the
//! `succ_index_table`, marks the position at which each begins.
//!
//! <https://github.com/ruby/ruby/blob/ruby_3_4/iseq.c>

use crate::Lines;
use scoville_vm::ruby::succ_index::{BLOCK_BITS, BLOCK_POSITIONS, BLOCK_SIZE, IMMEDIATE_TABLE_SIZE};

/// A frame whose position is unknown stands on `first_line`, which has the `def` or opens the block.
pub fn decode(first_line: u32, entries: &[u8], entry_size: usize, index: &[u8]) -> Lines {
    let mut lines = Lines::default();
    lines.push(-1, first_line);
    // A table of one entry has no index.
    let starts = if index.is_empty() { vec![0] } else { starts(index) };
    for (start, entry) in starts.into_iter().zip(entries.chunks_exact(entry_size)) {
        let line_no = entry.first_chunk().map_or(0, |&bytes| i32::from_le_bytes(bytes));
        lines.push(start as i64, line_no.max(0) as u32);
    }
    lines
}

fn starts(index: &[u8]) -> Vec<u64> {
    const RANKS_PER_WORD: u64 = 9;
    const RANK_BITS: u64 = 7;
    let (immediate, blocks) = index.split_at(index.len().min((IMMEDIATE_TABLE_SIZE / RANKS_PER_WORD * 8) as usize));
    let mut starts = Vec::new();
    // The first positions have a rank each: how many entries begin there or earlier.
    for (&word, first) in immediate.as_chunks::<8>().0.iter().zip((0..).step_by(RANKS_PER_WORD as usize)) {
        for slot in 0..RANKS_PER_WORD {
            let rank = u64::from_le_bytes(word) >> (slot * RANK_BITS) & ((1 << RANK_BITS) - 1);
            if rank > starts.len() as u64 {
                starts.push(first + slot);
            }
        }
    }
    // The others have a bit each.
    let firsts = (IMMEDIATE_TABLE_SIZE..).step_by(BLOCK_POSITIONS as usize);
    for (block, first) in blocks.chunks_exact(BLOCK_SIZE as usize).zip(firsts) {
        let bits = &block[BLOCK_BITS as usize..];
        let is_set = |&position: &u64| bits[position as usize / 8] >> (position % 8) & 1 == 1;
        starts.extend((0..BLOCK_POSITIONS).filter(is_set).map(|position| first + position));
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn entries_begin_where_the_ranks_rise_and_where_the_bits_are_set() {
        // Entries begin at positions 0, 2 and 54 + 9.
        let ranks = |ranks: [u64; 9]| (0..).zip(ranks).map(|(slot, rank)| rank << (7 * slot)).sum::<u64>();
        let mut words = vec![ranks([1, 1, 2, 2, 2, 2, 2, 2, 2])];
        words.extend([ranks([2; 9]); 5]);
        words.extend([2, 0, 1 << 9, 0, 0, 0, 0, 0, 0, 0]);
        let index: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let entries: Vec<u8> = [7u64, 8, 30].into_iter().flat_map(u64::to_le_bytes).collect();
        let lines = decode(5, &entries, 8, &index);
        assert_eq!([-1, 0, 1, 2, 62, 63].map(|position| lines.at(position)), [5, 7, 7, 8, 8, 30]);
    }
}
