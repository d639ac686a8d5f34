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

struct Bar {
    function: FunctionId,
    depth: usize,
    start: u64,
    weight: u64,
}

/// Calls of one function from one caller make one bar, whatever their lines. Also returns the total.
fn bars(selected: &Selected) -> (Vec<Bar>, u64) {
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
    let least = (weights[top] as f64 * NARROWEST / WIDTH) as u64;
    let (mut bars, mut pending) = (Vec::new(), vec![(top, 0, 0u64)]);
    while let Some((parent, depth, mut start)) = pending.pop() {
        children[parent].sort_by_key(|&id| &selected.profile.names.functions[merged.items[id].1 as usize].name);
        for &id in &children[parent] {
            if weights[id] > least && depth < DEEPEST {
                bars.push(Bar { function: merged.items[id].1, depth, start, weight: weights[id] });
                pending.push((id, depth + 1, start));
            }
            start = start.saturating_add(weights[id]);
        }
    }
    (bars, weights[top])
}

pub fn draw(selected: &Selected) -> String {
    let ((bars, total), measure) = (bars(selected), &selected.selection.measure);
    let height = HEADER + ROW * bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(0) + 10;
    let title = format!("{} {}: {}", measure.amount(total), measure.describe(), selected.combined.title());
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{height}\" viewBox=\"0 0 {0} {height}\" \
         font-family=\"'DejaVu Sans Mono',Menlo,Consolas,monospace\" font-size=\"11\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/><text x=\"{MARGIN}\" y=\"20\">{1}</text>\n",
        WIDTH + 2.0 * MARGIN,
        label(&title, WIDTH).unwrap_or_default()
    );
    let (scale, mut languages) = (WIDTH / total.max(1) as f64, BTreeSet::new());
    for bar in &bars {
        let function = &selected.profile.names.functions[bar.function as usize];
        languages.insert(&*function.language);
        let (x, y, width) =
            (MARGIN + bar.start as f64 * scale, height - 10 - ROW * (bar.depth + 1), bar.weight as f64 * scale);
        let _ = write!(
            out,
            "<g><title>{} ({}, {:.2}%)</title><rect x=\"{x:.2}\" y=\"{y}\" width=\"{:.2}\" height=\"{}\" fill=\"{}\"/>",
            escape(&function.name),
            measure.amount(bar.weight),
            width * 100.0 / WIDTH,
            if width > 3.0 { width - 1.0 } else { width },
            ROW - 1,
            colour(&function.language)
        );
        if let Some(text) = label(&function.name, width - 6.0) {
            let _ = write!(out, "<text x=\"{:.1}\" y=\"{}\">{text}</text>", x + 3.0, y + 12);
        }
        out.push_str("</g>\n");
    }
    let mut x = MARGIN;
    for language in languages.into_iter().filter(|language| !language.is_empty()) {
        let (fill, text) = (colour(language), escape(language));
        let _ = writeln!(
            out,
            "<path d=\"M{x:.0} 30h12v12h-12z\" fill=\"{fill}\"/><text x=\"{:.0}\" y=\"40\">{text}</text>",
            x + 16.0
        );
        x += 36.0 + language.len() as f64 * CHARACTER_WIDTH;
    }
    out + "</svg>\n"
}
