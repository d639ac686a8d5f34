//! The HTML report: one file that holds the page in `page/` and its data.

mod gates;
mod lanes;
mod program;
mod rows;

use base64::prelude::{BASE64_STANDARD, Engine};
use rows::Rows;
use scoville_report::{Combined, Query, QueryError};
use scoville_timeline::Timeline;
use serde_json::{Value, json};

/// The view that the page opens on.
#[derive(Clone, Copy)]
pub enum Tab {
    Overview,
    Source,
}

/// ES modules, each after those that it imports. They share one scope once joined.
const SCRIPTS: [&str; 10] = [
    include_str!("../../page/dom.js"),
    include_str!("../../page/load.js"),
    include_str!("../../page/model.js"),
    include_str!("../../page/overview.js"),
    include_str!("../../page/flame.js"),
    include_str!("../../page/tree.js"),
    include_str!("../../page/source.js"),
    include_str!("../../page/lanes.js"),
    include_str!("../../page/timeline.js"),
    include_str!("../../page/main.js"),
];

fn packed(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(crate::gzip(bytes))
}

/// All that came from the profile goes in as base64, so no name or source line can be taken for markup.
fn page(mut data: Value, timeline: &Timeline, rows: Rows, tab: Tab) -> String {
    data["title"] = json!(timeline.title);
    data["tab"] = json!(["overview", "source"][tab as usize]);
    data["timeline"] = lanes::describe(timeline, rows.grid);
    data["bucketColumns"] = json!(rows.bucket_columns());
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    let script: Vec<&str> = lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect();
    include_str!("../../page/index.html")
        .replacen("/* style */", include_str!("../../page/style.css"), 1)
        .replacen("/* script */", &script.join("\n"), 1)
        .replacen("/* data */", &packed(data.to_string().as_bytes()), 1)
        .replacen("/* rows */", &packed(&rows.encode()), 1)
}

/// The page holds every measure and filters for itself, so the query's filter does not apply.
pub fn of_profile(combined: &Combined, query: &Query, tab: Tab) -> Result<String, QueryError> {
    let query = Query {
        measure: query.measure.clone(),
        raw: query.raw,
        own: query.own.clone(),
        limit: Some(0),
        ..Query::default()
    };
    let timeline = Timeline::of(combined, &query)?;
    let mut rows = Rows::new(timeline.end);
    let data = program::describe(combined, &query, &mut rows)?;
    Ok(page(data, &timeline, rows, tab))
}

/// For a profile that has only spans, as libvips's does. Nested spans stand in for calls.
pub fn of_timeline(timeline: &Timeline) -> String {
    let mut rows = Rows::new(timeline.end);
    let data = gates::describe(timeline, &mut rows);
    page(data, timeline, rows, Tab::Overview)
}

/// Each node's parent, or -1, and its place.
fn describe_nodes(nodes: &[crate::calls::Node]) -> Value {
    json!({
        "parent": nodes.iter().map(|node| node.parent.map_or(-1, i64::from)).collect::<Value>(),
        "place": nodes.iter().map(|node| node.place).collect::<Value>(),
    })
}
