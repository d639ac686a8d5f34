//! The timeline as the page draws it. `page/types.d.ts` names the fields.

use scoville_timeline::pixels::{Block, Grid};
use scoville_timeline::{Summary, Timeline};
use serde_json::{Value, json};

const MOST_LANES: usize = 128;
const MOST_BLOCKS: usize = 200_000;

pub fn describe(timeline: &Timeline, grid: Grid) -> Value {
    let (mut shown, shortest) = (timeline.main_lanes(0, MOST_LANES), timeline.shortest_listed());
    // Only the first few lanes are in sight, so short threads go last.
    shown.sort_by_key(|&lane| timeline.lanes[lane].alive() < shortest);
    let position = |time| (grid.position(time) * 100.0).round() / 100.0;
    let block = |Block { extent, count, .. }: &Block| {
        json!([position(extent.start), position(extent.end), extent.name, extent.kind as u8, count])
    };
    let summary = Summary::of(timeline);
    let lane = |(&index, rows): (&usize, Vec<Vec<Block>>)| {
        let lane = &timeline.lanes[index];
        let waits = lane
            .states
            .iter()
            .filter(|state| state.kind == scoville_timeline::Kind::Wait && state.length() >= grid.column_ns() * 2);
        json!({
            "thread": index,
            "start": position(lane.start),
            "end": position(lane.end),
            "shares": grid.shares(lane).iter().flatten().map(|share| (share * 100.0).round() as u8).collect::<Value>(),
            "waits": waits.map(|&wait| block(&Block::of(wait))).collect::<Value>(),
            "rows": rows.iter().map(|row| row.iter().map(block).collect::<Value>()).collect::<Value>(),
            "marks": grid.memory_marks(lane),
        })
    };
    let blocks = grid.blocks(shown.iter().map(|&index| &timeline.lanes[index]), 1, MOST_BLOCKS);
    let curves = timeline
        .curves
        .iter()
        .map(|curve| json!({"name": curve.name, "peak": curve.peak(), "levels": grid.levels(curve)}));
    let mut described = json!({
        "end": timeline.end,
        "columns": grid.columns,
        "columnNs": grid.column_ns(),
        "names": timeline.names,
        "threads": summary.threads,
    });
    described["curves"] = curves.collect();
    described["lanes"] = shown.iter().zip(blocks).map(lane).collect();
    described
}
