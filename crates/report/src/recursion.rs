//! Finds the repeats in a stack, so that text can show each once.

use std::ops::Range;

const LONGEST_CYCLE: usize = 12;
/// Fewer frames than this are as quick to read unfolded.
const SHORTEST_FOLD: usize = 4;

/// Splits `items` into runs, each with the number of times that it stands in a row.
pub fn fold<T: PartialEq>(items: &[T]) -> Vec<(Range<usize>, usize)> {
    let mut runs = Vec::new();
    let mut start = 0;
    while start < items.len() {
        let rest = &items[start..];
        let repeats = |length: usize| rest.chunks_exact(length).take_while(|chunk| *chunk == &rest[..length]).count();
        let cycles = (1..=LONGEST_CYCLE)
            .rev()
            .map(|length| (length, repeats(length)))
            .filter(|&(length, times)| times > 1 && length * times >= SHORTEST_FOLD);
        let (length, times) = cycles.max_by_key(|&(length, times)| length * times).unwrap_or((1, 1));
        runs.push((start..start + length, times));
        start += length * times;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::fold;

    #[test]
    fn direct_and_mutual_recursion_fold() {
        assert_eq!(fold(b"maaaaal"), [(0..1, 1), (1..2, 5), (6..7, 1)]);
        assert_eq!(fold(b"mababab"), [(0..1, 1), (1..3, 3)]);
        assert_eq!(fold(b"aa"), [(0..1, 1), (1..2, 1)]);
    }
}
