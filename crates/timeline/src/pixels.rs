//! Reduces a timeline to what a number of columns can show, so that a picture's size does not grow with the events.

use crate::{Curve, Interval, Lane, nesting};

/// Spans nested deeper than this are not drawn.
pub const MOST_ROWS: usize = 8;

#[derive(Clone, Copy)]
pub struct Grid {
    pub columns: usize,
    column_ns: u64,
}

/// One span, or several too brief to tell apart, which then go by the longest.
#[derive(Clone, Copy)]
pub struct Block {
    pub extent: Interval,
    pub count: u32,
    longest: u64,
}

impl Block {
    pub fn of(span: Interval) -> Self {
        Self { extent: span, count: 1, longest: span.length() }
    }
}

impl Grid {
    pub fn new(end: u64, columns: usize) -> Self {
        Self { columns, column_ns: end.div_ceil(columns as u64).max(1) }
    }

    pub fn column_ns(&self) -> u64 {
        self.column_ns
    }

    pub fn position(&self, time: u64) -> f64 {
        (time as f64 / self.column_ns as f64).min(self.columns as f64)
    }

    pub fn column(&self, time: u64) -> usize {
        (time / self.column_ns).min(self.columns as u64 - 1) as usize
    }

    /// For each column, the shares of it spent on work, ready and waiting.
    pub fn shares(&self, lane: &Lane) -> Vec<[f32; 3]> {
        let mut shares = vec![[0.0; 3]; self.columns];
        for state in &lane.states {
            let (start, end) = (self.position(state.start), self.position(state.end));
            let columns = self.column(state.start)..=self.column(state.end);
            for (column, share) in columns.clone().zip(&mut shares[columns]) {
                let inside = end.min(column as f64 + 1.0) - start.max(column as f64);
                share[state.kind as usize] += inside.max(0.0) as f32;
            }
        }
        shares
    }

    /// Each lane's spans by row. Blocks join up to `least_columns` wide, or wider until there are at most `most`.
    pub fn blocks<'l>(
        &self,
        lanes: impl Iterator<Item = &'l Lane> + Clone,
        least_columns: u64,
        most: usize,
    ) -> Vec<Vec<Vec<Block>>> {
        let blocks: Vec<_> = lanes.clone().map(|lane| self.blocks_of(lane, least_columns)).collect();
        let fits = blocks.iter().flatten().map(Vec::len).sum::<usize>() <= most || least_columns > self.columns as u64;
        if fits { blocks } else { self.blocks(lanes, least_columns * 2, most) }
    }

    fn blocks_of(&self, lane: &Lane, least_columns: u64) -> Vec<Vec<Block>> {
        let (mut rows, least) = (Vec::<Vec<Block>>::new(), self.column_ns.saturating_mul(least_columns));
        for (row, &span) in nesting::on_rows(&lane.spans, MOST_ROWS) {
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            match rows[row].last_mut().filter(|block| span.end - block.extent.start <= least) {
                Some(block) => {
                    let named = if span.length() > block.longest { span } else { block.extent };
                    block.extent = Interval { start: block.extent.start, end: span.end, ..named };
                    (block.count, block.longest) = (block.count.saturating_add(1), block.longest.max(span.length()));
                }
                None => rows[row].push(Block::of(span)),
            }
        }
        rows
    }

    /// For each column, how much of it a lane was on the critical path.
    pub fn critical_shares(&self, lane: &Lane) -> Vec<f64> {
        let mut shares = vec![0.0; self.columns];
        for stretch in &lane.critical {
            let (start, end) = (self.position(stretch.start), self.position(stretch.end));
            for (share, column) in shares[self.column(stretch.start)..=self.column(stretch.end)]
                .iter_mut()
                .zip(self.column(stretch.start)..)
            {
                *share += (end.min(column as f64 + 1.0) - start.max(column as f64)).max(0.0);
            }
        }
        shares
    }

    /// The columns in which a lane took or gave back memory.
    pub fn memory_marks(&self, lane: &Lane) -> Vec<usize> {
        let mut columns: Vec<usize> = lane.memory.iter().map(|&(time, _)| self.column(time)).collect();
        columns.dedup();
        columns
    }

    /// The highest level in each column, so that no peak is lost.
    pub fn levels(&self, curve: &Curve) -> Vec<i64> {
        let (mut points, mut level) = (curve.points.iter().peekable(), 0);
        let highest_in = |column| {
            let mut highest = level;
            while let Some(&(_, value)) = points.next_if(|&&(time, _)| self.column(time) <= column) {
                (level, highest) = (value, highest.max(value));
            }
            highest
        };
        (0..self.columns).map(highest_in).collect()
    }
}
