//! Shares a terminal's columns out among the parts of one row.

use crate::Name;
use crate::fit::{self, width};
use crate::text::paint;
use anstyle::Style;
use scoville_profile::text::{file_name, printable};

const GAP: &str = "  ";
/// Less of a text than this says nothing.
const SHORTEST_TEXT: usize = 16;
/// Texts and names get this much before any part gets all that it wants.
const AMPLE: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Function,
    Path,
    Fixed,
}

pub struct Part {
    kind: Kind,
    style: Style,
    text: String,
    /// They are never cut.
    around: [String; 2],
    /// The columns of `text`.
    room: usize,
    most: usize,
    is_optional: bool,
}

impl Part {
    fn new(kind: Kind, style: Style, text: &str, least: usize, most: usize) -> Self {
        let text = printable(text).into_owned();
        let most = width(&text).min(most);
        Self { kind, style, text, around: Default::default(), room: least.min(most), most, is_optional: false }
    }

    pub fn text(style: Style, text: &str) -> Self {
        Self::new(Kind::Text, style, &text.replace('\t', " "), SHORTEST_TEXT, 100)
    }

    /// Even where there is room, it gets at most `most` columns.
    pub fn function(style: Style, name: &str, most: usize) -> Self {
        let least = width(&Name::of(&printable(name)).own) + 1;
        Self::new(Kind::Function, style, name, least, most)
    }

    pub fn path(style: Style, path: &str) -> Self {
        Self::new(Kind::Path, style, path, width(&printable(file_name(path))) + 2, usize::MAX)
    }

    pub fn fixed(style: Style, text: &str) -> Self {
        Self::new(Kind::Fixed, style, text, usize::MAX, usize::MAX)
    }

    pub fn between(self, before: &str, after: &str) -> Self {
        Self { around: [before, after].map(String::from), ..self }
    }

    /// It is left out where it would need another line.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    fn cut(&self) -> String {
        let cut = match self.kind {
            Kind::Function => fit::function,
            Kind::Path => fit::path,
            Kind::Text | Kind::Fixed => fit::start,
        };
        format!("{}{}{}", self.around[0], cut(&self.text, self.room), self.around[1])
    }
}

fn width_of(parts: &[Part]) -> usize {
    parts.iter().map(|part| width(&part.cut()) + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
}

fn line(parts: &mut [Part], columns: usize) -> String {
    let turns = [Kind::Text, Kind::Function].map(|kind| (kind, AMPLE));
    let last_turns = [Kind::Text, Kind::Path, Kind::Function].map(|kind| (kind, usize::MAX));
    for (kind, enough) in turns.into_iter().chain(last_turns) {
        for index in 0..parts.len() {
            let (spare, part) = (columns.saturating_sub(width_of(parts)), &mut parts[index]);
            if part.kind == kind {
                let used = width(&part.cut()) - width(&part.around.concat());
                part.room = used.saturating_add(spare).min(part.most.min(enough).max(part.room));
            }
        }
    }
    if let [only] = parts {
        only.room = only.room.min(columns.saturating_sub(width(&only.around.concat())));
    }
    parts.iter().map(|part| paint(part.style, &part.cut())).collect::<Vec<_>>().join(GAP)
}

/// The parts of a row that begins after `margin` columns. Those that do not fit even when cut go on a further line.
pub fn row(mut parts: Vec<Part>, margin: usize, columns: usize) -> String {
    let mut room = columns.saturating_sub(margin);
    while width_of(&parts) > room
        && let Some(index) = parts.iter().rposition(|part| part.is_optional)
    {
        parts.remove(index);
    }
    let (mut lines, mut rest, indent) = (Vec::new(), &mut parts[..], (margin + 2).min(columns / 5));
    while !rest.is_empty() {
        let count = (1..=rest.len()).take_while(|&count| width_of(&rest[..count]) <= room).count();
        let (here, later) = rest.split_at_mut(if lines.is_empty() { count } else { count.max(1) });
        lines.push(line(here, room));
        (rest, room) = (later, columns - indent);
    }
    lines.join(&format!("\n{:indent$}", ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(columns: usize) -> String {
        let plain = Style::new();
        let parts = vec![
            Part::path(plain, "/home/user/shop/src/cart.cpp:12"),
            Part::function(plain, "shop::Cart<std::string>::total", 120),
            Part::text(plain, "for (auto &item : items) sum += item.price;").optional(),
            Part::function(plain, "std::accumulate<int>", 60).between("-> ", " (80%)"),
        ];
        row(parts, 0, columns)
    }

    #[test]
    fn folders_and_scopes_go_before_the_source_and_that_before_any_name() {
        assert!(shown(usize::MAX).starts_with("/home/user/shop/src/cart.cpp:12  shop::Cart<std::string>::total  for"));
        assert_eq!(shown(80), "…/cart.cpp:12  …total  for (auto &item : items) sum += it…  -> …accumulate (80%)");
        assert_eq!(shown(44), "…/cart.cpp:12  …total  -> …accumulate (80%)");
    }

    #[test]
    fn every_width_is_kept_to_and_keeps_each_name() {
        for columns in 30..160 {
            let shown = shown(columns);
            assert!(shown.lines().all(|line| width(line) <= columns), "{shown}");
            assert!(["cart.cpp:12", "total", "accumulate"].iter().all(|name| shown.contains(name)), "{shown}");
        }
    }
}
