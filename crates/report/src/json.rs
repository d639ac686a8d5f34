//! A table as JSON. Scripts depend on these names: see docs/reports.md.

use crate::{Amount, Extra, Measure, Ranks, Row, Site, Table};
use scoville_profile::Unit;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::ser::Formatter;
use serde_json::{Value, json};
use std::io;

pub const SCHEMA: u32 = 1;

pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn milliseconds(nanoseconds: u64) -> f64 {
    rounded(nanoseconds as f64 / 1e6)
}

pub fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

pub(crate) fn amount(amount: Amount, measure: &Measure) -> Value {
    let mut object = json!({"samples": amount.samples, "time_ms": null, "bytes": null});
    match measure.unit {
        Unit::Nanoseconds => object["time_ms"] = milliseconds(amount.weight).into(),
        Unit::Bytes => object["bytes"] = amount.weight.into(),
        Unit::Count => object["count"] = amount.weight.into(),
    }
    object
}

/// An array whose items are made one by one as it is written. A [`Value`] takes many times the room of its text.
pub struct Each<F>(pub F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Each<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// An object with one more field, which need not be a [`Value`].
pub struct With<T>(pub Value, pub &'static str, pub Option<T>);

impl<T: Serialize> Serialize for With<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(object, name, last), mut map) = (self, serializer.serialize_map(None)?);
        object.as_object().into_iter().flatten().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        last.iter().try_for_each(|value| map.serialize_entry(name, value))?;
        map.end()
    }
}

#[derive(serde::Serialize)]
pub(crate) struct Place<'s> {
    function: Option<&'s str>,
    file: Option<&'s str>,
    line: Option<u32>,
    module: Option<&'s str>,
    language: Option<&'s str>,
}

#[derive(serde::Serialize)]
struct Frame<'s> {
    #[serde(flatten)]
    place: Place<'s>,
    inlined: bool,
    logical: bool,
}

pub(crate) fn place<'s>(&Site { function, file, line, ref module, language, .. }: &'s Site) -> Place<'s> {
    Place { function, file, line, module: module.as_deref(), language }
}

pub(crate) fn site(site: &Site) -> Value {
    json!(place(site))
}

pub(crate) fn frames(sites: &[Site]) -> impl Serialize {
    Each(move || sites.iter().map(|site| Frame { place: place(site), inlined: site.inlined, logical: site.logical }))
}

fn row(table: &Table, row: &Row) -> impl Serialize {
    let percent = |weight| rounded(table.total.percent(weight));
    let shares = |parts: &[crate::Callee]| -> Value {
        parts.iter().map(|part| json!({"name": part.function, "percent": percent(part.weight)})).collect()
    };
    let extra = match &row.extra {
        Extra::Nothing => json!({}),
        Extra::Mine { callees, on_other_threads, in_other_processes } => {
            let all: Value = callees
                .iter()
                .map(|callee| {
                    let operator = |&(name, weight)| json!({"operator": name, "percent": percent(weight)});
                    let operators: Value = callee.operators.iter().map(operator).collect();
                    json!({"function": callee.function, "percent": percent(callee.weight), "operators": operators})
                })
                .collect();
            let time = |weight: &u64| (table.measure.unit == Unit::Nanoseconds).then(|| milliseconds(*weight));
            let (threads, processes) = (time(on_other_threads), time(in_other_processes));
            let callee = row.main_callee().map(|callee| callee.function);
            json!({"callee": callee, "callees": all, "on_other_threads_ms": threads, "in_other_processes_ms": processes})
        }
        Extra::Total(weight) => json!({"total_percent": percent(*weight)}),
        Extra::Address { address, instruction } => {
            json!({"address": address.map(|address| format!("{address:#x}")), "instruction": instruction})
        }
        Extra::Stack { complete, .. } => json!({"complete": complete}),
        Extra::Phase { name, parts } => json!({"phase": name, "parts": shares(parts)}),
        Extra::Compiled(phases) => json!({"parts": shares(phases)}),
        Extra::Span { name, hottest, lengths } => {
            let [mean, p95, max] = [lengths.mean_ns, lengths.p95_ns, lengths.max_ns].map(milliseconds);
            json!({"span": name, "line_percent": percent(*hottest), "count": lengths.count, "mean_ms": mean, "p95_ms": p95, "max_ms": max})
        }
        Extra::Process { main: thread, spinning } => {
            let spinning = (table.measure.unit == Unit::Nanoseconds).then(|| milliseconds(*spinning));
            json!({"pid": thread.pid, "process": thread.process_name, "command": crate::processes::command(thread),
                   "rank": thread.rank, "start_ms": milliseconds(thread.start_ns), "spinning_ms": spinning})
        }
        Extra::Thread(thread) => {
            json!({"thread": thread.name, "tid": thread.tid, "process": thread.process_name, "pid": thread.pid})
        }
    };
    let parts = [
        json!({"percent": percent(row.amount.weight)}),
        site(&row.site),
        json!({"source": row.site.text, "wait": row.waited_for, "wait_for": row.wait_target}),
        extra,
    ];
    let stack = if let Extra::Stack { frames: sites, .. } = &row.extra { Some(frames(sites)) } else { None };
    With(parts.into_iter().fold(amount(row.amount, &table.measure), joined), "frames", stack)
}

pub fn of_table(table: &Table, ranks: Option<&Ranks>) -> impl Serialize {
    let total = &table.total;
    let mut object = json!({
        "schema": SCHEMA,
        "view": table.view,
        "measure": table.measure,
        "sampler": table.profile.meta.sampler,
        "total": joined(amount(total.amount, &table.measure), json!({"lost": total.lost, "truncated": total.truncated_samples(), "incomplete": total.incomplete})),
        "findings": table.findings,
    });
    ranks.inspect(|ranks| ranks.add_to(&mut object));
    With(object, "rows", Some(Each(move || table.rows.iter().map(move |one| row(table, one)))))
}

/// It also escapes the control characters that JSON allows raw, since a terminal may obey them.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W: ?Sized + io::Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.is_ascii() && !text.contains('\x7f') {
            return out.write_all(text.as_bytes());
        }
        text.chars()
            .try_for_each(|c| if c.is_control() { write!(out, "\\u{:04x}", c as u32) } else { write!(out, "{c}") })
    }
}

/// JSON on one line.
pub fn to_line(value: &impl Serialize) -> String {
    let mut line = Vec::new();
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut line, Printable));
    written.expect("a Vec takes every write, and every key is a string");
    line.push(b'\n');
    String::from_utf8(line).expect("JSON is UTF-8")
}
