//! The timeline as a picture.

use crate::pixels::{Block, Grid};
use crate::summary::seconds;
use crate::{Basis, Interval, Kind, Lane, Timeline};
use scoville_report::markup::{CHARACTER_WIDTH, escape, label};
use scoville_report::text::{bytes, duration};
use std::fmt::Write;

const LEFT: usize = 180;
const COLUMNS: usize = 1100;
const WIDTH: usize = LEFT + COLUMNS + 40;
const STATE_HEIGHT: usize = 18;
const ROW_HEIGHT: usize = 14;
const MEMORY_HEIGHT: usize = 110;
const MOST_LANES: usize = 64;
/// With more blocks than this in the picture, each stands for more time.
const MOST_BLOCKS: usize = 40_000;
const CURVE_STYLES: [&str; 3] = ["", "6 3", "2 2"];

/// Okabe and Ito's colours, which stay apart for the colour-blind.
const STYLE: &str = "text{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#222}\
    .work{fill:#0072b2}.ready{fill:#cc79a7}.wait{fill:#e69f00}.span{fill:#b9c2cc}.alive{fill:#ececec}.mark{fill:#222}.path{fill:#d55e00}\
    .rows .work{fill:#9ccbe8}.rows .wait{fill:#f6dca0}.rule{stroke:#ddd}.curve{fill:none;stroke:#007a59;stroke-width:1.5}";

struct Picture<'t> {
    timeline: &'t Timeline,
    grid: Grid,
    body: String,
    /// How far down it has been drawn.
    y: usize,
}

pub fn draw(timeline: &Timeline) -> String {
    let mut picture = Picture { timeline, grid: Grid::new(timeline.end, COLUMNS), body: String::new(), y: 22 };
    let title = format!("{}: {} events in {}", timeline.title, timeline.events, duration(timeline.end));
    picture.text(10.0, 20, &title, WIDTH as f64 - 20.0);
    picture.legend();
    let top = picture.y;
    picture.lanes();
    picture.memory();
    let axis = picture.axis(top);
    let height = picture.y + 34;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\">\n\
         <title>{}</title><style>{STYLE}</style><rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{axis}{}</svg>\n",
        escape(&title),
        picture.body
    )
}

/// The path data for steps that begin at the pen, one column wide each.
fn steps(heights: impl Iterator<Item = i64>) -> String {
    let (mut data, mut level, mut run) = (String::new(), 0, 0);
    for height in heights {
        if height != level {
            let _ = write!(data, "h{run}v{}", level - height);
            (level, run) = (height, 0);
        }
        run += 1;
    }
    data + &format!("h{run}")
}

/// 1, 2 or 5 times a power of ten, and at least `least`.
fn round_step(least: u64) -> u64 {
    let power = 10u64.pow(least.max(1).ilog10());
    [1, 2, 5]
        .into_iter()
        .map(|factor| power.saturating_mul(factor))
        .find(|&step| step >= least)
        .unwrap_or(power.saturating_mul(10))
}

