//! A table as JSON. Scripts depend on these names: see docs/reports.md.

use crate::{Amount, Extra, Measure, Row, Site, Table};
use scoville_profile::Unit;
use serde_json::{Value, json};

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

pub(crate) fn site(site: &Site) -> Value {
    json!({"function": site.function, "file": site.file, "line": site.line, "module": site.module, "language": site.language})
}

pub(crate) fn frames(sites: &[Site]) -> Value {
    sites.iter().map(|frame| joined(site(frame), json!({"inlined": frame.inlined, "logical": frame.logical}))).collect()
}

fn row(table: &Table, row: &Row) -> Value {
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
        Extra::Stack { frames: sites, complete } => json!({"complete": complete, "frames": frames(sites)}),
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
    [
        json!({"percent": percent(row.amount.weight)}),
        site(&row.site),
        json!({"source": row.site.text, "wait": row.waited_for, "wait_for": row.wait_target}),
        extra,
    ]
    .into_iter()
    .fold(amount(row.amount, &table.measure), joined)
}

pub fn of_table(table: &Table) -> Value {
    let total = &table.total;
    json!({
        "schema": SCHEMA,
        "view": table.view,
        "measure": table.measure,
        "sampler": table.profile.meta.sampler,
        "total": joined(amount(total.amount, &table.measure), json!({"lost": total.lost, "truncated": total.truncated_samples(), "incomplete": total.incomplete})),
        "rows": table.rows.iter().map(|one| row(table, one)).collect::<Value>(),
        "findings": table.findings,
    })
}

/// JSON on one line, with the control characters that JSON allows raw escaped too, since a terminal may obey them.
pub fn to_line(value: &Value) -> String {
    let text = value.to_string();
    let mut line = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        match c.is_control() {
            true => line.push_str(&format!("\\u{:04x}", c as u32)),
            false => line.push(c),
        }
    }
    line + "\n"
}
