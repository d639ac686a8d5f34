//! The timeline's numbers as text.

use crate::{Operation, Overlap, Summary, ThreadRow};
use scoville_profile::text::printable;
use scoville_report::fit;
use scoville_report::text::{FAINT, HEADING, Printer, paint, shortened};
use std::fmt::Write;

const LONGEST_THREAD_NAME: usize = 40;
const SHORTEST_THREAD_NAME: usize = 12;
/// The width of the columns before an operation's name.
const MARGIN: usize = 12;

fn mebibytes(bytes: i64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// `limit` is the most rows in each list of operations. Without one, short threads are listed too.
pub fn of(printer: &Printer, summary: &Summary, limit: Option<usize>) -> String {
    let mut out = format!("{} events, total time {:.6} s\n", summary.events, summary.total_s);
    threads(printer, summary, limit.is_none(), &mut out);
    if !summary.memory.is_empty() {
        out.push('\n');
    }
    for memory in &summary.memory {
        let [peak, last] = [memory.peak_bytes, memory.final_bytes].map(mebibytes);
        let _ = writeln!(out, "{} memory: peak {peak:.1} MiB, at the end {last:.1} MiB", memory.name);
        if memory.name == "counted" && memory.final_bytes > 0 {
            let note = "What is left at the end need not be a leak: it may be freed after a thread's last record.";
            out += &printer.prose(FAINT, note);
        }
    }
    for (heading, list) in [("longest waits", &summary.waits), ("work", &summary.work), ("spans", &summary.spans)] {
        operations(printer, heading, list, limit, &mut out);
    }
    if !summary.overlaps.is_empty() {
        let _ = writeln!(out, "\n{}", paint(HEADING, "overlaps, whose time counts toward the inner span"));
    }
    for overlap in summary.overlaps.iter().take(limit.unwrap_or(usize::MAX)) {
        let Overlap { thread, outer, inner, count, first_s } = overlap;
        let line = printable(&format!("{thread}: {inner} inside {outer}, first at {first_s:.6} s")).into_owned();
        let lines = fit::paragraph(&line, printer.columns - MARGIN, "");
        let _ = writeln!(out, "{count:>9}x  {}", lines.join(&format!("\n{:MARGIN$}", "")));
    }
    more(summary.overlaps.len(), limit, &mut out);
    if !summary.findings.is_empty() {
        out.push('\n');
    }
    out + &printer.findings(summary.findings)
}

fn more(count: usize, limit: Option<usize>, out: &mut String) {
    if let Some(limit) = limit.filter(|&limit| count > limit) {
        let _ = writeln!(out, "{}", paint(FAINT, &format!("{:>10} more (-n 0 shows all)", count - limit)));
    }
}

fn threads(printer: &Printer, summary: &Summary, with_short: bool, out: &mut String) {
    let (rows, short): (Vec<&ThreadRow>, Vec<_>) = summary.threads.iter().partition(|row| with_short || !row.short);
    let has_ready = rows.iter().any(|row| row.ready_percent.is_some());
    let has_path = rows.iter().any(|row| row.path_percent.is_some());
    let has_memory = summary.memory.iter().any(|memory| memory.name == "counted");
    let mut shown = [true, true, true, has_ready, true, has_path, has_memory, has_memory];
    let room = |shown: [bool; 8]| printer.columns.saturating_sub(10 * shown.iter().filter(|&&it| it).count());
    // On a narrow terminal, the columns go that the others imply or that say least.
    for column in [4, 6, 3, 7, 5, 0] {
        shown[column] &= room(shown) >= SHORTEST_THREAD_NAME;
    }
    let name = |row: &ThreadRow| shortened(&printable(row.name), LONGEST_THREAD_NAME.min(room(shown)));
    let width = rows.iter().map(|row| name(row).chars().count()).fold("thread".len(), usize::max);
    let line = |name: &str, cells: [String; 8]| {
        let cells = cells.iter().zip(shown).filter(|&(_, is_shown)| is_shown);
        cells.fold(format!("{name:width$}"), |line, (cell, _)| format!("{line} {cell:>9}"))
    };
    let headings = ["alive s", "wait%", "work%", "ready%", "unknown%", "path%", "mem MiB", "peak MiB"];
    let _ = writeln!(out, "\n{}", paint(HEADING, &line("thread", headings.map(String::from))));
    for row in &rows {
        let figure = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.1}"));
        let cells = [
            format!("{:.*}", if row.alive_s < 0.01 { 4 } else { 2 }, row.alive_s),
            figure(row.wait_percent),
            figure(Some(row.work_percent)),
            figure(row.ready_percent),
            figure(Some(row.unknown_percent)),
            figure(row.path_percent),
            figure(Some(mebibytes(row.bytes))),
            figure(Some(mebibytes(row.peak_bytes))),
        ];
        let _ = writeln!(out, "{}", line(&name(row), cells));
    }
    if !short.is_empty() {
        let (count, alive) = (short.len(), short.iter().map(|row| row.alive_s).sum::<f64>());
        let note = format!("{count} more that lived under 10 ms, {alive:.3} s in all (-n 0 shows them)");
        *out += &printer.prose(FAINT, &note);
    }
    if rows.iter().any(|row| row.wait_percent.is_none()) {
        *out +=
            &printer.prose(FAINT, "Record with `scoville --waits` to see what the unknown time was spent waiting for.");
    }
}

fn operations(printer: &Printer, heading: &str, list: &[Operation], limit: Option<usize>, out: &mut String) {
    if !list.is_empty() {
        let _ = writeln!(out, "\n{}", paint(HEADING, &format!("   seconds  {heading}")));
    }
    for operation in list.iter().take(limit.unwrap_or(usize::MAX)) {
        // A wait's name is a phrase, which ends in its line and its target.
        let cut = if heading == "work" { fit::function } else { shortened };
        let name = cut(&printable(operation.name), (printer.columns - MARGIN).min(160));
        let _ = writeln!(out, "{:>10.3}  {name}", operation.seconds);
    }
    more(list.len(), limit, out);
}
