//! The samples as the page gets them: added up within buckets of time, so that their number has a bound.

use scoville_profile::{Numbered, Sample, held};
use scoville_report::Amount;
use scoville_timeline::pixels::Grid;

const COLUMNS: usize = 4096;
/// Past this, buckets double in length.
const MOST_ROWS: usize = 1_200_000;
const LONGEST_BUCKET_SHIFT: u32 = 7;

/// There may be millions, so it is kept to 24 bytes.
struct Row {
    /// The number of its thread and kind.
    series: u32,
    stack: u32,
    first_bucket: u16,
    last_bucket: u16,
    samples: u32,
    weight: u64,
}

impl Row {
    fn key(&self) -> (u32, u32, u16, u16) {
        (self.series, self.stack, self.first_bucket, self.last_bucket)
    }
}

pub struct Rows {
    pub grid: Grid,
    /// A bucket is two to this power of the grid's columns.
    shift: u32,
    /// A key may come many times. A hash table would take twice the memory.
    sums: Vec<Row>,
    series: Numbered<(u32, u32)>,
    /// The length at which they are added up next.
    due: usize,
}

impl Rows {
    pub fn new(end: u64) -> Self {
        Self { grid: Grid::new(end, COLUMNS), shift: 0, sums: Vec::new(), series: Numbered::default(), due: MOST_ROWS }
    }

    pub fn bucket_columns(&self) -> u32 {
        1 << self.shift
    }

    /// `time` is a start and an end, which are the same for what happens at one moment.
    pub fn add(&mut self, thread: u32, kind: u32, stack: u32, time: [u64; 2], amount: Amount) {
        let buckets = time.map(|time| (self.grid.column(time) >> self.shift) as u16);
        self.push((thread, kind), stack, buckets, amount);
        if self.sums.len() < self.due {
            return;
        }
        self.add_up();
        while self.sums.len() > MOST_ROWS && self.shift < LONGEST_BUCKET_SHIFT {
            self.shift += 1;
            for row in &mut self.sums {
                (row.first_bucket, row.last_bucket) = (row.first_bucket / 2, row.last_bucket / 2);
            }
            self.add_up();
        }
        self.due = self.sums.len() + (MOST_ROWS / 2).max(self.sums.len() / 8);
    }

    fn push(&mut self, series: (u32, u32), stack: u32, [first_bucket, last_bucket]: [u16; 2], amount: Amount) {
        let (series, samples) = (self.series.id(series), amount.samples.try_into().unwrap_or(u32::MAX));
        self.sums.push(Row { series, stack, first_bucket, last_bucket, samples, weight: amount.weight });
    }

    fn add_up(&mut self) {
        self.sums.sort_unstable_by_key(Row::key);
        self.sums.dedup_by(|row, kept| {
            if row.key() == kept.key() {
                kept.samples = kept.samples.saturating_add(row.samples);
                kept.weight = kept.weight.saturating_add(row.weight);
            }
            row.key() == kept.key()
        });
    }

    /// Adds the changes of the heap. Those after a bucket's peak go to the next bucket, so that the sum of
    /// the changes up to a bucket is what was held at its peak.
    pub fn add_history(&mut self, history: &[Sample], shown: &mut impl FnMut(&Sample) -> u32) {
        let (grid, shift) = (self.grid, self.shift);
        let bucket = |change: &Sample| (grid.column(change.time_ns) >> shift) as u16;
        for changes in history.chunk_by(|a, b| bucket(a) == bucket(b)) {
            let before_peak = held::changes_to_peak(changes, 0);
            for (index, change) in changes.iter().enumerate() {
                let buckets = [bucket(change) + u16::from(index >= before_peak); 2];
                self.push((change.thread, change.sample_type.number()), shown(change), buckets, Amount::of(change));
            }
        }
    }

    /// Gzipped varints: the number of rows, then each column whole, in the order that `page/load.js` reads them.
    pub fn encode(mut self) -> Vec<u8> {
        self.add_up();
        let rows = self.sums;
        let cells = |row: &Row| {
            let (thread, kind) = self.series.items[row.series as usize];
            let (first, buckets) = (row.first_bucket.into(), (row.last_bucket - row.first_bucket + 1).into());
            [thread.into(), kind.into(), row.stack.into(), first, buckets, row.weight, row.samples.into()]
        };
        let columns = (0..7).flat_map(|column| rows.iter().map(move |row| cells(row)[column]));
        let mut numbers = [rows.len() as u64].into_iter().chain(columns);
        crate::gzip_parts(std::iter::from_fn(|| {
            let mut part = Vec::new();
            numbers.by_ref().take(1 << 16).for_each(|number| prost::encoding::encode_varint(number, &mut part));
            Some(part).filter(|part| !part.is_empty())
        }))
    }
}
