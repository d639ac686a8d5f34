//! What a row is known by when two programs are compared.

use crate::{Extra, Row, View, processes};
use serde_json::{Value, json};

const MOST_CALLERS: usize = 8;

/// A generated name without the hashes and the addresses that differ from run to run.
pub fn stable(name: &str) -> String {
    const SHORTEST_HASH: usize = 12;
    let is_numeric = |c: char| c.is_ascii_digit() || c == '_';
    let (mut kept, mut rest) = (String::new(), name);
    while let Some(first) = rest.chars().next() {
        let hash = rest.strip_prefix("__").map(|digits| digits.trim_start_matches(is_numeric));
        let address = rest.strip_prefix("0x").map(|digits| digits.trim_start_matches(|c: char| c.is_ascii_hexdigit()));
        match hash.or(address).filter(|after| rest.len() - after.len() >= SHORTEST_HASH) {
            Some(after) => rest = after,
            None => {
                kept.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
    }
    kept
}

/// What a row is known by in both profiles. No path or address is part of it, and a line number only for want of text.
pub fn of(row: &Row, view: View) -> Vec<String> {
    let site = &row.site;
    let function = stable(site.function.or(site.module.as_deref()).unwrap_or_default());
    match &row.extra {
        Extra::Phase { name, .. } | Extra::Span { name, .. } => vec![(*name).to_owned()],
        Extra::Thread(thread) => vec![thread.name.clone()],
        Extra::Process { main: thread, .. } => {
            let file = processes::files(thread).into_iter().find(|file| !file.starts_with("/tmp/"));
            vec![thread.process_name.clone(), file.unwrap_or_default().to_owned()]
        }
        Extra::Stack { frames, .. } => frames.iter().map(|frame| stable(frame.function.unwrap_or_default())).collect(),
        Extra::Address { instruction: Some(instruction), .. } => vec![function, (*instruction).to_owned()],
        _ if matches!(view, View::Procedures | View::Regions | View::Modules | View::Tasks | View::Compiled) => {
            vec![function]
        }
        _ => {
            let text = site.text.map(|text| text.split_whitespace().collect());
            vec![function, text.or(site.line.map(|line| line.to_string())).unwrap_or_default()]
        }
    }
}

/// A stack's innermost callers, each after ` < `.
pub(crate) fn callers(row: &Row) -> String {
    let Extra::Stack { frames, .. } = &row.extra else { return String::new() };
    frames
        .iter()
        .rev()
        .skip(1)
        .take(MOST_CALLERS)
        .filter_map(|frame| frame.function)
        .flat_map(|it| [" < ", it])
        .collect()
}

/// Its name, without a file, and with nothing that is true of one run only.
pub fn title(row: &Row) -> String {
    let function = row.site.function.or(row.site.module.as_deref()).unwrap_or_default();
    match &row.extra {
        Extra::Phase { name, .. } | Extra::Span { name, .. } => (*name).to_owned(),
        Extra::Thread(thread) => thread.name.clone(),
        Extra::Process { main, .. } => processes::gist(main, 100),
        Extra::Address { instruction: Some(instruction), .. } => format!("{function}  {instruction}"),
        _ => format!("{function}{}", callers(row)),
    }
}

pub fn json(row: &Row) -> Value {
    let extra = match &row.extra {
        Extra::Phase { name, .. } => json!({"phase": name}),
        Extra::Span { name, .. } => json!({"span": name}),
        Extra::Thread(thread) => json!({"thread": thread.name}),
        Extra::Process { main, .. } => json!({"process": main.process_name, "command": processes::command(main)}),
        Extra::Stack { frames, .. } => json!({"frames": frames.iter().map(crate::json::site).collect::<Value>()}),
        Extra::Address { instruction, .. } => json!({"instruction": instruction}),
        _ => json!({}),
    };
    [json!({"source": row.site.text}), extra].into_iter().fold(crate::json::site(&row.site), crate::json::joined)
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
