//! A flame graph as an SVG with no script, so that it shows wherever pictures do.

use crate::calls::Selected;
use scoville_profile::{FunctionId, Numbered};
use scoville_report::markup::{CHARACTER_WIDTH, escape, label};
use std::collections::BTreeSet;
use std::fmt::Write;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const HEADER: usize = 56;
const NARROWEST: f64 = 0.25;
const DEEPEST: usize = 500;

/// Light enough for black text. The HTML report uses them too.
pub fn colour(language: &str) -> &'static str {
    match (language, scoville_runtimes::language(language).and_then(|language| language.colour)) {
        (_, Some(colour)) => colour.fill,
        ("jit", _) => "#bdb2f0",
        ("kernel", _) => "#aab4c0",
        ("", _) => "#dcdcdc",
        _ => "#dfc9a8",
    }
}

pub struct Bar {
    pub function: FunctionId,
    /// The index of an earlier bar.
    pub parent: Option<usize>,
    depth: usize,
    start: u64,
    pub weight: u64,
}

/// A bar that is drawn.
pub struct Shown<'b> {
    pub bar: &'b Bar,
    pub fill: String,
    /// Its figures, for its tooltip.
    pub figures: String,
}

/// Calls of one function from one caller make one bar, whatever their lines. Also returns the total.
pub fn bars(selected: &Selected) -> (Vec<Bar>, u64) {
    let (mut merged, mut of_node) = (Numbered::<(Option<u32>, FunctionId)>::default(), Vec::new());
    for node in &selected.calls.nodes.items {
        of_node
            .push(merged.id((node.parent.map(|parent| of_node[parent as usize]), selected.place(node.place).function)));
    }
    let top = merged.items.len();
    let (mut weights, mut children) = (vec![0u64; top + 1], vec![Vec::new(); top + 1]);
    for ((node, ()), amount) in selected.sums(|_| ()) {
        let weight = &mut weights[of_node[node as usize] as usize];
        *weight = weight.saturating_add(amount.weight);
    }
    for (id, (parent, _)) in merged.items.iter().enumerate().rev() {
        let parent = parent.map_or(top, |parent| parent as usize);
        weights[parent] = weights[parent].saturating_add(weights[id]);
        children[parent].push(id);
    }
    let (mut bars, mut pending) = (Vec::new(), vec![(top, None, 0, 0u64)]);
    while let Some((parent, parent_bar, depth, mut start)) = pending.pop() {
        children[parent].sort_by_key(|&id| &selected.profile.names.functions[merged.items[id].1 as usize].name);
        for &id in &children[parent] {
            if weights[id] > 0 && depth < DEEPEST {
                pending.push((id, Some(bars.len()), depth + 1, start));
                bars.push(Bar { function: merged.items[id].1, parent: parent_bar, depth, start, weight: weights[id] });
            }
            start = start.saturating_add(weights[id]);
        }
    }
    (bars, weights[top])
}

pub fn draw(selected: &Selected) -> String {
    let ((bars, total), measure) = (bars(selected), &selected.selection.measure);
    let title = format!("{} {}: {}", measure.amount(total), measure.describe(), selected.combined.title());
    let language = |bar: &Bar| &*selected.profile.names.functions[bar.function as usize].language;
    let show = |bar| Shown {
        bar,
        fill: colour(language(bar)).to_owned(),
        figures: format!("{}, {:.2}%", measure.amount(bar.weight), bar.weight as f64 * 100.0 / total as f64),
    };
    let least = (total as f64 * NARROWEST / WIDTH) as u64;
    let shown: Vec<Shown> = bars.iter().filter(|bar| bar.weight > least).map(show).collect();
    let languages: BTreeSet<&str> = shown.iter().map(|shown| language(shown.bar)).collect();
    let legend = languages.into_iter().filter(|it| !it.is_empty()).map(|it| (colour(it).to_owned(), it));
    picture(selected, &title, &shown, total, legend)
}

/// `full_width` is the weight that fills a row. `legend` has fills with their meanings.
pub fn picture<'a>(
    selected: &Selected,
    title: &str,
    shown: &[Shown],
    full_width: u64,
    legend: impl Iterator<Item = (String, &'a str)>,
) -> String {
    let height = HEADER + ROW * shown.iter().map(|shown| shown.bar.depth + 1).max().unwrap_or(0) + 10;
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{height}\" viewBox=\"0 0 {0} {height}\" \
         font-family=\"'DejaVu Sans Mono',Menlo,Consolas,monospace\" font-size=\"11\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/><text x=\"{MARGIN}\" y=\"20\">{1}</text>\n",
        WIDTH + 2.0 * MARGIN,
        label(title, WIDTH).unwrap_or_default()
    );
    let scale = WIDTH / full_width.max(1) as f64;
    for Shown { bar, fill, figures } in shown {
        let name = &selected.profile.names.functions[bar.function as usize].name;
        let (x, y, width) =
            (MARGIN + bar.start as f64 * scale, height - 10 - ROW * (bar.depth + 1), bar.weight as f64 * scale);
        let _ = write!(
            out,
            "<g><title>{} ({figures})</title><rect x=\"{x:.2}\" y=\"{y}\" width=\"{:.2}\" height=\"{}\" fill=\"{fill}\"/>",
            escape(name),
            if width > 3.0 { width - 1.0 } else { width },
            ROW - 1,
        );
        if let Some(text) = label(name, width - 6.0) {
            let _ = write!(out, "<text x=\"{:.1}\" y=\"{}\">{text}</text>", x + 3.0, y + 12);
        }
        out.push_str("</g>\n");
    }
    let mut x = MARGIN;
    for (fill, meaning) in legend {
        let _ = writeln!(
            out,
            "<path d=\"M{x:.0} 30h12v12h-12z\" fill=\"{fill}\"/><text x=\"{:.0}\" y=\"40\">{}</text>",
            x + 16.0,
            escape(meaning)
        );
        x += 36.0 + meaning.len() as f64 * CHARACTER_WIDTH;
    }
    out + "</svg>\n"
}
