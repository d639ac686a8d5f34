//! Pairs the marks that a program makes into spans.

use rustc_hash::FxHashMap;
use scoville_events::{MarkKind, Marks};
use scoville_profile::{Builder, Carry, Finding, Span, SpanKind, ThreadId, text};

/// A program that begins spans and never ends them must not fill our memory.
const DEEPEST_NESTING: usize = 1024;
const MOST_NAMES: usize = 65_536;
const OTHER_NAMES: &[u8] = b"[other names]";

#[derive(Default)]
struct Open {
    spans: Vec<Span>,
    /// How many more have begun inside the last one.
    too_deep: u64,
}

#[derive(Default)]
pub struct Spans {
    names: FxHashMap<Vec<u8>, u32>,
    by_thread: FxHashMap<u32, Open>,
    unended: u64,
    unbegun: u64,
    too_deep: u64,
    pub lost_marks: u64,
}

fn end(span: Span, time_ns: u64, builder: &mut Builder) {
    builder.add_span(Span { duration_ns: time_ns.saturating_sub(span.start_ns), ..span });
}

impl Spans {
    pub fn add(&mut self, tid: u32, thread: ThreadId, marks: &Marks, start_ns: u64, builder: &mut Builder) {
        let mut open = self.by_thread.remove(&tid).unwrap_or_default();
        for mark in &marks.marks {
            let time_ns = mark.time_ns.saturating_sub(start_ns);
            let (kind, bytes) = match mark.kind {
                MarkKind::Plain => (SpanKind::Plain, 0),
                MarkKind::Work => (SpanKind::Work, 0),
                MarkKind::Wait => (SpanKind::Wait, 0),
                MarkKind::Count(bytes) => (SpanKind::Bytes, bytes),
                MarkKind::Call(length_ns) => {
                    let (name, kind) = (self.name(&marks.names[mark.name.clone()], builder), SpanKind::Call as i32);
                    let span = Span {
                        thread,
                        name,
                        kind,
                        start_ns: time_ns.saturating_sub(length_ns),
                        duration_ns: 0,
                        bytes: 0,
                    };
                    end(span, time_ns, builder);
                    continue;
                }
                MarkKind::End => {
                    if open.too_deep > 0 {
                        open.too_deep -= 1;
                    } else if let Some(span) = open.spans.pop() {
                        end(span, time_ns, builder);
                    } else {
                        self.unbegun += 1;
                    }
                    continue;
                }
                // Which of the open spans ended meanwhile is unknown.
                MarkKind::Lost => {
                    open = Open::default();
                    continue;
                }
            };
            let name = self.name(&marks.names[mark.name.clone()], builder);
            let span = Span { thread, name, kind: kind as i32, start_ns: time_ns, duration_ns: 0, bytes };
            if kind == SpanKind::Bytes {
                builder.add_span(span);
            } else if open.spans.len() < DEEPEST_NESTING {
                open.spans.push(span);
            } else {
                open.too_deep += 1;
                self.too_deep += 1;
            }
        }
        self.by_thread.insert(tid, open);
    }

    fn name(&mut self, name: &[u8], builder: &mut Builder) -> u32 {
        if let Some(&id) = self.names.get(name) {
            return id;
        }
        let name = if self.names.len() < MOST_NAMES { name } else { OTHER_NAMES };
        *self.names.entry(name.to_vec()).or_insert_with(|| builder.add_span_name(text::from_bytes(name)))
    }

    pub fn close_thread(&mut self, tid: u32, time_ns: u64, builder: &mut Builder) {
        for span in self.by_thread.remove(&tid).into_iter().flat_map(|open| open.spans).rev() {
            self.unended += 1;
            end(span, time_ns, builder);
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        self.names.clear();
        let mut by_thread = std::mem::take(&mut self.by_thread);
        for span in by_thread.values_mut().flat_map(|open| &mut open.spans) {
            span.name = self.name(carry.from.span_names[span.name as usize].as_bytes(), carry.to);
            span.thread = carry.thread(span.thread);
        }
        self.by_thread = by_thread;
    }

    /// Adds each open span so far, which is no fault of the program, and the findings since the last call.
    pub fn split(&mut self, end_ns: u64, builder: &mut Builder) {
        for span in self.by_thread.values_mut().flat_map(|open| open.spans.iter_mut().rev()) {
            end(std::mem::replace(span, Span { start_ns: end_ns, ..*span }), end_ns, builder);
        }
        let counts = [&mut self.unended, &mut self.unbegun, &mut self.too_deep, &mut self.lost_marks];
        let [unended, unbegun, too_deep, lost_marks] = counts.map(std::mem::take);
        if lost_marks > 0 {
            let message = format!(
                "{lost_marks} begins, ends and byte counts were lost because scoville fell behind, and with them the spans that were open."
            );
            builder.add_finding(Finding::new("lost-spans", message).with_fix("Mark fewer, longer spans."));
        } else if unended + unbegun + too_deep > 0 {
            let message = format!(
                "Spans did not pair up: {unended} lasted until their thread ended, {unbegun} ends had no begin, and {too_deep} were left out for nesting more than {DEEPEST_NESTING} deep."
            );
            let fix = "End each span once, on the thread that began it.";
            builder.add_finding(Finding::new("unbalanced-spans", message).with_fix(fix));
        }
    }
}
