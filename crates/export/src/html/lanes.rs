//! The timeline as the page draws it.

use super::data;
use scoville_timeline::pixels::{Block, Grid};
use scoville_timeline::{Kind, Summary, ThreadRow, Timeline};

const MOST_LANES: usize = 128;
const MOST_BLOCKS: usize = 200_000;
/// Of the critical path, or of all work.
const LEADING_PERCENT: f64 = 5.0;

/// Only the first few lanes are in sight, so those that matter come first and short threads last.
fn order(timeline: &Timeline, threads: &[ThreadRow]) -> Vec<usize> {
    let work = |thread: &ThreadRow| thread.work_percent * thread.alive_s;
    let (all_work, mut shown) = (threads.iter().map(work).sum::<f64>(), timeline.main_lanes(0, MOST_LANES));
    shown.sort_by_key(|&lane| {
        let thread = &threads[lane];
        let leads = thread.path_percent >= Some(LEADING_PERCENT) || 100.0 * work(thread) > LEADING_PERCENT * all_work;
        (lane > 0 && !leads, thread.short)
    });
    shown
}

pub fn describe(timeline: &Timeline, grid: Grid) -> data::Timeline {
    let threads = Summary::of(timeline).threads;
    let shown = order(timeline, &threads);
    let position = |time| (grid.position(time) * 100.0).round() / 100.0;
    let percent = |share: f64| (share * 100.0).round() as u8;
    let block = |&Block { extent, count, .. }: &Block| {
        (position(extent.start), position(extent.end), extent.name, extent.kind as u8, count)
    };
    let lane = |(&thread, rows): (&usize, Vec<Vec<Block>>)| {
        let lane = &timeline.lanes[thread];
        let waits = lane.states.iter().filter(|it| it.kind == Kind::Wait && it.length() >= grid.column_ns() * 2);
        let critical = if lane.critical.is_empty() { Vec::new() } else { grid.critical_shares(lane) };
        data::Lane {
            thread,
            start: position(lane.start),
            end: position(lane.end),
            shares: grid.shares(lane).iter().flatten().map(|&share| percent(share.into())).collect(),
            critical: critical.into_iter().map(percent).collect(),
            waits: waits.map(|&wait| block(&Block::of(wait))).collect(),
            rows: rows.iter().map(|row| row.iter().map(block).collect()).collect(),
            marks: grid.memory_marks(lane),
        }
    };
    let thread = |(row, lane): (&ThreadRow, &scoville_timeline::Lane)| data::Thread {
        name: row.name.to_owned(),
        alive_ns: lane.alive(),
        work_percent: row.work_percent,
        ready_percent: row.ready_percent,
        wait_percent: row.wait_percent,
        unknown_percent: row.unknown_percent,
        path_percent: row.path_percent,
        bytes: row.bytes,
        peak_bytes: row.peak_bytes,
    };
    let blocks = grid.blocks(shown.iter().map(|&index| &timeline.lanes[index]), 1, MOST_BLOCKS);
    let curves =
        timeline.curves.iter().map(|it| data::Curve { name: it.name, peak: it.peak(), levels: grid.levels(it) });
    data::Timeline {
        end: timeline.end,
        columns: grid.columns,
        column_ns: grid.column_ns(),
        names: timeline.names.clone(),
        threads: threads.iter().zip(&timeline.lanes).map(thread).collect(),
        lanes: shown.iter().zip(blocks).map(lane).collect(),
        curves: curves.collect(),
    }
}
