//! The HTML report: one file that holds the page in `page/` and its data.

mod data;
mod gates;
mod lanes;
mod nodes;
mod program;
mod rows;
mod stacks;

use base64::prelude::{BASE64_STANDARD, Engine};
use data::Data;
use rows::Rows;
use scoville_profile::{Sample, SampleType, held};
use scoville_report::{Amount, Combined, MeasureName, Query, QueryError, Stacks};
use scoville_timeline::Timeline;
use serde_json::{Map, json};
use stacks::ShownStacks;

/// How the page opens.
#[derive(Clone, Copy)]
pub struct Opening {
    pub is_on_source: bool,
    pub has_assembly: bool,
    pub has_generated: bool,
}

impl Default for Opening {
    fn default() -> Self {
        Self { is_on_source: false, has_assembly: true, has_generated: false }
    }
}

macro_rules! modules {
    ($($name:ident)*) => {
        [$((concat!("page/", stringify!($name), ".js"), include_str!(concat!("../../page/", stringify!($name), ".js")))),*]
    };
}

/// The browser takes each of the page's modules from this import map.
fn import_map() -> String {
    let modules = modules!(
        address assembly calls controls dom flame focus format lanes lines links load main overview run search source spots
        tables timeline tree weights
    );
    let entry = |(name, text): (&str, &str)| {
        let named = BASE64_STANDARD.encode(format!("{text}//# sourceURL={name}"));
        (name.to_owned(), format!("data:text/javascript;base64,{named}").into())
    };
    json!({"imports": Map::from_iter(modules.map(entry))}).to_string()
}

/// All that came from the profile goes in as base64, so no name or source line can be taken for markup.
fn page(data: Data, timeline: &Timeline, rows: Rows, opening: Opening) -> String {
    let data = Data {
        title: timeline.title.clone(),
        opening: data::Start {
            view: if opening.is_on_source { "source" } else { "overview" },
            assembly: opening.has_assembly,
            generated: opening.has_generated,
            ..data.opening
        },
        timeline: lanes::describe(timeline, rows.grid),
        bucket_columns: rows.bucket_columns(),
        ..data
    };
    let data = serde_json::to_vec(&data).expect("it has only lists, numbers and text");
    include_str!("../../page/index.html")
        .replacen("/* style */", include_str!("../../page/style.css"), 1)
        .replacen("/* modules */", &import_map(), 1)
        .replacen("/* data */", &BASE64_STANDARD.encode(crate::gzip(&data)), 1)
        .replacen("/* rows */", &BASE64_STANDARD.encode(rows.encode()), 1)
}

/// A page in the making. It takes the samples of CPU time one by one, so that nobody has to hold them.
struct Page<'p> {
    combined: &'p Combined,
    query: Query,
    shown: ShownStacks<'p>,
    rows: Rows,
    /// For the timeline: each thread's samples of CPU time and of elapsed time, joined within one column.
    runs: Vec<[Vec<Sample>; 2]>,
}

impl<'p> Page<'p> {
    /// The page holds every measure and filters for itself, so the query's filter does not apply.
    fn new(combined: &'p Combined, query: &Query) -> Result<Self, QueryError> {
        let (profile, Query { measure, raw, own, .. }) = (&combined.profile, query.clone());
        let query = Query { measure, raw, own, limit: Some(0), ..Query::default() };
        let (shown, rows) = (ShownStacks::new(Stacks::new(profile, &query)?), Rows::new(Timeline::end_of(combined)));
        let mut page = Self { combined, query, shown, rows, runs: vec![Default::default(); profile.threads.len()] };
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
        let is_cpu = sample.sample_type == SampleType::Cpu;
        let (profile, runs) = (&self.combined.profile, &mut self.runs[sample.thread as usize][usize::from(is_cpu)]);
        // CPU time lies before its sample, and elapsed time after it.
        let before = |sample: &Sample| if is_cpu { sample.weight } else { 0 };
        let column = |sample: &Sample| self.rows.grid.column(sample.time_ns.saturating_sub(before(sample)));
        let is_spinning = |sample: &Sample| profile.is_spinning(sample.stack);
        match runs.last_mut().filter(|run| column(run) == column(&sample) && is_spinning(run) == is_spinning(&sample)) {
            Some(run) => {
                run.time_ns = run.time_ns.saturating_add(before(&sample));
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
        let timeline = Timeline::of_samples(combined, &query, others.chain(runs.iter().flatten().flatten()))?;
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
    let measure = match measure {
        None | Some(MeasureName::Cpu) => "work".to_owned(),
        Some(name @ (MeasureName::Wait | MeasureName::Wall)) => name.to_string(),
        Some(name) => {
            return Err(QueryError::NoSuchMeasure { wanted: name.to_string(), held: "work, wait, wall".into() });
        }
    };
    let mut rows = Rows::new(timeline.end);
    let data = gates::describe(timeline, &mut rows, &measure);
    Ok(page(data, timeline, rows, Opening::default()))
}