impl Picture<'_> {
    fn x(&self, time: u64) -> f64 {
        LEFT as f64 + self.grid.position(time)
    }

    fn text(&mut self, x: f64, y: usize, text: &str, room: f64) {
        if let Some(text) = label(text, room) {
            let _ = writeln!(self.body, "<text x=\"{x:.0}\" y=\"{y}\">{text}</text>");
        }
    }

    fn name_inside(&mut self, interval: &Interval, baseline: usize) {
        let (x, width) = (self.x(interval.start), self.x(interval.end) - self.x(interval.start));
        if width >= 50.0 {
            self.text(x + 3.0, baseline, &self.timeline.names[interval.name as usize], width - 6.0);
        }
    }

    fn path(&mut self, class: &str, data: &str) {
        if !data.is_empty() {
            let _ = writeln!(self.body, "<path class=\"{class}\" d=\"{data}\"/>");
        }
    }

    fn legend(&mut self) {
        let lanes = &self.timeline.lanes;
        let occurs =
            |kind| lanes.iter().flat_map(|lane| lane.states.iter().chain(&lane.spans)).any(|one| one.kind == kind);
        let kinds = Kind::ALL.into_iter().filter(|&kind| occurs(kind)).map(|kind| (kind.name(), kind.name()));
        let marks = lanes.iter().any(|lane| !lane.memory.is_empty()).then_some(("mark", "memory event"));
        let path = lanes.iter().any(|lane| !lane.critical.is_empty()).then_some(("path", "critical path"));
        let mut x = LEFT as f64;
        for (class, name) in kinds.chain([("alive", "unknown")]).chain(path).chain(marks) {
            self.path(class, &format!("M{x:.0} 32h12v12h-12z"));
            self.text(x + 17.0, 42, name, f64::MAX);
            x += 40.0 + name.len() as f64 * CHARACTER_WIDTH;
        }
        if lanes.iter().any(|lane| !lane.spans.is_empty()) {
            self.text(x, 42, "Under each thread, paler: its spans, outermost first.", f64::MAX);
        }
        self.y = 56;
    }

    fn lanes(&mut self) {
        let timeline = self.timeline;
        let shown: Vec<&Lane> = timeline
            .main_lanes(timeline.shortest_listed(), MOST_LANES)
            .into_iter()
            .map(|lane| &timeline.lanes[lane])
            .collect();
        let blocks = self.grid.blocks(shown.iter().copied(), 2, MOST_BLOCKS);
        for (lane, rows) in shown.iter().zip(blocks) {
            self.states(lane);
            self.body.push_str("<g class=\"rows\">");
            rows.iter().for_each(|row| self.row(row));
            self.body.push_str("</g>\n");
            self.y += 8;
        }
        if shown.len() < timeline.lanes.len() {
            let note = format!("{} short or less busy threads are not drawn.", timeline.lanes.len() - shown.len());
            self.text(LEFT as f64, self.y + 10, &note, f64::MAX);
            self.y += 20;
        }
    }

    fn states(&mut self, lane: &Lane) {
        self.text(10.0, self.y + 13, &lane.name, LEFT as f64 - 16.0);
        let (start, end, bottom) = (self.x(lane.start), self.x(lane.end), self.y + STATE_HEIGHT);
        self.path("alive", &format!("M{start:.1} {}H{end:.1}V{bottom}H{start:.1}z", self.y));
        let shares = self.grid.shares(lane);
        // Stacked, by drawing the taller sums first.
        for kind in [Kind::Wait, Kind::Ready, Kind::Work] {
            if shares.iter().any(|share| share[kind as usize] > 0.0) {
                let height = |share: &[f32; 3]| {
                    (share[..=kind as usize].iter().sum::<f32>() * STATE_HEIGHT as f32).round() as i64
                };
                self.path(kind.name(), &format!("M{LEFT} {bottom}{}V{bottom}z", steps(shares.iter().map(height))));
            }
        }
        // Where waits come from spans, the rows below name them.
        let waits = lane.states.iter().filter(|state| state.kind == Kind::Wait && lane.basis != Basis::Spans);
        waits.for_each(|wait| self.name_inside(wait, bottom - 5));
        self.y = bottom + 1;
        if !lane.critical.is_empty() {
            let heights = self.grid.critical_shares(lane).into_iter().map(|share| (4.0 * share).round() as i64);
            self.path("path", &format!("M{LEFT} {0}{1}V{0}z", self.y + 4, steps(heights)));
            self.y += 5;
        }
        let marks = self.grid.memory_marks(lane);
        if !marks.is_empty() {
            let heights = (0..COLUMNS).map(|column| if marks.binary_search(&column).is_ok() { 4 } else { 0 });
            self.path("mark", &format!("M{LEFT} {0}{1}V{0}z", self.y + 4, steps(heights)));
            self.y += 5;
        }
    }

    fn row(&mut self, blocks: &[Block]) {
        let (grid, top, height) = (self.grid, self.y, ROW_HEIGHT - 1);
        let place = |block: &Block| {
            let start = grid.position(block.extent.start);
            (LEFT as f64 + start, grid.position(block.extent.end) - start)
        };
        for kind in Kind::ALL {
            let mut data = String::new();
            for (x, width) in blocks.iter().filter(|block| block.extent.kind == kind).map(place) {
                let width = if width > 4.0 { width - 0.7 } else { width };
                if width >= 0.05 {
                    let _ = write!(data, "M{x:.1} {top}v{height}h{width:.1}V{top}z");
                }
            }
            self.path(kind.name(), &data);
        }
        blocks.iter().filter(|block| block.count == 1).for_each(|block| self.name_inside(&block.extent, top + 10));
        self.y += ROW_HEIGHT;
    }

    fn memory(&mut self) {
        let curves = &self.timeline.curves;
        let Some(peak) = curves.iter().map(|curve| curve.peak()).max() else { return };
        self.text(10.0, self.y + 14, "memory", f64::MAX);
        let bottom = self.y + 28 + MEMORY_HEIGHT;
        let height = |level: i64| (level.max(0) as f64 * MEMORY_HEIGHT as f64 / peak.max(1) as f64).round() as i64;
        for level in [0, peak / 2, peak] {
            let (y, text) = (bottom - height(level) as usize, bytes(level as u64));
            self.path("rule", &format!("M{LEFT} {y}h{COLUMNS}"));
            self.text(LEFT as f64 - 6.0 - text.len() as f64 * CHARACTER_WIDTH, y + 4, &text, f64::MAX);
        }
        for (index, (curve, dashes)) in curves.iter().zip(CURVE_STYLES).enumerate() {
            let (data, x) = (steps(self.grid.levels(curve).into_iter().map(height)), LEFT + index * 260);
            let key = format!("M{x} {}h24", self.y + 10);
            let _ = writeln!(
                self.body,
                "<path class=\"curve\" stroke-dasharray=\"{dashes}\" d=\"{key}M{LEFT} {bottom}{data}\"/>"
            );
            self.text(
                x as f64 + 30.0,
                self.y + 14,
                &format!("{}, peak {}", curve.name, bytes(curve.peak() as u64)),
                225.0,
            );
        }
        self.y = bottom + 4;
    }

    /// Writes the labels, and returns the lines that belong behind everything else.
    fn axis(&mut self, top: usize) -> String {
        let step = round_step(self.timeline.end / 10);
        let decimals = 9usize.saturating_sub(step.ilog10() as usize);
        let mut lines = String::new();
        self.text(10.0, self.y + 18, "time", f64::MAX);
        for time in (0..=self.timeline.end / step).map(|tick| tick * step) {
            let (x, text) = (self.x(time), format!("{:.decimals$} s", seconds(time)));
            let _ = write!(lines, "M{x:.1} {top}V{}", self.y + 5);
            self.text(x - text.len() as f64 * CHARACTER_WIDTH / 2.0, self.y + 18, &text, f64::MAX);
        }
        format!("<path class=\"rule\" d=\"{lines}\"/>\n")
    }
}
