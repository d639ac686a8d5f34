//! The HTML report: one file that holds the page in `page/` and its data.

mod gates;
mod lanes;
mod program;
mod rows;
mod stacks;

use base64::prelude::{BASE64_STANDARD, Engine};
use rows::Rows;
use scoville_profile::{Sample, SampleType, held};
use scoville_report::{Amount, Combined, MeasureName, Query, QueryError, Stacks};
use scoville_timeline::Timeline;
use serde_json::{Value, json};
use stacks::ShownStacks;

/// How the page opens.
#[derive(Clone, Copy, Default)]
pub struct Opening {
    pub is_on_source: bool,
    pub has_assembly: bool,
    pub has_generated: bool,
}

/// ES modules, each after those that it imports. They share one scope once joined.
const SCRIPTS: [&str; 13] = [
    include_str!("../../page/dom.js"),
    include_str!("../../page/load.js"),
    include_str!("../../page/model.js"),
    include_str!("../../page/address.js"),
    include_str!("../../page/search.js"),
    include_str!("../../page/hottest.js"),
    include_str!("../../page/overview.js"),
    include_str!("../../page/flame.js"),
    include_str!("../../page/tree.js"),
    include_str!("../../page/source.js"),
    include_str!("../../page/lanes.js"),
    include_str!("../../page/timeline.js"),
    include_str!("../../page/main.js"),
];

/// All that came from the profile goes in as base64, so no name or source line can be taken for markup.
fn page(mut data: Value, timeline: &Timeline, rows: Rows, opening: Opening) -> String {
    data["title"] = json!(timeline.title);
    data["tab"] = json!(if opening.is_on_source { "source" } else { "overview" });
    data["details"] = json!({"assembly": opening.has_assembly, "generated": opening.has_generated});
    data["timeline"] = lanes::describe(timeline, rows.grid);
    data["bucketColumns"] = json!(rows.bucket_columns());
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    let script: Vec<&str> = lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect();
    include_str!("../../page/index.html")
        .replacen("/* style */", include_str!("../../page/style.css"), 1)
        .replacen("/* script */", &script.join("\n"), 1)
        .replacen("/* data */", &BASE64_STANDARD.encode(crate::gzip(data.to_string().as_bytes())), 1)
        .replacen("/* rows */", &BASE64_STANDARD.encode(rows.encode()), 1)
}

/// A page in the making. It takes the samples of CPU time one by one, so that nobody has to hold them.
struct Page<'p> {
    combined: &'p Combined,
    query: Query,
    shown: ShownStacks<'p>,
    rows: Rows,
    /// For the timeline: each thread's samples, joined within one column.
    runs: Vec<Vec<Sample>>,
}

impl<'p> Page<'p> {
    /// The page holds every measure and filters for itself, so the query's filter does not apply.
    fn new(combined: &'p Combined, query: &Query) -> Result<Self, QueryError> {
        let (profile, Query { measure, raw, own, .. }) = (&combined.profile, query.clone());
        let query = Query { measure, raw, own, limit: Some(0), ..Query::default() };
        let (shown, rows) = (ShownStacks::new(Stacks::new(profile, &query)?), Rows::new(Timeline::end_of(combined)));
        let mut page = Self { combined, query, shown, rows, runs: vec![Vec::new(); profile.threads.len()] };
        for sample in profile.samples.iter().filter(|sample| {
            !sample.sample_type.is_dense()
                && !sample.sample_type.is_change()
                && sample.sample_type != SampleType::AtOwnPeak
        }) {
            page.add_row(sample);
        }
        Ok(page)
    }

    fn add_row(&mut self, sample: &Sample) {
        let end = sample.time_ns.saturating_add(if sample.sample_type.lasts() { sample.weight } else { 0 });
        if let Some(stack) = self.shown.id(sample) {
            self.rows.add(sample.thread, sample.sample_type.number(), stack, [sample.time_ns, end], Amount::of(sample));
        }
    }

    fn add_dense(&mut self, sample: Sample) {
        self.add_row(&sample);
        if sample.sample_type != SampleType::Cpu {
            return;
        }
        let (profile, runs) = (&self.combined.profile, &mut self.runs[sample.thread as usize]);
        let column = |sample: &Sample| self.rows.grid.column(sample.time_ns.saturating_sub(sample.weight));
        let is_spinning = |sample: &Sample| profile.is_spinning(sample.stack);
        match runs.last_mut().filter(|run| column(run) == column(&sample) && is_spinning(run) == is_spinning(&sample)) {
            Some(run) => {
                run.time_ns = run.time_ns.saturating_add(sample.weight);
                run.weight = run.weight.saturating_add(sample.weight);
            }
            None => runs.push(sample),
        }
    }

    fn finish(self, opening: Opening) -> Result<String, QueryError> {
        let Self { combined, query, mut shown, mut rows, runs } = self;
        rows.add_history(&held::history(&combined.profile, |_| true), &mut |change| {
            shown.id(change).unwrap_or_default()
        });
        let others = combined.profile.samples.iter().filter(|sample| !sample.sample_type.is_dense());
        let timeline = Timeline::of_samples(combined, &query, others.chain(runs.iter().flatten()))?;
        Ok(page(program::describe(combined, &query, &shown)?, &timeline, rows, opening))
    }
}

/// The profile must not have been read as totals.
pub fn of_profile(combined: &Combined, query: &Query, opening: Opening) -> Result<String, QueryError> {
    let mut page = Page::new(combined, query)?;
    combined.dense_samples().for_each(|sample| page.add_dense(sample));
    page.finish(opening)
}

/// For a profile that has only spans, as libvips's does. Nested spans stand in for calls.
pub fn of_timeline(timeline: &Timeline, measure: Option<&MeasureName>) -> Result<String, QueryError> {
    let mut rows = Rows::new(timeline.end);
    let mut data = gates::describe(timeline, &mut rows);
    match measure {
        None => {}
        Some(name @ (MeasureName::Wait | MeasureName::Wall)) => data["measure"] = name.to_string().into(),
        Some(name) => return Err(QueryError::NoSuchMeasure { wanted: name.to_string(), held: "wait, wall".into() }),
    }
    Ok(page(data, timeline, rows, Opening::default()))
}

/// Each node's parent, or -1, and its place.
fn describe_nodes(nodes: &[crate::calls::Node]) -> Value {
    json!({
        "parent": nodes.iter().map(|node| node.parent.map_or(-1, i64::from)).collect::<Value>(),
        "place": nodes.iter().map(|node| node.place).collect::<Value>(),
    })
}
