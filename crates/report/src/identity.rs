//! What a row is known by when two programs are compared.

use crate::json::{Each, With, joined, place};
use crate::{Extra, Row, View, processes};
use serde::Serialize;
use serde_json::{Value, json};
use std::borrow::Cow;

const MOST_CALLERS: usize = 8;

/// A generated name without the hashes and the addresses that differ from run to run.
pub fn stable(name: &str) -> Cow<'_, str> {
    const SHORTEST_HASH: usize = 12;
    let (bytes, mut kept, mut kept_until) = (name.as_bytes(), String::new(), 0);
    for (start, pair) in bytes.windows(2).enumerate() {
        let is_digit: fn(&&u8) -> bool = match pair {
            b"__" if start >= kept_until => |byte| byte.is_ascii_digit() || **byte == b'_',
            b"0x" if start >= kept_until => |byte| byte.is_ascii_hexdigit(),
            _ => continue,
        };
        let length = 2 + bytes[start + 2..].iter().take_while(is_digit).count();
        if length >= SHORTEST_HASH {
            kept += &name[kept_until..start];
            kept_until = start + length;
        }
    }
    if kept_until == 0 { name.into() } else { (kept + &name[kept_until..]).into() }
}

/// What a row is known by in both profiles. No path or address is part of it, and a line number only for want of text.
pub fn of<'p>(row: &Row<'p>, view: View) -> Vec<Cow<'p, str>> {
    let site = &row.site;
    let module = || stable(site.module.as_deref().unwrap_or_default()).into_owned().into();
    let function = site.function.map_or_else(module, stable);
    match &row.extra {
        Extra::Phase { name, .. } | Extra::Span { name, .. } => vec![(*name).into()],
        Extra::Thread(thread) => vec![thread.name.clone().into()],
        Extra::Process { main: thread, .. } => {
            let file = processes::files(thread).into_iter().find(|file| !file.starts_with("/tmp/"));
            vec![thread.process_name.clone().into(), file.unwrap_or_default().to_owned().into()]
        }
        Extra::Stack { frames, .. } => frames.iter().map(|frame| stable(frame.function.unwrap_or_default())).collect(),
        Extra::Address { instruction: Some(instruction), .. } => vec![function, (*instruction).into()],
        _ if matches!(view, View::Procedures | View::Regions | View::Modules | View::Tasks | View::Compiled) => {
            vec![function]
        }
        _ => {
            let text = site.text.map(|text| text.split_whitespace().collect::<String>());
            vec![function, text.or(site.line.map(|line| line.to_string())).unwrap_or_default().into()]
        }
    }
}

/// A stack's innermost callers, each after ` < `.
pub(crate) fn callers<'r>(row: &'r Row) -> impl Iterator<Item = &'r str> {
    let frames = if let Extra::Stack { frames, .. } = &row.extra { &frames[..] } else { &[] };
    frames.iter().rev().skip(1).take(MOST_CALLERS).filter_map(|frame| frame.function)
}

/// Its name, without a file, and with nothing that is true of one run only.
pub fn title(row: &Row) -> String {
    let function = row.site.function.or(row.site.module.as_deref()).unwrap_or_default();
    match &row.extra {
        Extra::Phase { name, .. } | Extra::Span { name, .. } => (*name).to_owned(),
        Extra::Thread(thread) => thread.name.clone(),
        Extra::Process { main, .. } => processes::gist(main, 100),
        Extra::Address { instruction: Some(instruction), .. } => format!("{function}  {instruction}"),
        _ => [function].into_iter().chain(callers(row)).collect::<Vec<_>>().join(" < "),
    }
}

/// It follows the fields of `object`.
pub fn json(object: Value, row: &Row) -> impl Serialize {
    let extra = match &row.extra {
        Extra::Phase { name, .. } => json!({"phase": name}),
        Extra::Span { name, .. } => json!({"span": name}),
        Extra::Thread(thread) => json!({"thread": thread.name}),
        Extra::Process { main, .. } => json!({"process": main.process_name, "command": processes::command(main)}),
        Extra::Address { instruction, .. } => json!({"instruction": instruction}),
        _ => json!({}),
    };
    let frames =
        if let Extra::Stack { frames, .. } = &row.extra { Some(Each(|| frames.iter().map(place))) } else { None };
    let parts = [crate::json::site(&row.site), json!({"source": row.site.text}), extra];
    With(parts.into_iter().fold(object, joined), "frames", frames)
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn only_a_long_hash_or_address_leaves_a_name() {
        assert_eq!(stable("_page_html_erb___4404279306186931446_1140"), stable("_page_html_erb__90210279306186931_80"));
        assert_eq!(stable("#<Class:0x00007f3a9c0b1e28>#render"), "#<Class:>#render");
        for name in ["libz.so+0x1a2b30", "step__2", "power<1000000000000>"] {
            assert_eq!(stable(name), name);
        }
    }
}
