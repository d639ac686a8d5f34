//! One row of the summary, within a number of columns.

use crate::text::{FAINT, HEADING, LOCATION, WARM, duration, heat, paint};
use crate::{Callee, Extra, MeasureName, Row, Site, Table, fit, processes};
use scoville_profile::text::{file_name, printable};
use std::fmt::Write;
use std::path::{Component, Path};

/// The width of the columns before `what`.
const MARGIN: usize = 27;
/// Less of a source line than this says nothing.
const SHORTEST_SOURCE: usize = 8;

pub struct Rows<'a> {
    pub folder: &'a str,
    pub columns: usize,
}

impl Rows<'_> {
    fn room(&self) -> usize {
        self.columns.saturating_sub(MARGIN)
    }

    pub fn heading(&self, table: &Table, has_cpu: bool, what: &str) -> String {
        let weight = if table.measure.name == MeasureName::Elapsed { "elapsed" } else { table.measure.heading() };
        let columns =
            if has_cpu { format!("{weight:>8} percent      CPU") } else { format!("samples {weight:>9} percent") };
        paint(HEADING, &format!("{columns}  {}", fit::start(what, self.room())))
    }

    pub fn row(&self, table: &Table, row: &Row, cpu_ns: Option<u64>) -> String {
        let percent = table.total.percent(row.amount.weight);
        let what = match &row.extra {
            Extra::Process { main: thread, .. } => {
                let rank = match thread.rank {
                    Some(rank) => format!("rank {rank}: "),
                    // It has its parent's command.
                    None if thread.is_forked => format!("fork {}: ", thread.pid),
                    None => String::new(),
                };
                paint(HEADING, &format!("{rank}{}", processes::gist(thread, self.room().saturating_sub(rank.len()))))
            }
            Extra::Mine { .. } => self.own_line(row),
            _ => self.function(row),
        };
        let (weight, share) = (table.measure.amount(row.amount.weight), format!("{percent:>6.1}%"));
        let share = paint(heat(percent), &share);
        match cpu_ns {
            Some(cpu_ns) => format!("{weight:>8} {share} {:>8}  {what}", duration(cpu_ns)),
            None => format!("{:>7} {weight:>9} {share}  {what}", row.amount.samples),
        }
    }

    fn own_line(&self, row: &Row) -> String {
        let (site, mut room) = (&row.site, self.room());
        let name = printable(site.function.unwrap_or_default());
        let (mut out, used) = match site.line.and_then(|_| self.location(site, room * 2 / 5, room)) {
            Some(location) => location,
            None => {
                let name = fit::function(&name, room * 3 / 5);
                (paint(HEADING, &name), fit::width(&name))
            }
        };
        room = room.saturating_sub(used);
        let source = site.text.filter(|text| !text.is_empty()).map(|text| text.replace('\t', " "));
        let after = match (row.wait_note(room / 3), row.main_callee()) {
            (Some(note), _) => note,
            (None, Some(callee)) if room > SHORTEST_SOURCE + 5 => callee_note(row, callee, source.as_deref(), room),
            _ => String::new(),
        };
        let after = Some(after).filter(|after| !after.is_empty() && fit::width(after) + 2 <= room);
        room = room.saturating_sub(after.as_ref().map_or(0, |after| fit::width(after) + 2) + 2);
        let is_named = !name.is_empty() && !name.starts_with('<');
        match source {
            _ if room < SHORTEST_SOURCE || site.line.is_none() => {}
            Some(text) if is_named && fit::width(&name) + 2 + fit::width(&printable(&text)) <= room => {
                out += &format!("  {}  {}", paint(HEADING, &name), printable(&text));
            }
            Some(text) => out += &format!("  {}", fit::start(&printable(&text), room)),
            None => out += &format!("  {}", paint(HEADING, &fit::function(&name, room))),
        }
        out + &after.map(|after| format!("  {}", paint(WARM, &after))).unwrap_or_default()
    }

    fn function(&self, row: &Row) -> String {
        let site = &row.site;
        let wait = row.wait_note(self.room() / 3).map(|note| format!("  {note}")).unwrap_or_default();
        let room = self.room().saturating_sub(fit::width(&wait));
        let name = fit::function(&printable(site.function.unwrap_or_default()), room);
        let room = room.saturating_sub(fit::width(&name) + 2);
        let fits = |text: &str| fit::width(&printable(text)) <= room;
        let module = site.module.as_deref().filter(|module| !name.contains("+0x") && fits(module));
        let has_room = site.file.is_some_and(|file| fits(&format!("…/{}:0000", file_name(file))));
        let location = self.location(site, room.min(36), room).filter(|_| has_room).map(|(location, _)| location);
        let under =
            row.under.filter(|_| room > 12).map(|name| format!("under {}", fit::function(&printable(name), room - 6)));
        let after = under.or(location).or(module.map(|module| paint(FAINT, module)));
        paint(HEADING, &name) + &after.map(|after| format!("  {after}")).unwrap_or_default() + &paint(WARM, &wait)
    }

    /// `path:line` with its width. The path loses folders to fit `wanted`, and more to fit `most`.
    /// One that has lost any is a link to the whole.
    fn location(&self, site: &Site, wanted: usize, most: usize) -> Option<(String, usize)> {
        let (file, line) = (site.file?, site.line.map(|line| format!(":{line}")).unwrap_or_default());
        let whole = format!("{}{line}", printable(&self.path(file)));
        let least = fit::width(&printable(file_name(file))) + line.len() + 2;
        let shown = fit::path(&whole, wanted.max(least).min(most));
        let painted = paint(LOCATION, &shown);
        let is_linked = shown != whole && file.starts_with('/');
        Some((if is_linked { link(file, &painted) } else { painted }, fit::width(&shown)))
    }

    /// The shorter of a path and the way to it from the reader's folder.
    pub fn path(&self, path: &str) -> String {
        let (target, folder) = (Path::new(path), Path::new(self.folder));
        let shared = target.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
        let up = folder.components().skip(shared).map(|_| Component::ParentDir);
        let relative: std::path::PathBuf = up.chain(target.components().skip(shared)).collect();
        let relative =
            relative.to_str().filter(|relative| target.is_absolute() && shared > 0 && relative.len() < path.len());
        relative.unwrap_or(path).to_owned()
    }
}

/// A terminal's hyperlink, OSC 8. Like colour, it reaches only a terminal.
fn link(path: &str, text: &str) -> String {
    let mut address = String::new();
    for byte in path.bytes() {
        match byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte) {
            true => address.push(byte.into()),
            false => drop(write!(address, "%{byte:02X}")),
        }
    }
    format!("\x1b]8;;file://{address}\x07{text}\x1b]8;;\x07")
}

fn callee_note(row: &Row, callee: &Callee, source: Option<&str>, room: usize) -> String {
    let share = |weight: u64| match weight as f64 * 100.0 / row.amount.weight.max(1) as f64 {
        share if share < 70.0 && room > 30 => format!(" ({share:.0}%)"),
        _ => String::new(),
    };
    let whole = callee.with_operator(source).map(|(name, weight)| format!("-> {}{}", printable(&name), share(weight)));
    whole.filter(|note| fit::width(note) + 2 * SHORTEST_SOURCE <= room).unwrap_or_else(|| {
        // A line that only calls it says no more than its name does.
        let longest = (room - 5).saturating_sub(source.map_or(0, |text| fit::width(text) + 2));
        let share = share(callee.weight);
        let longest = longest.max((room - 5).min(24)) - share.len();
        format!("-> {}{share}", fit::function(&printable(callee.function), longest))
    })
}
