//! The samples as the page gets them: added up within buckets of time, so that their number has a bound.

use scoville_profile::{Sample, held};
use scoville_report::Amount;
use scoville_timeline::pixels::Grid;

const COLUMNS: usize = 4096;
/// Past this, buckets double in length.
const MOST_ROWS: usize = 1_200_000;
const LONGEST_BUCKET_SHIFT: u32 = 7;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    thread: u32,
    kind: u32,
    stack: u32,
    first_bucket: u16,
    last_bucket: u16,
}

pub struct Rows {
    pub grid: Grid,
    /// A bucket is two to this power of the grid's columns.
    shift: u32,
    /// A key may come many times. A hash table would take twice the memory.
    sums: Vec<(Key, Amount)>,
    /// The length at which they are added up next.
    due: usize,
}

impl Rows {
    pub fn new(end: u64) -> Self {
        Self { grid: Grid::new(end, COLUMNS), shift: 0, sums: Vec::new(), due: MOST_ROWS }
    }

    pub fn bucket_columns(&self) -> u32 {
        1 << self.shift
    }

    /// `time` is a start and an end, which are the same for what happens at one moment.
    pub fn add(&mut self, thread: u32, kind: u32, stack: u32, time: [u64; 2], amount: Amount) {
        let [first_bucket, last_bucket] = time.map(|time| (self.grid.column(time) >> self.shift) as u16);
        self.sums.push((Key { thread, kind, stack, first_bucket, last_bucket }, amount));
        if self.sums.len() < self.due {
            return;
        }
        self.add_up();
        while self.sums.len() > MOST_ROWS && self.shift < LONGEST_BUCKET_SHIFT {
            self.shift += 1;
            for (key, _) in &mut self.sums {
                (key.first_bucket, key.last_bucket) = (key.first_bucket / 2, key.last_bucket / 2);
            }
            self.add_up();
        }
        self.due = self.sums.len() + (MOST_ROWS / 2).max(self.sums.len() / 4);
    }

    fn add_up(&mut self) {
        self.sums.sort_unstable_by_key(|&(key, _)| key);
        self.sums.dedup_by(|(key, amount), (kept_key, kept)| {
            if key == kept_key {
                kept.add(*amount);
            }
            key == kept_key
        });
    }

    /// Adds the changes of one process's heap. Those after a bucket's peak go to the next bucket, so that the sum of
    /// the changes up to a bucket is what was held at its peak.
    pub fn add_history(&mut self, history: &[Sample], shown: &mut impl FnMut(&Sample) -> u32) {
        let (grid, shift) = (self.grid, self.shift);
        let bucket = |change: &Sample| (grid.column(change.time_ns) >> shift) as u16;
        for changes in history.chunk_by(|a, b| bucket(a) == bucket(b)) {
            let before_peak = held::changes_to_peak(changes, 0);
            for (index, change) in changes.iter().enumerate() {
                let (kind, first_bucket) =
                    (change.sample_type.number(), bucket(change) + u16::from(index >= before_peak));
                let key =
                    Key { thread: change.thread, kind, stack: shown(change), first_bucket, last_bucket: first_bucket };
                self.sums.push((key, Amount::of(change)));
            }
        }
    }

    /// Varints: the number of rows, then each column whole, in the order that `page/load.js` reads them.
    pub fn encode(mut self) -> Vec<u8> {
        self.add_up();
        let rows = self.sums;
        let cells = |(key, amount): &(Key, Amount)| {
            let (first, buckets) = (key.first_bucket.into(), (key.last_bucket - key.first_bucket + 1).into());
            [key.thread.into(), key.kind.into(), key.stack.into(), first, buckets, amount.weight, amount.samples]
        };
        let mut bytes = Vec::new();
        prost::encoding::encode_varint(rows.len() as u64, &mut bytes);
        for column in 0..7 {
            rows.iter().for_each(|row| prost::encoding::encode_varint(cells(row)[column], &mut bytes));
        }
        bytes
    }
}
